"""Pictures of how subjects behave: rows over time, children for each parent, gaps between events, and retention.

A bin or a cell that fewer than `min_count` subjects fall into is left empty, on both sides. Shares are of the rows that
are shown, so that the empty bins cannot be worked out from the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.audit.metrics.results import Behaviour, Chart, Picture, Retention
from synthouse.synth.columns import MadeUp
from synthouse.synth.history.structure import HISTORY
from synthouse.synth.history.time_axis import TimeAxis
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.subjects import row_numbers
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.child_counts import MAX_CHILDREN, JoinStats
from synthouse.synth.relational.link import Link

MAX_PERIODS, MAX_COHORT_PERIODS, MAX_COHORTS = 80, 14, 8
SIZE_BINS = 10
TAIL = 0.005  # the share of rows at each end of time that does not count towards the choice of a period
Sides = tuple[pa.Table, pa.Table]  # the real rows, and the synthetic ones


def behaviour(profile: Profile, rows: Sides, histories: Sides | None) -> Behaviour:
    """Draw what a table has. `histories` are whole ones, with their `HISTORY` column."""
    history, axis, policy = profile.history, _time_axis(profile), profile.policy
    is_whole = history is not None and history.span_length is None
    pictures, retention = list[Picture | None](), None
    if axis:
        pictures.append(_rows_over_time(axis, [_events(side, policy, axis) for side in rows], policy))
    if history and histories:
        owner = " and ".join(history.key)
        if history.subject and is_whole:
            pictures.append(_history_sizes(owner, [_events(side, policy, None) for side in histories], policy))
        if axis:
            active = [_events(side, policy, axis).drop_duplicates([HISTORY, "tick"]) for side in histories]
            pictures.append(_gaps(axis, owner, active, policy))
            retention = _retention(axis, owner, active, policy) if is_whole else None
    return Behaviour(pictures=list(filter(None, pictures)), retention=retention)


def children_for_each_parent(links: list[Link], joins: list[JoinStats], policy: Policy) -> Iterator[Picture]:
    """The real side is the profile's distribution, whose classes already cover enough subjects."""
    for link, join in zip(links, joins, strict=True):
        if link.counts and join.parents:
            sizes = join.histogram.combinations % MAX_CHILDREN
            edges = _size_edges(min(link.counts.means), max(link.counts.means))
            real = np.diff(np.r_[link.counts.share_up_to(edges - 1), 1]) * sum(link.counts.weights)
            twin = np.bincount(_bins_of(sizes, edges), join.histogram.counts, len(edges))
            title = f"Rows for each row of {link.reference.table}" + " on one date" * link.reference.is_daily
            shown = [np.where(policy.allows(side.round(), None), side, 0) for side in (real, twin)]
            yield from filter(
                None, [_picture(title, f"The share of parents, by {link.reference.name}.", _ranges(edges), shown)]
            )


def _time_axis(profile: Profile) -> TimeAxis | None:
    """Return the column that orders histories, or else the first date. A windowed batch has a single date."""
    levels = profile.history.levels if profile.history else []
    own = [each for each in profile.encoders.values() if each.name not in profile.joined_columns]
    dates = [each.field for each in own if values.is_date(each.field.type) and not isinstance(each, MadeUp)]
    axes = [level.time for level in levels if level.time] + [TimeAxis(field=field) for field in dates]
    return None if profile.timeline else next((axis for axis in axes if axis.column in profile.encoders), None)


def _events(rows: pa.Table, policy: Policy, axis: TimeAxis | None) -> pd.DataFrame:
    """Return each row's subjects, its history if it has one, and its tick. Rows without a time are left out."""
    own, names = row_numbers(len(rows)), set(rows.column_names)
    subjects = [each.hashes(rows, own) for each in policy.subjects if set(each.columns) <= names]
    events = pd.DataFrame({f"subject {index}": each for index, each in enumerate(subjects or [own])})
    events[HISTORY] = rows[HISTORY].to_numpy() if HISTORY in names else own
    events["tick"] = axis.raw_ticks(rows[axis.column].combine_chunks()) if axis else 0
    return events[np.isfinite(events["tick"])].astype({"tick": np.int64})


def _counts(events: pd.DataFrame, bins: Ints, count: int, policy: Policy) -> Floats:
    """Count the events in each of `count` bins, or give 0 if they are of too few subjects of any kind."""
    subjects = events.filter(regex="^subject").groupby(bins).nunique().min(axis=1)
    is_shown = policy.allows(subjects.reindex(range(count), fill_value=0).to_numpy(), None)
    return np.bincount(bins[(bins >= 0) & (bins < count)], minlength=count) * is_shown.astype(float)


def _picture(title: str, note: str, labels: list[str], counts: list[Floats], is_series: bool = False) -> Picture | None:
    """Return a picture without the empty bins at its ends, or None if a side has nothing to show."""
    if not all(side.any() for side in counts):
        return None
    first, last = np.flatnonzero(sum(counts))[[0, -1]]
    real, synthetic = ((side[first : last + 1] / side.sum()).round(4).tolist() for side in counts)
    shown = [labels[first], labels[last]] if is_series else labels[first : last + 1]
    return Picture(
        title=title, note=note, chart=Chart(labels=shown, real=real, synthetic=synthetic), is_series=is_series
    )


@dataclass(frozen=True)
class _Periods:
    """Equal periods that cover nearly all ticks of both sides."""

    name: str
    unit: str | None  # of NumPy's datetime64, or None if the ticks are plain numbers
    size: int  # in that unit
    first: int = 0
    count: int = 1

    @staticmethod
    def covering(axis: TimeAxis, sides: list[pd.DataFrame], most: int) -> "_Periods":
        ends = np.quantile(pd.concat(sides)["tick"], [TAIL, 1 - TAIL]).astype(np.int64)
        span = int(np.ptp(ends)) // (most - 1) + 1
        choices = [_Periods(axis.column if span == 1 else f"{span:,} of {axis.column}", None, span)]
        if axis.is_calendar:
            years = span // 365 + 1
            choices = [_Periods("day", "D", 1), _Periods("week", "W", 1), _Periods("month", "M", 1)]
            choices += [_Periods("quarter", "M", 3), _Periods("year", "Y", 1), _Periods(f"{years} years", "Y", years)]
        chosen = next((each for each in choices if np.ptp(each.of(ends)) < most), choices[-1])
        first, last = chosen.of(ends).tolist()
        return _Periods(chosen.name, chosen.unit, chosen.size, first, last - first + 1)

    def of(self, ticks: Ints) -> Ints:
        units = (
            ticks.astype("datetime64[D]").astype(f"datetime64[{self.unit}]").astype(np.int64) if self.unit else ticks
        )
        return units // self.size - self.first

    @property
    def labels(self) -> list[str]:
        starts = (self.first + np.arange(self.count)) * self.size
        return (starts.astype(f"datetime64[{self.unit}]") if self.unit else starts).astype(str).tolist()


def _rows_over_time(axis: TimeAxis, sides: list[pd.DataFrame], policy: Policy) -> Picture | None:
    if any(side.empty for side in sides):
        return None
    periods = _Periods.covering(axis, sides, MAX_PERIODS)
    counts = [_counts(side, periods.of(side["tick"].to_numpy()), periods.count, policy) for side in sides]
    note = f"The share of rows in each {periods.name}" + f", by {axis.column}" * axis.is_calendar
    return _picture("Rows over time", f"{note}.", periods.labels, counts, is_series=True)


def _history_sizes(owner: str, sides: list[pd.DataFrame], policy: Policy) -> Picture | None:
    sized = [side.assign(size=side.groupby(HISTORY).transform("size")).drop_duplicates(HISTORY) for side in sides]
    return _by_size(f"Rows for each {owner}", "The share of subjects.", sized, policy)


def _gaps(axis: TimeAxis, owner: str, active: list[pd.DataFrame], policy: Policy) -> Picture | None:
    ordered = (side.sort_values("tick") for side in active)
    gaps = [side.assign(size=side.groupby(HISTORY)["tick"].diff()).dropna() for side in ordered]
    unit = "days from one active day" if axis.is_calendar else f"steps from one {axis.column}"
    return _by_size(
        "Gaps between events", f"The share of gaps, in {unit} to the next of the same {owner}.", gaps, policy
    )


def _by_size(title: str, note: str, sides: list[pd.DataFrame], policy: Policy) -> Picture | None:
    if any(side.empty for side in sides):
        return None
    edges = _size_edges(*np.quantile(sides[1]["size"], [TAIL, 1 - TAIL]))  # from the twin, so that no edge is real
    counts = [_counts(side, _bins_of(side["size"].to_numpy(), edges), len(edges), policy) for side in sides]
    return _picture(title, note, _ranges(edges), counts)


def _size_edges(low: float, high: float) -> Ints:
    """Return where each bin starts. The first starts at 0, they widen, and the last has no end."""
    return np.unique(np.r_[0, np.geomspace(max(low, 1), max(high, 1) + 1, SIZE_BINS).round()]).astype(np.int64)


def _bins_of(sizes: Ints, edges: Ints) -> Ints:
    return np.searchsorted(edges, sizes, "right") - 1


def _ranges(edges: Ints) -> list[str]:
    closed = [f"{low:,}" + f" to {high - 1:,}" * (high - low > 1) for low, high in pairwise(edges.tolist())]
    return [*closed, f"{edges[-1]:,} or more"]


def _retention(axis: TimeAxis, owner: str, active: list[pd.DataFrame], policy: Policy) -> Retention | None:
    """A cohort is the histories that begin in one period. A cell is the share of them that have rows in a later one."""
    if any(side.empty for side in active):
        return None
    periods = _Periods.covering(axis, active, MAX_COHORT_PERIODS)
    size, grids = min(periods.count - 1, MAX_COHORTS), []
    for side in active if size > 1 else ():
        side = side.assign(period=periods.of(side["tick"].to_numpy())).drop_duplicates([HISTORY, "period"])
        cohorts = side.groupby(HISTORY)["period"].transform("min").to_numpy()
        ages = side["period"].to_numpy() - cohorts
        cells = np.where((ages <= size) & (cohorts + ages < periods.count), cohorts * (size + 1) + ages, -1)
        counts = _counts(side, cells, size * (size + 1), policy).reshape(size, size + 1)
        grids.append([[round(each / row[0], 2) if each else None for each in row[1:]] for row in counts.tolist()])
    if not (grids and any(map(any, grids[0]))):
        return None
    note = (
        f"Each row has the values of {owner} that first appear in one {periods.name}. "
        "Its cells are the percentages of them that are active 1, 2, 3 and more such periods later."
    )
    return Retention(note=note, cohorts=periods.labels[:size], real=grids[0], synthetic=grids[1])
