"""The engines: the generative models that learn from a table's encoded sample and draw new rows.

Start with `base`, the contract that every engine implements. `registry` lists the engines, `autoregressive/` (the
default) and `ctabgan/`. They share `loop` for training, `calibration` for matching the profile, and `draws` for turning
logits into choices. docs/reference/engines.md explains the methods.
"""
