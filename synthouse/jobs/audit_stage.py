"""Audit: the staged files' own footers must show the source's schema and the rows that were asked for."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.manifest import Batch, Check, Verdict
from synthouse.synth.errors import RefusedError


def audit(attempt: Attempt) -> None:
    run = attempt.run
    schema = pa.schema([field for field in run.profile().arrow_schema if field.name not in run.settings.partitions])
    verdict = judge(run.staged(), Batch.read(run.result("generate") / "batch.json"), schema, run.rows)
    if verdict.failures:
        shutil.rmtree(run.staged())  # so that the next run generates afresh
        reasons = "; ".join(f"{check.name}: {check.detail}" for check in verdict.failures)
        raise RefusedError(f"The audit refused the batch, and {run.target.root} is as it was. {reasons}.")
    verdict.write(attempt.folder / "verdict.json")


def judge(staged: Path, batch: Batch, schema: pa.Schema, rows: int) -> Verdict:
    found, misfits = 0, []
    for file in batch.files:
        try:
            with pq.ParquetFile(staged / file.path) as parquet:
                found += parquet.metadata.num_rows
                if not parquet.schema_arrow.equals(schema):
                    misfits.append(f"{file.path} has other columns or types than the source")
        except (pa.ArrowException, OSError):
            misfits.append(f"{file.path} cannot be read")
    return Verdict(
        checks=[
            Check(name="schema", passed=not misfits, detail=misfits[0] if misfits else "every file has the source's"),
            Check(name="row count", passed=found == rows, detail=f"{found:,} rows of {rows:,}"),
        ]
    )


if __name__ == "__main__":
    run_as_script(audit)
