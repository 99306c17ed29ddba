"""The generators. Each implements the contract in `base`, and is listed in `registry`."""
