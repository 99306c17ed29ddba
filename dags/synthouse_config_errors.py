"""Shows broken configs as an Airflow import error. It is a file of its own so that the sound DAGs keep running."""

from pathlib import Path

from synthouse.pipeline.dag import check_configs

check_configs(Path(__file__).parent / "configs")
