"""The programs: one script for each stage, and the command line.

A stage is a function of an `Attempt` (see `stage`). Airflow runs its file as a script, and `cli` calls the function.
What the stages run inside Spark's tasks is in `passes`.
"""
