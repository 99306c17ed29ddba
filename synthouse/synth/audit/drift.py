"""Detects drift: whether a source has moved away from the profile that a model was trained on.

Each column is reduced to some shares of the rows: that of its nulls, of each category, and of the numbers up to each
twentieth of the old distribution. An old and a new share are compared by Cohen's h, whose noise is the same at 50% as
at 0.5%. As in the gate, a change counts only if it exceeds both a limit and the sampling noise of all comparisons.
"""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from synthouse.synth.arrays import Floats
from synthouse.synth.arrow import values
from synthouse.synth.audit.gate import FALSE_ALARMS
from synthouse.synth.columns import Categorical, MadeUp, Numeric
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.link import Link
from synthouse.synth.settings import ConfigSection, TableSettings

QUANTILES = np.arange(1, 20) / 20


class DriftSettings(ConfigSection):
    """The `drift` section of a table's config."""

    limit: Annotated[float, Field(ge=0, le=1)] = 0.1  # of Cohen's h: 50% to 55%, or 0.2% to 0.9%
    ignore: list[str] = Field(default_factory=list)


class Shares(NamedTuple):
    """Some shares of one column in the old and in the new profile. `about` names them in a message."""

    about: str
    before: Floats
    after: Floats


def find_drift(before: Profile, after: Profile, settings: TableSettings, asked: DriftSettings) -> str | None:
    """Describe the largest change between two profiles without quoting a value, or return None if none counts."""
    known = {column.encoder.name: column for column in before.columns}
    ignored = {*asked.ignore, *_dating_columns(before), *_dating_columns(after), *after.joined_columns, SUBJECT}
    if reason := _new_conversions(before, after):
        return reason
    # Lists and maps are compared by the positions and the keys that both profiles have.
    ignored |= after.conversions.parts - known.keys()
    ignored |= {part for part in after.conversions.parts if after.conversions.name_in_config(part) in asked.ignore}
    pairs = [(known[column.encoder.name], column) for column in after.columns if column.encoder.name not in ignored]
    if reason := _new_calendar(before, after):
        return reason
    for old, new in pairs:
        if reason := _new_partitions(old, new, settings):
            return reason
    compared = [(old, new, shares) for old, new in pairs for shares in _shares(old, new, after.policy.max_hidden_rows)]
    old_links = {link.reference.identity: link for link in before.links}
    for link in (link for link in after.links if ignored.isdisjoint(link.reference.columns)):
        if reason := _new_counts(old_links[link.reference.identity], link, asked):
            return reason
    margin = -NormalDist().inv_cdf(FALSE_ALARMS / 2 / max(1, sum(len(shares.before) for *_, shares in compared)))
    changes = []
    for old, new, (about, was, now) in compared:
        effects = _cohens_h(was, now)
        worst = int(effects.argmax())
        if effects[worst] > max(asked.limit, margin * np.sqrt(1 / old.rows + 1 / new.rows)):
            words = f"in {new.encoder.name!r}, {about} went from {was[worst]:.1%} to {now[worst]:.1%} of the rows"
            changes.append((effects[worst], words))
    others = f", and {len(changes) - 1} more" if len(changes) > 1 else ""
    return max(changes)[1] + others if changes else None


def _new_counts(old: Link, new: Link, asked: DriftSettings) -> str | None:
    """Describe a change in the number of children per parent, or return None.

    The mean is compared only where it decides the table's size. That is under a main parent, unless the table takes its
    size from its window in the source.
    """
    if not (old.counts and new.counts):
        return None
    about = f"rows for each row of {new.reference.table}"
    noise = -NormalDist().inv_cdf(FALSE_ALARMS / 100) * np.sqrt(
        sum(1 / sum(each.weights) for each in (old.counts, new.counts))
    )
    sizes = np.unique(np.r_[old.counts.means, new.counts.means].astype(np.int64))
    was, now = old.counts.share_up_to(sizes), new.counts.share_up_to(sizes)
    if _cohens_h(was, now).max() > max(asked.limit, noise):
        return f"the numbers of {about} are spread otherwise"
    sets_size = new.reference.role == "main" and not new.reference.is_daily
    if sets_size and abs(np.log(new.counts.mean / old.counts.mean)) > max(asked.limit, noise) / 2:
        return f"the {about} went from {old.counts.mean:.3g} to {new.counts.mean:.3g}"
    return None


def _cohens_h(was: Floats, now: Floats) -> Floats:
    """Return the absolute value of Cohen's h for each pair of shares."""
    return 2 * np.abs(np.arcsin(np.sqrt(now.clip(0, 1))) - np.arcsin(np.sqrt(was.clip(0, 1))))


def _dating_columns(profile: Profile) -> list[str]:
    """Return a windowed table's date column and the parts of its dates, which are expected to change."""
    return [profile.timeline.date_column.column, *profile.timeline.parts] if profile.timeline else []


def _new_calendar(before: Profile, after: Profile) -> str | None:
    """Describe a column that moves with the window's date in the new profile and not in the old, or return None.

    That can show only later, as it does for a column of months when the next month begins.
    """
    if before.timeline and after.timeline:
        changed = [name for name, part in after.timeline.parts.items() if before.timeline.parts.get(name) != part]
        for name in (
            *changed,
            *sorted(
                after.timeline.shifted_columns.keys() - before.timeline.shifted_columns.keys() - after.joined_columns
            ),
        ):
            return f"{name!r} turned out to follow the date"
    return None


def _new_conversions(before: Profile, after: Profile) -> str | None:
    """Describe a column whose dates or numbers are now written in another way, or return None."""
    for name in (name for name in after.encoders if name in before.encoders):
        old, new = (each.conversions.spellings.get(name) for each in (before, after))
        was, now = (each.describe() if each and each.kind != "verbatim" else None for each in (old, new))
        if was != now:
            return f"the values of {name!r} have another format"
    return None


def _new_partitions(old: ColumnProfile, new: ColumnProfile, settings: TableSettings) -> str | None:
    """Describe a change in a column's set of partitions, or return None."""
    name = new.encoder.name
    if name in settings.partitions and isinstance(old.encoder, Categorical) and isinstance(new.encoder, Categorical):
        return None if set(old.encoder.categories) == set(new.encoder.categories) else f"{name!r} has other partitions"
    return None


def _shares(old: ColumnProfile, new: ColumnProfile, hidden_rows: float) -> Iterator[Shares]:
    """Yield the shares to compare in one column. A profile may hide a value with up to `hidden_rows` rows."""
    one, other = old.encoder, new.encoder
    yield Shares("nulls", *(np.array([each.nulls / each.rows]) for each in (old, new)))
    if isinstance(one, MadeUp) or isinstance(other, MadeUp):
        if isinstance(one, MadeUp) != isinstance(other, MadeUp):
            yield Shares("common values", np.array([old.cover]), np.array([new.cover]))
    elif isinstance(one, Categorical) and isinstance(other, Categorical):
        yield from _category_shares(old, new, hidden_rows)
    elif values.is_number(one.field.type):
        tops, shares = _spans(one)[1:]
        if len(tops):
            edges = np.quantile(tops, QUANTILES, weights=shares, method="inverted_cdf")
            edges = np.r_[edges, np.nextafter(edges, -np.inf)]
            yield Shares("the numbers up to one level", _share_up_to(one, edges), _share_up_to(other, edges))


def _category_shares(old: ColumnProfile, new: ColumnProfile, hidden_rows: float) -> Iterator[Shares]:
    one, other = _true_shares(old), _true_shares(new)
    names = list(one | other)
    if not names:
        return
    was, now = (np.array([shares.get(name, 0) for name in names]) for shares in (one, other))
    # A profile hides a category that is too rare, so one that it lacks may have had a few rows.
    was, now = (
        np.where(own > 0, own, np.minimum(theirs, hidden_rows / profile.rows))
        for own, theirs, profile in ((was, now, old), (now, was, new))
    )
    yield Shares("one category", was, now)
    # Thousands of small categories can all be replaced although none moves much. They count together.
    noise = 3 * np.sqrt((was + now) / 2 * (1 / old.rows + 1 / new.rows))
    for moved in now - was > noise, was - now > noise:
        if len(names) > len(QUANTILES) and np.abs(now - was)[moved].sum() > QUANTILES[0]:
            yield Shares("several categories", was[moved].sum(keepdims=True), now[moved].sum(keepdims=True))


def _true_shares(column: ColumnProfile) -> dict[str, float]:
    """Return each category's share of the real rows.

    The encoder's own shares are higher, because it spreads the rows of hidden values over the other categories.
    """
    assert isinstance(column.encoder, Categorical)
    categories = zip(column.encoder.categories, column.encoder.shares, strict=True)
    return {name: share * column.cover for name, share in categories if name is not None}


def _spans(encoder: Categorical | Numeric) -> tuple[Floats, Floats, Floats]:
    """Return the lowest number, the highest number and the share of each of a column's finite pieces."""
    lows, highs = encoder.numbers.copy(), encoder.numbers.copy()
    is_finite = np.isfinite(encoder.numbers)
    if isinstance(encoder, Numeric):
        lows[: len(encoder.lows)], highs[: len(encoder.lows)] = encoder.lows, encoder.highs
        lows, highs = lows + encoder.origin, highs + encoder.origin
    return lows[is_finite], highs[is_finite], np.array(encoder.shares)[is_finite]


def _share_up_to(encoder: Categorical | Numeric, edges: Floats) -> Floats:
    """Return the share of rows with a number up to each edge, taking numbers as uniform within a piece."""
    lows, highs, shares = _spans(encoder)
    reached, widths = edges[:, None] / 2 - lows / 2, highs / 2 - lows / 2  # halved, so that a range cannot overflow
    return np.divide(reached, widths, out=(reached >= 0).astype(float), where=widths > 0).clip(0, 1) @ shares
