"""What is said about a batch of rows: by the generator, by the audit, and in the published table."""

import datetime
from typing import Any

from pydantic import Field

from synthouse.pipeline.parquet.writer import DataFile
from synthouse.synth.audit.gate import Verdict
from synthouse.synth.storage.documents import ArrowField, Document
from synthouse.synth.storage.migrations import FIRST_SAFE_FORMAT
from synthouse.synth.storage.paths import StoredPath

MANIFEST = "_manifest.json"
SCHEMA_FILE = "_common_metadata"  # Parquet's place for a table's whole schema, partition columns included


def _only_before_format_4() -> Any:
    return Field(default=None, exclude_if=lambda value: value is None)


class Batch(Document):
    """The files that successful tasks reported."""

    files: list[DataFile]
    builds_on: dict[str, str | None] = {}  # by table: the parents' batches, and its own if it adds to one  # noqa: RUF012


class Manifest(Document):
    """It travels with the twin, so it holds no seed and no figure about the real rows. Those stay in the workdir."""

    table: str
    date: datetime.date
    run: str
    batch: str
    published_at: datetime.datetime
    rows: int
    seed: int | None = _only_before_format_4()
    config_hash: str | None = _only_before_format_4()
    model: StoredPath | None  # None for a copy
    trained: bool = True  # by this run
    why: str = ""  # it trained, or did not
    model_format: int | None = None  # None for a copy, and before format 4
    kept_format: int | None = None  # of the oldest model that made any of the kept files
    verdict: Verdict  # from format 4 on, without its checks
    partition_by: list[str]
    columns: list[ArrowField]
    source_fields: list[ArrowField] | None = None  # None before format 3, and from a model alone
    files: list[DataFile]
    builds_on: dict[str, str | None] = {}  # as in `Batch`  # noqa: RUF012
    grows: bool = False  # later batches only add to it
    kept_files: int = 0  # the first so many are those of the version before

    @property
    def oldest_format(self) -> int:
        """Of the models whose rows it lists."""
        return min(self.model_format or self.original_format, self.kept_format or self.original_format)

    @property
    def has_older_model(self) -> bool:
        return self.model is not None and (self.model_format or self.original_format) < FIRST_SAFE_FORMAT

    @property
    def may_hold_people(self) -> bool:
        return self.model is not None and self.oldest_format < FIRST_SAFE_FORMAT

    @property
    def kept(self) -> set[str]:
        return {file.path for file in self.files[: self.kept_files]}

    @property
    def paths(self) -> set[str]:
        return {MANIFEST, SCHEMA_FILE, *(file.path for file in self.files)}
