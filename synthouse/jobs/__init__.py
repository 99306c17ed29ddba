"""One file per stage, each runnable as a script, and the command line."""
