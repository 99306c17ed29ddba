"""The search for rules in the discovery sample, a small random sample of the table's rows.

Start with `propose`, which runs the searches of `dependencies`, `locations`, `formulas`, `orderings` and `dates`, and
has `grouping` merge dependencies into rules. `regression` serves `formulas`. The profiler then verifies every proposed
rule on the whole table. `entities` finds made-up columns that repeat together, which needs no rule.
"""
