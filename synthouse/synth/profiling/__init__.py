"""A table's profile, which holds its columns' encoders and its rules, and the passes that compute it.

Start with `profile`, the stored result. `selection` checks the settings against the source's schema. `survey` decides
how the columns are read, with the help of `spellings`, and `profiler` then reads the rows.
"""
