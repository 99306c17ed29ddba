"""The statistics of related tables: how many children each parent has, and which parents a child's row gets.

Start with `link`, which defines the terms and what a model stores of one foreign key. `fitting` and `join` learn that
from the source, as `cells` of similar parents and their `child_counts`. `parents` uses it while a child table is
generated. `keys` compares keys across tables, and `settings` adapts a child's settings.
docs/reference/related-tables.md explains the method.
"""
