"""Converts between columns as a source stores them and the flat, typed columns that are modelled.

Start with `conversions`, which does it for a whole table. `spelling` is the contract for one column whose values mean
something other than their type says, and `dates` and `numbers` implement it. `date_formats` guesses the format of some
dates. `collections` spreads lists and maps over flat columns. `profiling.survey` decides which of these a table needs.
`frames` converts the DataFrames of the Python API.
"""
