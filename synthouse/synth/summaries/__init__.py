"""Summaries of columns that have a bounded size and can be merged. They still hold real values."""
