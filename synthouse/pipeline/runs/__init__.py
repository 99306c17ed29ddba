"""A run makes one batch of one table. This package starts runs and keeps their state in the workdir."""
