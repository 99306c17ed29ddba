"""The programs: one script for each stage, and the command line.

A stage is a function of an `Attempt` (see `stage`). Airflow runs its file as a script, and `cli` calls the function.
What the stages run inside Spark's tasks is in `passes`.
"""

import os

# By default torch's idle threads spin, and training crawls as soon as another job shares the cores.
# OpenMP reads this once, when torch is imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
