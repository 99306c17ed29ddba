"""A trained model: how it is trained, stored, and made to generate a batch of rows.

Start with `model`. `training_sample` is its input, `card` is the part of it that is stored as JSON, and `batch_plan`
divides a batch into strata and chunks before any row is generated.
"""
