"""Summaries of columns that have a bounded size and can be merged, so that each batch can be summarised separately.

Start with `column_summary`. `subject_counts` counts the subjects behind each value, `grain` finds the precision of
numbers, and `grids` how some of them are rounded further. `bins` and `modes` describe a numeric distribution.
`discovery_sample` draws the rows in which spellings, subjects and rules are searched.

Summaries still hold real values. The `privacy` package decides what may be stored of them.
"""
