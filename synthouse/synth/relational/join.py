"""Joins one bucket of a parent's keys with the children that refer to it."""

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
    hashes: Ints  # of their foreign keys
    days: Ints


def join(
    link: Link, parents: pa.RecordBatch, children: Children, dates: int, policy: Policy
) -> tuple[JoinStats, Columns]:
    """What was found, and the columns for each child. Under the foreign key's name stands whether it is an orphan."""
    reference, keys = link.reference, values.to_plain(parents[link.reference.key])
    hashes, first = np.unique(present_hashes(keys)[1], return_index=True)
    parents, owners = parents.take(first), pd.Index(hashes).get_indexer(children.hashes)
    found, cells, subjects = owners >= 0, link.cells.find(parents), parents[SUBJECT].to_numpy()

    days = (
        children.days[found] - children.days.min(initial=0) if reference.is_daily else np.zeros(found.sum(), np.int64)
    )
    span = days.max(initial=0) + 1
    groups, group_of, sizes = np.unique(owners[found] * span + days, return_inverse=True, return_counts=True)
    active = np.bincount(groups // span)
    matches = JoinStats(
        census=JoinStats.count(cells, groups // span, sizes, dates, policy.owners_by_hash(subjects)),
        parents=len(parents),
        repeated_keys=len(keys) - pc.count_distinct(keys).as_py(),
        children=int(found.sum()),
        orphans=int((~found).sum()),
        returns=int(active @ (active - 1)),
        keys_digest=int(hashes.sum()),
    )

    chosen = pa.array(owners, mask=~found)
    if reference.role == "other" and not reference.may_be_null:
        chosen = values.without_nulls(chosen, np.random.default_rng(0))
    columns = inherited_from(link, parents.take(chosen)) | {reference.column: pa.array(~found)}
    if reference.role == "other":
        columns[link.cell_column] = pa.array(cells).take(chosen).cast(pa.string())
    if reference.role == "main":
        siblings, own_subjects = np.zeros(len(found), np.int64), children.hashes.view(np.int64).copy()
        siblings[found], own_subjects[found] = sizes[group_of], subjects[owners[found]]  # an orphan is its key's
        columns |= {SIBLINGS: pa.array(siblings, mask=~found), SUBJECT: pa.array(own_subjects)}
    return matches, columns
