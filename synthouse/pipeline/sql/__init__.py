"""The config's `assertions` and `queries`, which are written in DuckDB's SQL and run in Spark.

`statement` parses one and refuses whatever is not in `vocabulary`. `translation` checks it against the tables' columns,
and `dialect` rewrites what Spark would understand differently. For a query, `outputs` decides how its answers can be
compared, `subject_masks` makes it count the subjects behind each answer, and `answers` compares the two sides.
"""
