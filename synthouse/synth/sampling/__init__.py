"""Chooses the rows that a model is trained on, and the mix of rows that it generates.

Start with `strata`, which divides a table into groups with known shares. `holdout` sets rows aside for the audit,
`sampler` draws the stratified training sample, and `rebalancing` changes the strata's shares for one batch.
"""
