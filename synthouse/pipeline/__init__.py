"""Everything around the statistics: the config, sources and targets, the state of runs, and the Airflow DAGs.

Start with `task_graph`, which orders the work, and `runs.run`, through which the stages talk to each other.
"""
