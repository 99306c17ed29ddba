"""Builds Airflow DAGs from configs. Parsing reads no data, and imports neither torch nor pyspark."""

from pathlib import Path

from airflow.sdk import DAG

from synthouse.pipeline.airflow.builder import Callback, build_dag
from synthouse.pipeline.config.warehouse import load_config
from synthouse.synth.errors import InputError

__all__ = ["build_dags", "check_configs"]


def build_dags(folder: str | Path, on_failure: Callback | None = None) -> dict[str, DAG]:
    """Build a DAG for each valid config in a folder.

    Args:
        folder: The folder of the `*.yaml` and `*.yml` configs. An invalid config is left out; see `check_configs`.
        on_failure: Called with Airflow's context when a task has failed and will not be retried.

    Returns:
        The DAGs by their ids, which are the names of the configs.

    Example:
        In a file in Airflow's DAG folder::

            globals().update(build_dags(Path(__file__).parent / "configs"))
    """
    dags, _ = _build_all(Path(folder), on_failure)
    return dags


def check_configs(folder: str | Path) -> None:
    """Raise an `InputError` that names each config which `build_dags` leaves out, and why.

    Call it from a DAG file of its own: Airflow stops scheduling every DAG of a file that has an import error.
    """
    _, faults = _build_all(Path(folder), None)
    if faults:
        raise InputError("\n".join(faults))


def _build_all(folder: Path, on_failure: Callback | None) -> tuple[dict[str, DAG], list[str]]:
    dags: dict[str, DAG] = {}
    faults = [] if folder.is_dir() else [f"The config folder {folder} does not exist."]
    for path in sorted([*folder.glob("[!.]*.yaml"), *folder.glob("[!.]*.yml")]):
        try:
            config = load_config(path)
            if config.name in dags:
                raise InputError(f"another config is already named {config.name!r}")
            dags[config.name] = build_dag(config, on_failure)
        except Exception as error:  # Airflow refuses a DAG with many unrelated types of error
            faults.append(str(error) if str(path) in str(error) else f"{path}: {error}")
    return dags, faults
