"""What a run was asked to do. It is resolved when the run begins, and stored as `run.json`."""

import datetime

from synthouse.pipeline.config.sections import RetentionConfig
from synthouse.pipeline.config.table import TableConfig
from synthouse.synth.relational.aggregates import Aggregate
from synthouse.synth.relational.reference import Reference
from synthouse.synth.seeds import derive
from synthouse.synth.storage.documents import ArrowField, Document
from synthouse.synth.storage.paths import PathField


class RunSpec(Document):
    kind = "run"

    id: str
    table: str
    date: datetime.date
    seed: int
    config_hash: str
    settings: TableConfig  # the table's section of the config
    source_rows: int  # for a windowed table, those of the date and its look-back
    source_fields: list[ArrowField] | None = None  # the source's columns, less any that `on_schema_change` ignores
    date_rows: int | None = None  # for a windowed table, the source's rows on the date itself
    date_folder: str | None = None  # for a windowed table, the date's partition in the target
    model: PathField | None = None  # for `synthouse generate`, which has a model and no source
    warnings: list[str] = []  # noqa: RUF012
    retention: RetentionConfig = RetentionConfig()
    overwrite: bool  # whether the run may replace a target that holds files which synthouse did not write
    replaces: str | None  # the batch that was published when the run began
    references: list[Reference] = []  # noqa: RUF012
    parents: dict[str, str] = {}  # the id of each parent table's run  # noqa: RUF012
    # The parents whose next batch would leave this run's rows with keys that no longer join.
    tied_parents: list[str] = []  # noqa: RUF012
    # The ids of the runs of its children, and of the tables that it refers to without depending on their batches.
    relatives: dict[str, str] = {}  # noqa: RUF012
    sisters: list[str] = []  # the relatives on whose rows its rows may fall (see `history.sisters`)  # noqa: RUF012
    failed_children: list[str] = []  # those of a copy's children whose runs could not begin  # noqa: RUF012
    referred_keys: list[list[str]] = []  # the columns by which its children refer to a copy  # noqa: RUF012
    statements: PathField | None = None  # the sql stage's request, if an assertion or a query names the table
    aggregates: list[Aggregate] = []  # the declared ones, in the order of evaluation  # noqa: RUF012
    may_be_made_up: bool = False  # if the table is too small to learn from
    left_out: str | None = None  # a salted hash of the rows that a `where` left out, unless its table is windowed
    parent_scale: float = 1  # the `scale` of the main parent's run
    append_only: bool = False
    published_rows: int = 0  # for an append-only table, the rows that were published before this run
    skipped_rows: int = 0  # and the rows that those runs left out, whose keys stay unused
    # The main parent of this append-only table has no new rows, so the table's new rows go under its earlier ones.
    appends_under_old_parents: bool = False

    @property
    def main_reference(self) -> Reference | None:
        return next((reference for reference in self.references if reference.role == "main"), None)

    @property
    def follows_parent(self) -> bool:
        """Whether the batch's size is known only once the number of children of each parent row has been drawn.

        That is so under a main parent, unless the config sets `rows` or `scale`, or the table is windowed and its
        parent is not. Such a windowed batch takes its size from the source's rows on its date. Nor does a table follow
        its parent if it grows while the parent does not.
        """
        main = self.main_reference
        return main is not None and not (main.is_daily or self.settings.sets_own_size or self.appends_under_old_parents)

    @property
    def expected_rows(self) -> int:
        """How many rows the table, or the date, should have after this run."""
        return self.settings.output_rows(self.date_rows or self.source_rows, self.parent_scale)

    @property
    def rows_to_generate(self) -> int:
        """How many rows the batch should have. It is an estimate if the table follows its parent.

        An append-only table gets one even if it already holds all the rows that are expected of it.
        """
        return max(min(1, self.expected_rows), self.expected_rows - self.published_rows - self.skipped_rows)

    @property
    def scale(self) -> float:
        """The twin's rows for each row of the source."""
        return self.expected_rows / (self.date_rows or self.source_rows) if self.source_rows else 1

    @property
    def model_seed(self) -> int:
        return derive(self.seed, self.table)

    @property
    def batch_seed(self) -> int:
        offset = [self.published_rows] if self.published_rows else []
        return derive(self.seed, self.table, self.date.isoformat(), *offset)
