"""What is said about a batch of rows: by the generator, by the audit, and in the published table."""

import datetime

from synthouse.pipeline.writer import DataFile
from synthouse.synth.gate import Verdict
from synthouse.synth.places import StoredPlace
from synthouse.synth.stored import ArrowField, Document

MANIFEST = "_manifest.json"
SCHEMA_FILE = "_common_metadata"  # Parquet's place for a table's whole schema, partition columns included


class Batch(Document):
    """The files that successful tasks reported."""

    files: list[DataFile]
    builds_on: dict[str, str | None] = {}  # by table: the parents' batches, and its own if it adds to one  # noqa: RUF012


class Manifest(Document):
    table: str
    date: datetime.date
    run: str
    batch: str
    published_at: datetime.datetime
    rows: int
    seed: int
    config_hash: str
    model: StoredPlace | None  # None for a copy
    trained: bool = True  # by this run
    why: str = ""  # it trained, or did not
    verdict: Verdict
    partition_by: list[str]
    columns: list[ArrowField]
    source_fields: list[ArrowField] | None = None  # None before format 3, and from a model alone
    files: list[DataFile]
    builds_on: dict[str, str | None] = {}  # as in `Batch`  # noqa: RUF012
    grows: bool = False  # later batches only add to it
    kept_files: int = 0  # the first so many are those of the version before

    @property
    def kept(self) -> set[str]:
        return {file.path for file in self.files[: self.kept_files]}

    @property
    def paths(self) -> set[str]:
        return {MANIFEST, SCHEMA_FILE, *(file.path for file in self.files)}
