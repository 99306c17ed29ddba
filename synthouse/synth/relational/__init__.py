"""The statistics of related tables: how many children each parent has, and which parents a child's row gets.

Start with `reference` and `link`, which define the terms and what a model stores of one foreign key.

- Learning: `fitting` and `discovery` work on a `sample` of parents, and `join` on whole tables. They find `cells` of
  similar parents, their `child_counts`, and `agreements`. `links` reconciles the links of one table, and `settings`
  adapts its settings to them.
- Generating: `parents` gives a row its main parent and `assignment` its others. `forest` handles a self-reference, and
  `unique_keys` keeps rows from repeating a key.
- Completing, once all tables have their rows: `deferred` closes cycles, and `aggregates` sums up children.

`keys` and `spreading` serve all of them. docs/reference/related-tables.md explains the method.
"""
