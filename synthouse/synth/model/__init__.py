"""A trained model: how it is trained, stored, and made to generate a batch of rows.

Start with `model`. `training_sample` is its input, `card` is the part of it that is stored as JSON, and `batch_plan`
divides a batch into strata and chunks before any row is generated. `independent` trains and draws rows that do not
depend on each other, and `levels/` those of a table with histories. `conditions` picks the rows that have given values.
"""
