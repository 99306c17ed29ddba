"""Strata, the holdout, and the stratified sample that a model is trained on."""
