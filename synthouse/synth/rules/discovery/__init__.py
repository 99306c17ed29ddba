"""Searches a sample of the rows for rules. The profiler then verifies them on the whole table."""
