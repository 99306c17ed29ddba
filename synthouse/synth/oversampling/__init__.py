"""HTTE (Hu, Qiu and Guo, 2023): adds rows to a minority class, in regions where the majority class has none.

Start with `regions`, the method itself. `grid` cuts the columns into intervals, and `search` chooses the two
parameters. `top_up` applies the method to a generated batch, and `synthouse.htte` offers it to scikit-learn's users.
docs/reference/rebalancing.md explains it.
"""
