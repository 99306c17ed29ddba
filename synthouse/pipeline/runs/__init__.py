"""A run makes one batch of one table, and keeps its state in a folder of the workdir.

`starting` creates runs, and `run.Run` is what a stage works with. Stages share nothing but that folder, so each can run
in a process of its own and can be retried.
"""
