"""Fits a link: chooses its attributes and cells from a sample of parents, and adds the counts from the full join.

*Traits* are numbers that describe a parent's children: how many there are, and what they hold. The attributes are
chosen for their correlation with the traits, and the cells are fitted to predict them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_column
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.recognition import look_like_measures
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.relational.aggregates import Aggregate
from synthouse.synth.relational.agreements import Agreement
from synthouse.synth.relational.cells import Cells, Question, days_between
from synthouse.synth.relational.child_counts import ChildCounts, JoinStats
from synthouse.synth.relational.discovery import find_aggregates, find_bounds, find_numbering, find_repeats, repeat_name
from synthouse.synth.relational.keys import key_hashes
from synthouse.synth.relational.link import Link
from synthouse.synth.relational.reference import Reference
from synthouse.synth.relational.sample import ParentChildSample
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.window.date_column import DateColumn

MAX_ATTRIBUTES = 12
MAX_SPAN_DATES = 4
MAX_ANSWERS = 3_000_000  # bounds parents times questions for one attribute; the strongest questions are kept
TRAIT_CATEGORIES = 8  # how many categories of a child's column become traits
# A parent's date counts as its start if at most this share of the children is dated earlier.
MAX_EARLY_SHARE = 0.001


@dataclass(frozen=True)
class LinkContext:
    """What fitting a link needs to know about the tables on both sides."""

    child_name: str
    child: TableSettings
    parent: TableSettings  # with the settings of its ancestors' columns under their paths
    is_parent_windowed: bool  # then no cell depends on its dates, which say nothing about other windows
    zone: str | None  # the time zone of the child's window
    repeatable: list[str]  # the child's columns that may take a parent's values


def fit_link(reference: Reference, sample: ParentChildSample, context: LinkContext) -> Link:
    """Choose a link's attributes and cells, and search for what ties the child's columns to the parent's.

    `with_join_stats` adds the counts once the tables have been joined.
    """
    # A few parents would each be recognised by their columns.
    has_enough_parents = not Policy.of(context.parent).is_tiny(len(sample.parents))
    chosen, cells = _attributes_and_cells(reference, sample, context) if has_enough_parents else ([], Cells())
    is_searched = context.child.finds_rules
    repeats = find_repeats(reference, sample, context.repeatable) if is_searched else []
    repeats = [each for each in repeats if repeat_name(reference, each) not in context.child.rules.ignore]
    bounds = find_bounds(reference, sample) if is_searched else []
    attributes = reference.fields_named([*chosen, *bounds, *reference.sql_columns])
    return Link(
        reference=reference,
        attributes=attributes,
        bounds=bounds,
        cells=cells,
        start_dates=_start_dates(attributes, sample, context.zone) if reference.is_daily else {},
        numbering=find_numbering(sample.children[reference.line], sample) if reference.line else None,
        repeats=repeats,
        aggregates=_aggregates(reference, sample, context, repeats) if is_searched else [],
    )


def with_join_stats(link: Link, matches: JoinStats, rows: int, dates: int) -> Link:
    """Return the link completed with the result of joining all `rows` of the child, over this many dates.

    Raise `InputError` if the parent's key repeats, or if the parent has rows and every foreign key is an orphan.
    """
    reference = link.reference
    key = (
        f"{reference.table}.{reference.key[0]}"
        if len(reference.key) == 1
        else f"{reference.table} ({', '.join(reference.key)})"
    )
    if matches.repeated_keys:
        raise InputError(
            f"{reference.name!r} refers to {key}, which is no key: "
            f"{matches.repeated_keys:,} of its rows repeat another's value."
        )
    if matches.parents and matches.orphans and not matches.children:
        raise InputError(f"No value of {reference.name!r} is in {key}, to which it refers.")
    shares = {"null_share": 1 - matches.children / rows, "orphan_share": matches.orphans / rows} if rows else {}
    return link.replace(counts=None if reference.role == "lookup" else ChildCounts.fit(matches, dates), **shares)


def _attributes_and_cells(
    reference: Reference, sample: ParentChildSample, context: LinkContext
) -> tuple[list[str], Cells]:
    size_traits = _standardised(_size_traits(sample.sizes))
    traits = np.hstack([size_traits, _standardised(_child_traits(sample, reference))])
    # The engine is conditioned on the main parent's attributes, so that parent's cells need only predict the counts.
    targets = size_traits if reference.role == "main" else traits
    relevance, best = dict[str, float](), dict[str, list[Question]]()
    max_questions = MAX_ANSWERS // max(len(sample.parents), 1)
    for name, questions in _questions(reference, sample, context.parent, context.is_parent_windowed):
        answers = _answers(questions, sample.parents)
        strengths = np.abs(_standardised(answers).T @ traits)
        relevance[name] = strengths.max(initial=0) if questions else np.inf
        order = np.argsort(-strengths[:, : targets.shape[1]].max(1, initial=0), kind="stable")
        best[name] = [questions[index] for index in np.flatnonzero(_varies(answers))[order[:max_questions]]]
    chosen = sorted(relevance, key=lambda name: -relevance[name])[:MAX_ATTRIBUTES]
    candidates = [question for name in chosen for question in best[name]]
    if reference.role == "main":
        candidates += _span_questions(reference, sample, [name for name in chosen if best[name]], context.parent)
    return chosen, Cells.fit(candidates, _answers(candidates, sample.parents), targets, Policy.of(context.parent))


def _aggregates(
    reference: Reference, sample: ParentChildSample, context: LinkContext, repeats: list[Agreement]
) -> list[Aggregate]:
    """Return the aggregates that neither table's `rules` switch off. A column that the children repeat is none."""
    repeated = {each.theirs[0] for each in repeats}
    ignored = {*context.child.rules.ignore, *context.parent.rules.ignore}
    found = find_aggregates(reference, sample, context.child_name) if context.parent.finds_rules else []
    return [each for each in found if each.column not in repeated and each.name not in ignored]


def _questions(
    reference: Reference, sample: ParentChildSample, parent: TableSettings, is_windowed: bool
) -> Iterator[tuple[str, list[Question]]]:
    """Yield each parent column that may be an attribute, with the questions that the cells may ask about it.

    Constant columns, identifiers and personal data are left out. A column that comes with no questions is chosen as an
    attribute ahead of the others.
    """
    policy = Policy.of(parent)
    for field in reference.parent_fields:
        array = sample.parents[field.name]
        subjects = policy.row_subjects_from_hashes(sample.subjects)
        if owner := reference.owner_in_parent(field.name):
            subjects = policy.with_owners(subjects, key_hashes(sample.parents, owner)) or subjects
        column = ColumnRelease.of(field, ColumnSummary.of(array, row_subjects=subjects), policy)
        asked = parent.column(field.name)
        if values.is_text(field.type) and array.null_count < len(array) and look_like_measures(array.drop_null()):
            yield field.name, []  # dates or decimals, which the child's profile will read as such
        elif column.distinct > 1 and (asked.public or not column.detect_kind(asked)):
            is_window_date = is_windowed and values.is_date(field.type)
            yield field.name, [] if is_window_date else Question.all_about(column)


def _span_questions(
    reference: Reference, sample: ParentChildSample, names: list[str], parent: TableSettings
) -> list[Question]:
    """Return questions about the time between two of a parent's dates, which often says how many children it has."""
    policy, questions = Policy.of(parent), list[Question]()
    dates = [field for field in reference.fields_named(names) if values.is_date(field.type)][:MAX_SPAN_DATES]
    for start, end in combinations([each for each in dates if not reference.owner_in_parent(each.name)], 2):
        days = days_between(sample.parents, start.name, end.name)
        summary = ColumnSummary.of(days, row_subjects=policy.row_subjects_from_hashes(sample.subjects))
        asked = Question.all_about(ColumnRelease(pa.field(end.name, days.type), policy, summary))
        questions += [each.replace(since=start.name) for each in asked if each.at_most is not None]
    return questions


def _answers(questions: list[Question], parents: pa.RecordBatch) -> np.ndarray:
    """Return the answers [parents, questions], as booleans."""
    return _stacked([each.ask(parents) for each in questions], len(parents))


def _varies(traits: np.ndarray) -> np.ndarray:
    """Return which columns of a matrix are not constant."""
    return (traits != traits[:1]).any(0)


def _stacked(columns: list[np.ndarray], rows: int) -> np.ndarray:
    return np.column_stack(columns) if columns else np.zeros((rows, 0), bool)


def _standardised(traits: np.ndarray) -> Floats:
    """Drop the constant columns of a matrix, and scale the others to a mean of 0 and a deviation of 1."""
    traits = traits[:, _varies(traits)].astype(np.float32)
    return (traits - traits.mean(0)) / traits.std(0)


def _size_traits(sizes: Ints) -> Floats:
    """Return each parent's number of children as three traits: capped, as a logarithm, and whether it has any."""
    return np.column_stack([np.minimum(sizes, np.quantile(sizes, 0.999)), np.log1p(sizes), sizes > 0])


def _child_traits(sample: ParentChildSample, reference: Reference) -> Floats:
    """Return how far the mean of each parent's children lies from that of all children, as [parents, any].

    A numeric column of the child gives one trait, its rank. Any other gives one for each of its commonest values.
    """
    traits: list[np.ndarray] = []
    for array in sample.children.drop_columns(reference.columns).columns if len(sample.children) else ():
        if values.is_number(array.type):
            traits += [pd.Series(values.to_comparable(array)).rank(na_option="top").to_numpy()]
        else:
            _, codes, counts = np.unique(hash_column(array), return_inverse=True, return_counts=True)
            traits += [
                codes == code for code in np.argsort(-counts, kind="stable")[:TRAIT_CATEGORIES] if counts[code] > 1
            ]
    count = len(sample.parents)
    read = np.bincount(sample.parent_index, minlength=count).clip(min=1)
    return _stacked([np.bincount(sample.parent_index, trait - trait.mean(), count) / read for trait in traits], count)


def _start_dates(attributes: list[pa.Field], sample: ParentChildSample, zone: str | None) -> dict[str, str | None]:
    """Return the parent's date columns before which it has hardly any children, each with its time zone."""
    found = {}
    for field in attributes:
        if values.is_date(field.type):
            date_column = DateColumn(column=field.name, zone=zone if getattr(field.type, "tz", None) else None)
            began = values.to_numbers(date_column.days(sample.parents[field.name]))[sample.parent_index]
            if np.count_nonzero(began > sample.days) <= MAX_EARLY_SHARE * len(began):
                found[field.name] = date_column.zone
    return found
