"""Joins one hash bucket of a parent's keys with the children that refer to those keys."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrow import values
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.relational.agreements import AgreementCounts
from synthouse.synth.relational.child_counts import JoinStats
from synthouse.synth.relational.keys import HASH, has_key, key_hashes, positions_in
from synthouse.synth.relational.link import SIBLINGS, Link
from synthouse.synth.rules.base import Columns

DAY = "[day]"  # in a windowed table, each child's date in days since 1970


def join(
    link: Link, children: pa.RecordBatch, parents: pa.RecordBatch, dates: int, policy: Policy
) -> tuple[JoinStats, Columns]:
    """Return the bucket's counts, and the joined columns with a value for each child.

    Both sides have a `HASH` column, the children a `DAY` and the parents a `SUBJECT`. The columns under the foreign
    key's names do not hold the key: they say whether the child is an orphan. `dates` is the number of dates over which
    children are counted separately, or 1.
    """
    reference, rows = link.reference, len(parents)
    hashes, first = np.unique(parents[HASH].to_numpy(), return_index=True)
    parents = parents.take(first)
    cells, subjects = link.cells_of(parents), parents[SUBJECT].to_numpy()
    chosen = positions_in(parents, children[HASH])
    found, parent_index = ~values.nulls(chosen), chosen.drop_null().to_numpy().astype(np.int64)

    # Siblings are the children of one parent, and for a daily reference also of one date.
    days = children[DAY].to_numpy()[found] if reference.is_daily else np.zeros(found.sum(), np.int64)
    days = days - days.min(initial=0)
    span = days.max(initial=0) + 1
    groups, group_of, sizes = np.unique(parent_index * span + days, return_inverse=True, return_counts=True)
    active_dates = np.bincount(groups // span)
    stats = JoinStats(
        histogram=JoinStats.count(cells, groups // span, sizes, dates, policy.row_subjects_from_hashes(subjects)),
        parents=len(parents),
        repeated_keys=rows - len(parents),
        children=int(found.sum()),
        orphans=int((~found).sum()),
        repeat_dates=int(active_dates @ (active_dates - 1)),
        keys_digest=int(hashes.sum()),
    )

    columns = dict.fromkeys(reference.sets, pa.array(~found))
    for index, agreement in enumerate(link.agreements):
        columns[link.agreement_column(index)] = pa.array(key_hashes(parents, agreement.theirs)).take(chosen)
    if reference.role == "other" and not reference.may_be_null:
        chosen = values.fill_nulls_randomly(chosen, np.random.default_rng(0))
    columns |= {reference.in_child(field.name): parents[field.name].take(chosen) for field in link.inherited}
    if link.has_cell_column:
        columns[link.cell_column] = pc.take(cells, chosen).cast(pa.string())
    if reference.role == "main":
        siblings = np.zeros(len(found), np.int64)
        siblings[found] = sizes[group_of]
        child_subjects = children[HASH].to_numpy().view(np.int64).copy()  # an orphan's subject is its foreign key
        child_subjects[found] = subjects[parent_index]
        columns |= {SIBLINGS: pa.array(siblings, mask=~found), SUBJECT: pa.array(child_subjects)}
    return stats, columns


def count_agreements(link: Link, rows: pa.RecordBatch) -> list[AgreementCounts]:
    """Count each of the link's agreements, in rows that have the columns from `join` for all of their table's links."""
    counts = []
    for index, agreement in enumerate(link.agreements):
        theirs = rows[link.agreement_column(index)]
        can_agree = ~values.nulls(theirs) & (index >= len(link.matches) or has_key(rows, agreement.own))
        counts.append(
            AgreementCounts.of(key_hashes(rows, agreement.own)[can_agree], theirs.filter(can_agree).to_numpy())
        )
    return counts
