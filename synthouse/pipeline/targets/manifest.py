"""The documents that list the files of a batch, while it is staged and once it is published."""

import datetime
from typing import Any

from pydantic import Field

from synthouse.pipeline.parquet.writer import DataFile
from synthouse.synth.audit.gate import Verdict
from synthouse.synth.relational.aggregates import Aggregate
from synthouse.synth.storage.documents import ArrowField, Document
from synthouse.synth.storage.migrations import FIRST_SAFE_FORMAT
from synthouse.synth.storage.paths import PathField

MANIFEST = "_manifest.json"
SCHEMA_FILE = "_common_metadata"  # Parquet's place for a table's whole schema, partition columns included


def _only_before_format_4() -> Any:
    return Field(default=None, exclude_if=lambda value: value is None)


class StagedBatch(Document):
    """The files that the successful tasks of the generate stage reported."""

    files: list[DataFile]
    # By table, the batches that these rows depend on: the parents', and the table's own if they are appended to it.
    builds_on: dict[str, str | None] = {}  # noqa: RUF012
    left_out: int = 0  # how many of the planned rows found no parent or no free key
    completed: list[str] = []  # the columns that the complete stage has filled in  # noqa: RUF012
    aggregates: list[Aggregate] = []  # the formulas of those that are not foreign keys  # noqa: RUF012
    completed_from: dict[str, str | None] = {}  # by table, the batches from which it did so  # noqa: RUF012


class Manifest(Document):
    """Describes a published version. It travels with the twin, so it holds no seed and no figure about real rows."""

    kind = "manifest"

    table: str
    date: datetime.date
    run: str
    batch: str
    published_at: datetime.datetime
    rows: int
    seed: int | None = _only_before_format_4()
    config_hash: str | None = _only_before_format_4()
    model: PathField | None  # None for a copy
    trained: bool = True  # whether this run trained the model
    why: str = ""  # why the model was trained or reused
    model_format: int | None = None  # None for a copy, and before format 4
    kept_format: int | None = None  # the format of the oldest model that made any of the kept files
    verdict: Verdict  # from format 4 on, without its checks
    partition_by: list[str]
    columns: list[ArrowField]
    source_fields: list[ArrowField] | None = None  # None before format 3, and for `synthouse generate`
    files: list[DataFile]
    builds_on: dict[str, str | None] = {}  # as in `StagedBatch`, with its `completed_from`  # noqa: RUF012
    left_out: int = 0  # as in `StagedBatch`, for all batches whose rows this version holds
    append_only: bool = False
    kept_files: int = 0  # how many of `files`, from the first, an append-only table kept from its previous version

    @property
    def oldest_format(self) -> int:
        """The format of the oldest model that made any of these rows."""
        return min(self.model_format or self.original_format, self.kept_format or self.original_format)

    @property
    def has_older_model(self) -> bool:
        """Whether the latest batch came from a model that was trained without looking for subjects."""
        return self.model is not None and (self.model_format or self.original_format) < FIRST_SAFE_FORMAT

    @property
    def may_hold_people(self) -> bool:
        """Whether any row came from a model that was trained without looking for subjects."""
        return self.model is not None and self.oldest_format < FIRST_SAFE_FORMAT

    @property
    def kept(self) -> set[str]:
        return {file.path for file in self.files[: self.kept_files]}

    @property
    def paths(self) -> set[str]:
        return {MANIFEST, SCHEMA_FILE, *(file.path for file in self.files)}
