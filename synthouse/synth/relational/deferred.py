"""Fills in a foreign key that closes a cycle, once the table that it refers to has its rows.

Such a key often names one of the row's own children: a store's manager works at that store. The link then has a match,
and both tables are joined on its columns. Otherwise a row takes any parent of its hash bucket.
"""

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Ints
from synthouse.synth.relational.keys import HASH, has_key, key_hashes
from synthouse.synth.relational.link import Link
from synthouse.synth.relational.spreading import NO_PARENT, is_first, spread
from synthouse.synth.rules.base import Columns
from synthouse.synth.seeds import derive


def deferred_keys(link: Link, rows: pa.RecordBatch, parents: pa.RecordBatch, seed: int) -> Columns:
    """Return the columns of the foreign key for the rows of one bucket, in the types of the parent's key."""
    assert link.counts is not None
    reference, rng = link.reference, np.random.default_rng(derive(seed, int(rows[HASH].to_numpy().sum())))
    slots = link.counts.draw(np.zeros(len(parents), np.int64), key_hashes(parents, reference.key), seed)
    slots = np.ones_like(slots) if reference.is_unique else slots
    chosen, is_open = np.full(len(rows), NO_PARENT), np.ones(len(rows), bool)

    def choose(candidates: np.ndarray, groups: Ints, parent_groups: Ints) -> None:
        free = np.setdiff1d(np.arange(len(parents)), chosen if reference.is_unique else [])
        picks = np.r_[free, NO_PARENT][spread(groups[candidates], parent_groups[free], slots[free], rng)]
        chosen[candidates] = np.where(is_first(picks), picks, NO_PARENT) if reference.is_unique else picks

    for match in reversed(link.matches):  # the narrowest first
        wanted = (chosen == NO_PARENT) & has_key(rows, match.own) & (rng.random(len(rows)) < match.share)
        choose(wanted, key_hashes(rows, match.own), key_hashes(parents, match.theirs))
        is_open &= not (match.is_certain and (reference.may_be_null or reference.shared))
    if reference.may_be_null:
        # Rows that found no parent count towards the source's share of nulls.
        is_lost = (chosen == NO_PARENT) & ~is_open
        order = np.argsort(rng.random(len(rows)) - is_lost)
        is_null = np.isin(np.arange(len(rows)), order[: round(link.null_share * len(rows))])
        chosen[is_null], is_open[is_null] = NO_PARENT, False
    choose(is_open & (chosen == NO_PARENT), np.zeros(len(rows), np.uint64), np.zeros(len(parents), np.uint64))
    keys = parents.take(pa.array(chosen, mask=chosen == NO_PARENT))
    return {own: keys[theirs] for own, theirs in reference.sets.items()}
