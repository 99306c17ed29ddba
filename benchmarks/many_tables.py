"""Times loading and validating configs of many related tables, and measures the specs of a deep schema's runs."""

import statistics
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from synthouse.jobs.cli.dates import today
from synthouse.pipeline.config.warehouse import load_config
from synthouse.pipeline.runs.starting import RunOptions, begin_group
from synthouse.pipeline.tables.binding import check_tables


def write_config(folder: Path, tables: int, width: int) -> Path:
    """Write levels of `width` tables. Each table refers to up to three tables of the level above."""
    folder.mkdir()
    config = {}
    for number in range(tables):
        level, position = divmod(number, width)
        parents = [f"t{(level - 1) * width + (position + step) % width}" for step in range(3) if level]
        rows = pa.table(dict.fromkeys(["id", *parents, *"abcdefgh"], range(100)))
        pq.write_table(rows, folder / f"t{number}.parquet")
        columns = {parent: {"references": f"{parent}.id"} for parent in parents}
        config[f"t{number}"] = {"source": f"t{number}.parquet", "target": f"twin/t{number}", "columns": columns}
    (folder / "config.yaml").write_text(yaml.safe_dump({"tables": config}, sort_keys=False))
    return folder / "config.yaml"


def seconds_to_validate(path: Path) -> float:
    started = time.perf_counter()
    check_tables(load_config(path), today())
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for tables in 30, 300, 3000:
            path = write_config(Path(scratch, str(tables)), tables, width=tables // 6)
            seconds = statistics.median(seconds_to_validate(path) for _ in range(5))
            print(f"{tables:,} tables in six levels: loaded and validated in {seconds:.3f} s")
        config = load_config(write_config(Path(scratch, "deep"), 18, width=3))
        runs = begin_group(config, dict.fromkeys(config.tables, today()), RunOptions()).runs
        largest = max(run.folder.spec.stat().st_size for run in runs.values())
        print(f"Six levels of three tables: the largest run.json has {largest:,} bytes")


if __name__ == "__main__":
    main()
