"""Summaries of columns that have a bounded size and can be merged, so that each batch can be summarised separately.

Start with `column_summary`. `subject_counts` counts the subjects behind each value, `grain` finds the precision of
numbers, and `text_formats` handles dates and decimals that are stored as text. `bins` and `modes` describe a numeric
distribution. `discovery_sample` draws the rows in which subjects and rules are searched.

Summaries still hold real values. The `privacy` package decides what may be stored of them.
"""
