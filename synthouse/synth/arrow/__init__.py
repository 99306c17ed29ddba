"""Helpers for Arrow data.

Start with `values`, which reduces Arrow's many types to a few plain ones. `nesting` turns structs and UUIDs into flat
columns and back, `hashing` hashes values and rows, `local_time` converts to and from a time zone's wall-clock time,
`database` runs SQL over columns, and `scan` defines a pass over all rows of a table.
"""
