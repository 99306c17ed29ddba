"""Turns the task graph into an Airflow DAG. Only this package and `dag.py` import Airflow."""
