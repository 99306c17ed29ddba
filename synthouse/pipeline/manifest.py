"""What is said about a batch of rows: by the generator, by the audit, and in the published table."""

import datetime
from pathlib import Path

from synthouse.pipeline.writer import DataFile
from synthouse.synth.stored import ArrowField, Document, Record

MANIFEST = "_manifest.json"
SCHEMA_FILE = "_common_metadata"  # Parquet's place for a table's whole schema, partition columns included


class Batch(Document):
    """The files that successful tasks reported."""

    files: list[DataFile]


class Check(Record):
    name: str
    passed: bool
    detail: str


class Verdict(Document):
    checks: list[Check]

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]


class Manifest(Document):
    table: str
    date: datetime.date
    run: str
    batch: str
    published_at: datetime.datetime
    rows: int
    seed: int
    config_hash: str
    model: Path
    verdict: Verdict
    partition_by: list[str]
    columns: list[ArrowField]
    files: list[DataFile]

    @property
    def paths(self) -> set[str]:
        return {MANIFEST, SCHEMA_FILE, *(file.path for file in self.files)}
