"""The audit of synthetic rows: `metrics` measures, and `gate` turns the figures into a verdict."""
