"""Joins one hash bucket of a parent's keys with the children that refer to those keys."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.relational.child_counts import JoinStats
from synthouse.synth.relational.keys import present_hashes
from synthouse.synth.relational.link import SIBLINGS, Link
from synthouse.synth.relational.parents import inherited_from
from synthouse.synth.rules.base import Columns


class Children(NamedTuple):
    """The child rows in one bucket, reduced to what the join needs."""

    hashes: Ints  # the hash of each row's foreign key
    days: Ints  # in a windowed table, each row's date in days since 1970


def join(
    link: Link, parents: pa.RecordBatch, children: Children, dates: int, policy: Policy
) -> tuple[JoinStats, Columns]:
    """Return the bucket's counts, and the joined columns with a value for each child.

    The column under the foreign key's name does not hold the key: it says whether the child is an orphan. `dates` is
    the number of dates over which children are counted separately, or 1.
    """
    reference, keys = link.reference, values.to_plain(parents[link.reference.key])
    hashes, first = np.unique(present_hashes(keys)[1], return_index=True)
    parents = parents.take(first)
    cells, subjects = link.cells.find(parents), parents[SUBJECT].to_numpy()
    parent_index = pd.Index(hashes).get_indexer(children.hashes)
    found = parent_index >= 0

    # Siblings are the children of one parent, and for a daily reference also of one date.
    if reference.is_daily:
        days = children.days[found] - children.days.min(initial=0)
    else:
        days = np.zeros(found.sum(), np.int64)
    span = days.max(initial=0) + 1
    groups, group_of, sizes = np.unique(parent_index[found] * span + days, return_inverse=True, return_counts=True)
    active_dates = np.bincount(groups // span)
    matches = JoinStats(
        histogram=JoinStats.count(cells, groups // span, sizes, dates, policy.row_subjects_from_hashes(subjects)),
        parents=len(parents),
        repeated_keys=len(keys) - pc.count_distinct(keys).as_py(),
        children=int(found.sum()),
        orphans=int((~found).sum()),
        repeat_dates=int(active_dates @ (active_dates - 1)),
        keys_digest=int(hashes.sum()),
    )

    chosen = pa.array(parent_index, mask=~found)
    if reference.role == "other" and not reference.may_be_null:
        chosen = values.fill_nulls_randomly(chosen, np.random.default_rng(0))
    columns = inherited_from(link, parents.take(chosen)) | {reference.column: pa.array(~found)}
    if reference.role == "other":
        columns[link.cell_column] = pa.array(cells).take(chosen).cast(pa.string())
    if reference.role == "main":
        siblings = np.zeros(len(found), np.int64)
        siblings[found] = sizes[group_of]
        child_subjects = children.hashes.view(np.int64).copy()  # an orphan's subject is the hash of its foreign key
        child_subjects[found] = subjects[parent_index[found]]
        columns |= {SIBLINGS: pa.array(siblings, mask=~found), SUBJECT: pa.array(child_subjects)}
    return matches, columns
