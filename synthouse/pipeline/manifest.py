"""What is said about a batch of rows: by the generator, by the audit, and in the published table."""

import datetime
from pathlib import Path

from synthouse.pipeline.writer import DataFile
from synthouse.synth.gate import Verdict
from synthouse.synth.stored import ArrowField, Document

MANIFEST = "_manifest.json"
SCHEMA_FILE = "_common_metadata"  # Parquet's place for a table's whole schema, partition columns included


class Batch(Document):
    """The files that successful tasks reported."""

    files: list[DataFile]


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
    trained: bool = True  # by this run
    why: str = ""  # it trained, or did not
    verdict: Verdict
    partition_by: list[str]
    columns: list[ArrowField]
    source_fields: list[ArrowField] | None = None  # None before format 3, and from a model alone
    files: list[DataFile]

    @property
    def paths(self) -> set[str]:
        return {MANIFEST, SCHEMA_FILE, *(file.path for file in self.files)}
