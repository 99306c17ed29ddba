"""One file per stage, each runnable as a script, and the command line."""

import os

# By default torch's idle threads spin, and training crawls as soon as another job shares the cores.
# OpenMP reads this once, when torch is imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
