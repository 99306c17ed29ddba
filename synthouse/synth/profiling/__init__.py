"""A table's profile, which holds its columns' encoders and its rules, and the passes that compute it.

Start with `profile`, the stored result. `selection` checks the settings against the source's schema, and `profiler`
reads the rows.
"""
