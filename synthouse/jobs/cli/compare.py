"""`synthouse audit`: profiles a real table, and audits any synthetic table against it as a run would."""

import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from synthouse.jobs.cli.local_workers import workers_for
from synthouse.jobs.display import Display
from synthouse.jobs.passes.inspection import inspect
from synthouse.jobs.passes.profiling import profile_source
from synthouse.jobs.passes.sampling import draw_sample
from synthouse.jobs.passes.scanning import DatasetScan
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.report.descriptions import decisions_of
from synthouse.pipeline.report.page import Report
from synthouse.pipeline.sources.files import pin_table
from synthouse.synth.arrow.hashing import hash_rows
from synthouse.synth.arrow.representation import common_field
from synthouse.synth.audit.comparison import Comparison, RealRows
from synthouse.synth.audit.gate import AuditSettings, judge
from synthouse.synth.audit.metrics.results import Figure
from synthouse.synth.audit.metrics.row_limits import MAX_REAL_ROWS, row_limit
from synthouse.synth.audit.metrics.validity import ROW_CHECKS, SPELLING, Violations
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.profiling.selection import ColumnSelection, unmodelled
from synthouse.synth.settings import TableSettings

# Another tool never saw this profile, so its table may differ in types and in a few rows.
LENIENT_CHECKS = {"schema": {"level": "warning"}, **{name: {"limit": 0.01} for name in (*ROW_CHECKS, SPELLING)}}
MAX_HOLDOUT_OVERLAP = 0.25  # the share of a holdout's rows in the real table, beyond what duplicates explain


@dataclass(frozen=True)
class ComparedTables:
    """The tables to compare, reduced to the columns that all have, in types that hold the values of each."""

    real: Dataset
    synthetic: Dataset
    holdout: Dataset | None
    schema_figure: Figure

    @staticmethod
    def at(real: Path, synthetic: Path, holdout: Path | None) -> "ComparedTables":
        paths = [path.resolve() for path in (real, synthetic, holdout) if path]
        sources = [pin_table(path) for path in paths]
        if empty := [path for path, source in zip(paths, sources, strict=True) if not source.rows]:
            raise InputError(f"The source {empty[0]} has no rows.")
        schemas, fields, faults = [source.arrow_schema for source in sources], [], []
        for field in schemas[0]:
            try:
                fields.append(common_field(*(schema.field(field.name) for schema in schemas)).with_nullable(True))
            except (KeyError, pa.ArrowException):
                faults.append(f"{field.name} is missing or has another kind of type")
                continue
            if schemas[1].field(field.name).type != field.type:
                faults.append(f"{field.name} is {schemas[1].field(field.name).type}")
        if not fields:
            raise InputError("The tables have no column in common.")
        faults += [f"{name} is new" for name in schemas[1].names if name not in schemas[0].names]
        share = min(1, len(faults) / len(schemas[0]))
        figure = Figure(name="schema", about="; ".join(faults[:5]), value=share, excess=share)
        alike = [source.replace(fields=fields, partition_by=[]) for source in sources]
        return ComparedTables(alike[0], alike[1], alike[2] if holdout else None, figure)

    def settings(self, label: str | None, sensitive: list[str], subject: str | None = None) -> TableSettings:
        columns = {name: {"kind": "drop"} for name in unmodelled(self.real.arrow_schema)}
        names = ColumnSelection.of(self.real.arrow_schema, TableSettings.parse({"columns": columns}, "")).flat.names
        for name in [*sensitive, *filter(None, [label, subject])]:
            if name not in names:
                raise InputError(f"The tables share no column {name!r} that can be compared. {suggest(name, names)}")
        sample = {"rows": MAX_REAL_ROWS, "stratify_by": []}
        marked = {name: {"sensitive": True} for name in sensitive}
        asked = {"label": label, "columns": columns | marked, "sample": sample, "privacy": {"subject": subject}}
        return TableSettings.parse(asked, "")


def compare_tables(tables: ComparedTables, title: str, settings: TableSettings, paper_classifiers: bool) -> Report:
    audit = AuditSettings.parse({"checks": LENIENT_CHECKS, "paper_classifiers": paper_classifiers}, "")
    display, started = Display(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        workers = workers_for(filter(None, [tables.real, tables.synthetic, tables.holdout]), scratch)
        with display.step("profile"):
            profile = profile_source(workers, tables.real, settings)
            sample = settings.sample.model_copy(update={"rows": row_limit(MAX_REAL_ROWS, profile)})
            scan = DatasetScan.of(workers, tables.real, settings, profile.conversions)
            bounded = settings.model_copy(update={"sample": sample})
            strata, rows, holdout = draw_sample(scan, profile, bounded, 0, scratch / "sample")
        profiled = time.monotonic()
        with display.step("audit"):
            found = inspect(workers, tables.synthetic, profile, scratch)
            real = replace(RealRows.of(profile, strata, rows, holdout), is_unseen=False)
            if tables.holdout:
                given = inspect(workers, tables.holdout, profile, scratch)
                _check_holdout_is_unseen(real.together, given.drawn)
                holdout = real.unseen_subjects(given.drawn, profile.policy)
                real = real.with_holdout(given.drawn, profile, strata, given.histories)
            validity = [tables.schema_figure, *found.validity(Violations.of(holdout, profile), exact=False)]
            measured = Comparison(profile, settings, audit, real, found.drawn, histories=found.histories).measure(
                validity
            )
    held = f"{tables.holdout.rows:,} rows" if tables.holdout else "none; some of the real rows stand in for it"
    return Report(
        title=title,
        facts={
            "Tables": f"{tables.synthetic.rows:,} synthetic rows against {tables.real.rows:,} real ones",
            "Holdout": held,
            "This report": profile.policy.describe(),
        },
        verdict=judge(measured.checked, audit),
        measurements=measured,
        decisions=decisions_of(profile),
        seconds={"profile": profiled - started, "audit": time.monotonic() - profiled},
    )


def _check_holdout_is_unseen(real: pa.Table, holdout: pa.Table) -> None:
    """Refuse a holdout that the generator may have seen, because a copy of the real table would pass against it."""
    known, held = (hash_rows([column.combine_chunks() for column in rows.columns]) for rows in (real, holdout))
    counts = np.unique(known, return_counts=True)[1]
    if np.isin(held, known).mean() - counts[counts > 1].sum() / len(known) > MAX_HOLDOUT_OVERLAP:
        raise InputError("--holdout repeats rows of the real table. It must hold rows that the generator never saw.")
