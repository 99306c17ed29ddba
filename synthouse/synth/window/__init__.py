"""Windowed tables, which are refreshed one date at a time from the source's most recent dates.

Start with `timeline`, which moves rows between dates. `date_column` reads and shifts the dates in one column, and
`discovery` finds the columns that must move. docs/reference/refreshing.md describes windows for users.
"""
