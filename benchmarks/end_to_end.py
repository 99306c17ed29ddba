"""Adult and flights through `synthouse run` and through the DAG, read back by Spark, pyarrow and DuckDB."""

import json
import shutil
import sys
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import typer

from benchmarks import harness
from synthouse.pipeline.config.sections import SparkConfig
from synthouse.pipeline.spark.java import require_java
from synthouse.pipeline.spark.session import start_spark

DAG_FILE = Path(__file__).parents[1] / "dags" / "synthouse_dags.py"
TABLES = {"adult": {"label": "income"}, "flights": {"partition_by": ["month"]}}
SHOWN_STAGES = ("profile", "sample", "train", "generate")


def through_airflow(config: Path) -> float:
    home, log = config.parents[2], config.with_suffix(".log")
    shutil.copy(DAG_FILE, home / "dags")
    variables = {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[*]"}),
    }
    harness.timed([sys.executable, "-m", "airflow", "db", "migrate"], log, **variables)
    return harness.timed([sys.executable, "-m", "airflow", "dags", "test", config.stem, harness.DATE], log, **variables)


def main(data: Path) -> None:
    """DATA holds adult.parquet and flights.parquet."""
    require_java(harness.OUT)
    runs = []
    for name, keys in TABLES.items():
        source = data / f"{name}.parquet"
        config = harness.write_config(harness.fresh_folder(f"{name}-run"), source, **keys)
        runs.append((source, "`synthouse run`", harness.run(config), config.with_name("synthetic")))
        configs = harness.fresh_folder(f"{name}-dag") / "dags" / "configs"
        configs.mkdir(parents=True)
        config = harness.write_config(configs, source, {"conf": {"spark.ui.enabled": "false"}}, **keys)
        runs.append((source, "the DAG", through_airflow(config), config.with_name("synthetic")))

    spark = start_spark(SparkConfig(), harness.OUT / "spark.log")
    harness.print_header("table", "through", "whole, s", *SHOWN_STAGES, "rows in Spark / pyarrow / DuckDB", "schema")
    for source, way, seconds, target in runs:
        table, stages = harness.published(target), harness.stage_seconds(target)
        rows = (
            len(spark.read.parquet(str(target)).toArrow()),
            len(table),
            len(duckdb.sql("from read_parquet(?)", params=[f"{target}/**/*.parquet"]).to_arrow_table()),
        )
        harness.print_row(
            source.stem,
            way,
            f"{seconds:.0f}",
            *(f"{stages[stage]:.0f}" for stage in SHOWN_STAGES),
            " / ".join(f"{count:,}" for count in rows),
            "same" if table.schema == pq.read_schema(source) else "differs",
        )
    for (source, *_, by_command), (*_, by_dag) in zip(runs[::2], runs[1::2], strict=True):
        same = harness.published(by_command) == harness.published(by_dag)
        print(f"{source.stem}: the two ways gave {'the same' if same else 'different'} rows.")


if __name__ == "__main__":
    typer.run(main)
