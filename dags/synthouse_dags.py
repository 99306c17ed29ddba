"""One Airflow DAG for each config in configs/."""

from pathlib import Path

from synthouse.pipeline.dag import build_dags

globals().update(build_dags(Path(__file__).parent / "configs"))
