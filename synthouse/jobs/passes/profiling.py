"""Profiles a dataset, alone or as the source of a related table."""

import numpy as np
import pyarrow as pa

from synthouse.jobs.passes.relational.linking import LinkFitter
from synthouse.jobs.passes.relational.reading import ColumnReader
from synthouse.jobs.passes.scanning import DatasetScan
from synthouse.pipeline.parquet.dataset import Dataset, Split
from synthouse.pipeline.workers import Workers
from synthouse.synth.arrow.nesting import plain_schema
from synthouse.synth.errors import NothingCommon
from synthouse.synth.privacy.capping import RowCaps
from synthouse.synth.privacy.discovery import find_policy
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.profiler import Profiler
from synthouse.synth.profiling.related import has_common_keys, with_links_and_keys
from synthouse.synth.profiling.stand_ins import MAX_PUBLIC_ROWS, StandIns
from synthouse.synth.profiling.survey import Survey
from synthouse.synth.relational.reference import Reference
from synthouse.synth.relational.settings import with_links
from synthouse.synth.rules.base import Columns
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.settings import TableSettings
from synthouse.synth.window.discovery import find_timeline


def profile_source(workers: Workers, source: Dataset, settings: TableSettings) -> Profile:
    """Survey the table, summarise each column and verify the rules. A windowed table also gets its timeline."""
    stored, timeline = DatasetScan.of(workers, source, settings), None
    conversions, policy = Survey(stored.selection, source.rows, settings).run(stored)
    scan = DatasetScan.of(workers, source, settings, conversions)
    flat = scan.selection.flat
    if source.look_back:
        date_column = source.look_back.date_column
        if spelling := conversions.spellings.get(date_column.column):  # text with offsets has the dates of its zone
            date_column = date_column.replace(zone=getattr(spelling.field.type, "tz", None))
        timeline = find_timeline(scan, flat, source.rows, date_column, settings)
        scan = DatasetScan.of(workers, source, settings, conversions, timeline)
        policy = find_policy(scan, flat, source.rows, settings)  # moving the rows changes which columns repeat
    capped = RowCaps.find(scan, flat, source.rows, policy).over(scan)
    return Profiler.of(scan.selection, source.rows, settings, policy).profile(capped).replace(timeline=timeline)


def profile_related(fitter: LinkFitter) -> Profile:
    """Profile a run's source, joined with its parents if it has any. Raise `TooSmall` if nothing may be learned.

    A lookup table's key is tried as a category first. If most rows have a key that is too rare for that, they are
    assigned their parents as from any other table.
    """
    run, settings = fitter.run, fitter.run.settings
    Policy.of(settings).check_rows(run.spec.source_rows)

    def with_assigned(lookups: list[Reference]) -> Profile:
        links, source = fitter.fit(lookups)
        profile = profile_source(fitter.workers, source, with_links(settings, links))
        return with_links_and_keys(profile, links, settings.unique_keys)

    has_role = {*settings.keeps_real_values, *(name for names in settings.combinations for name in names)}
    lookups = [each for each in run.spec.references if each.role == "lookup" and has_role.isdisjoint(each.columns)]
    try:
        profile = with_assigned([])
    except NothingCommon:
        if not lookups:
            raise
        return with_assigned(lookups)
    rare = [each for each in lookups if not has_common_keys(profile, each)]
    return with_assigned(rare) if rare else profile


def profile_stand_ins(fitter: LinkFitter) -> tuple[Profile, Strata, pa.Table]:
    """Return what `StandIns.profile` does, for a run whose source is too small to learn from."""
    run, source = fitter.run, fitter.run.dataset()
    links, _ = fitter.fit(is_made_up=True)
    names = [name for name in plain_schema(source.fields).names if run.settings.column(name).public]
    public = _first_rows(fitter.workers, source, names) if source.rows else {}
    for reference in (link.reference for link in links if link.reference.role == "lookup"):
        keys = _first_rows(fitter.workers, run.dataset(reference.table), reference.key)
        public |= {own: keys[theirs] for own, theirs in reference.sets.items()}
    joined = [field for link in links for field in link.joined_columns]
    date_column = source.look_back.date_column if source.look_back else None
    settings = with_links(run.settings, links)
    return StandIns(
        pa.schema(source.fields + joined), settings, links, run.settings.unique_keys, public, date_column
    ).profile()


def _first_rows(workers: Workers, table: Dataset, names: list[str]) -> Columns:
    if not names:
        return {}
    columns = ColumnReader.of(table, names)

    def read(split: Split) -> list[pa.RecordBatch]:
        rows = columns.whole(split).batch
        return [rows.take(np.arange(min(len(rows), MAX_PUBLIC_ROWS)))]

    [rows] = workers.gather(table.splits()[:1], read) or [columns.whole(None).batch]
    return {name: rows[name] for name in names}
