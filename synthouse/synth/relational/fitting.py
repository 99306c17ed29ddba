"""Chooses a link's attributes and cells, from a bounded draw of parents and their children."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_each
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.relational.cells import Cells, Question
from synthouse.synth.relational.child_counts import ChildCounts, JoinStats
from synthouse.synth.relational.keys import present_hashes
from synthouse.synth.relational.link import Link, Reference
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.spelling import parse
from synthouse.synth.window.date_column import DateColumn

MOST_ATTRIBUTES = 12
MOST_ANSWERS = 3_000_000  # about one attribute: parents times questions, of which the most telling are kept
COMMONEST = 8  # categories of a child's column that the cells look at
SLIPS = 0.001  # of children may be older than their parent


@dataclass(frozen=True)
class ParentChildSample:
    """Some parents, with all their children counted and some of them read."""

    parents: pa.RecordBatch
    subjects: Ints  # of each parent
    sizes: Ints  # of each parent
    children: pa.RecordBatch
    owners: Ints  # of each child: its parent's place
    days: Ints  # of each child, in a window

    @staticmethod
    def of(
        reference: Reference, parents: pa.RecordBatch, counted: tuple[Ints, Ints], children: pa.RecordBatch, days: Ints
    ) -> "ParentChildSample":
        """`counted` are hashes of keys, each with its number of children. No key is null."""
        first = np.unique(present_hashes(parents[reference.key])[1], return_index=True)
        keys, parents = pd.Index(first[0]), parents.take(first[1])
        places, owners = keys.get_indexer(counted[0]), keys.get_indexer(present_hashes(children[reference.column])[1])
        sizes = np.bincount(places[places >= 0], counted[1][places >= 0], len(keys)).astype(np.int64)
        found = owners >= 0
        return ParentChildSample(
            parents, parents[SUBJECT].to_numpy(), sizes, children.filter(found), owners[found], days[found]
        )


def fit_link(
    reference: Reference, families: ParentChildSample, parent: TableSettings, is_dated: bool, zone: str | None
) -> Link:
    """`parent` has the parent's settings. If it `is_dated` by a window, its dates say nothing about other windows."""
    of_size = _standardised(_size_traits(families.sizes))
    traits = np.hstack([of_size, _standardised(_child_traits(families, reference))])
    # The engine is told the main parent's attributes, so those cells need only tell the counts.
    wanted = of_size if reference.role == "main" else traits
    relevance, best = dict[str, float](), dict[str, list[Question]]()
    most = MOST_ANSWERS // max(len(families.parents), 1)
    for name, questions in _questions(reference, families, parent, is_dated):
        answers = _answers(questions, families.parents)
        strengths = np.abs(_standardised(answers).T @ traits)
        relevance[name] = strengths.max(initial=0) if questions else np.inf
        order = np.argsort(-strengths[:, : wanted.shape[1]].max(1, initial=0), kind="stable")
        best[name] = [questions[index] for index in np.flatnonzero(_varies(answers))[order[:most]]]
    chosen = sorted(relevance, key=lambda name: -relevance[name])[:MOST_ATTRIBUTES]
    asked = [question for name in chosen for question in best[name]]
    attributes = [field for field in reference.offered if field.name in (*chosen, *reference.named)]
    return Link(
        reference=reference,
        attributes=attributes,
        cells=Cells.fit(asked, _answers(asked, families.parents), wanted, Policy.of(parent)),
        begins=_beginnings(attributes, families, zone) if reference.is_daily else {},
        numbering=_numbering(families.children[reference.line]) if reference.line else (1, 1),
    )


def with_matches(link: Link, matches: JoinStats, rows: int, dates: int) -> Link:
    reference = link.reference
    if matches.repeated_keys:
        raise InputError(
            f"{reference.column!r} refers to {reference.table}.{reference.key}, which is no key: "
            f"{matches.repeated_keys:,} of its rows repeat another's value."
        )
    if matches.orphans and not matches.children:
        raise InputError(
            f"No value of {reference.column!r} is in {reference.table}.{reference.key}, to which it refers."
        )
    shares = {"null_share": 1 - matches.children / rows, "orphan_share": matches.orphans / rows}
    if link.reference.role == "listed":
        return link.replace(keys_digest=matches.keys_digest % 2**53, **shares)
    return link.replace(counts=ChildCounts.fit(matches, dates), **shares)


def _questions(
    reference: Reference, families: ParentChildSample, parent: TableSettings, is_dated: bool
) -> Iterator[tuple[str, list[Question]]]:
    """By attribute. One that comes with none is kept all the same."""
    policy = Policy.of(parent)
    for field in reference.offered:
        array = families.parents[field.name]
        column = ColumnRelease.of(
            field, ColumnSummary.of(array, owners=policy.owners_by_hash(families.subjects)), policy
        )
        asked = parent.column(field.name)
        if values.is_text(field.type) and array.null_count < len(array) and parse(array):
            yield field.name, []  # dates or decimals, which the child's profile will read as such
        elif column.distinct > 1 and (asked.public or not column.detect_kind(asked)):
            is_passing = is_dated and values.is_date(field.type)
            yield field.name, [] if is_passing else Question.all_about(column)


def _answers(questions: list[Question], parents: pa.RecordBatch) -> np.ndarray:
    return _stacked([each.ask(parents[each.field.name]) for each in questions], len(parents))


def _varies(traits: np.ndarray) -> np.ndarray:
    return (traits != traits[:1]).any(0)


def _stacked(columns: list[np.ndarray], rows: int) -> np.ndarray:
    return np.column_stack(columns) if columns else np.zeros((rows, 0), bool)


def _standardised(traits: np.ndarray) -> Floats:
    traits = traits[:, _varies(traits)].astype(np.float32)
    return (traits - traits.mean(0)) / traits.std(0)


def _size_traits(sizes: Ints) -> Floats:
    return np.column_stack([np.minimum(sizes, np.quantile(sizes, 0.999)), np.log1p(sizes), sizes > 0])


def _child_traits(families: ParentChildSample, reference: Reference) -> Floats:
    """[parents, any]: how far each parent's children lie from all children, in each of their columns."""
    traits: list[np.ndarray] = []
    for array in families.children.drop_columns([reference.column]).columns if len(families.children) else ():
        if values.is_number(array.type):
            traits += [pd.Series(values.on_line(array)).rank(na_option="top").to_numpy()]
        else:
            _, codes, counts = np.unique(hash_each(array), return_inverse=True, return_counts=True)
            traits += [codes == code for code in np.argsort(-counts, kind="stable")[:COMMONEST] if counts[code] > 1]
    count = len(families.parents)
    read = np.bincount(families.owners, minlength=count).clip(min=1)
    return _stacked([np.bincount(families.owners, trait - trait.mean(), count) / read for trait in traits], count)


def _beginnings(attributes: list[pa.Field], families: ParentChildSample, zone: str | None) -> dict[str, str | None]:
    found = {}
    for field in attributes:
        if values.is_date(field.type):
            dating = DateColumn(column=field.name, zone=zone if getattr(field.type, "tz", None) else None)
            began = values.to_numbers(dating.days(families.parents[field.name]))[families.owners]
            if np.count_nonzero(began > families.days) <= SLIPS * len(began):
                found[field.name] = dating.zone
    return found


def _numbering(lines: pa.Array) -> tuple[int, int]:
    numbers = values.to_numbers(values.to_plain(lines.drop_null())).astype(np.int64)
    return (int(numbers.min()), int(np.gcd.reduce(numbers - numbers.min())) or 1) if len(numbers) else (1, 1)
