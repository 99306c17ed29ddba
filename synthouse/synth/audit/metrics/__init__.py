"""How a synthetic table compares with real rows. Metrics measure, and `gate` judges."""
