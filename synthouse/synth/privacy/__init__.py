"""The one boundary between real rows and everything that is stored or shown.

`discovery` finds whom a table is about, and returns a `Policy`. The policy says who owns each row, and whether enough
owners stand behind a value. `release` and its helpers hand out what may be kept of a column. Code outside this package
asks these, and never compares a count with the threshold itself.
"""
