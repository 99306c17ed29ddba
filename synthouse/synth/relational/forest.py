"""Gives the rows of a table that refers to itself their parents, so that they form a forest like the source's.

A row's *depth* is the number of rows above it, and a *level* is all rows of one depth. The engine draws a depth for
each row, which ties it to the row's other columns. The rows are then cut into levels of the source's sizes, in the
order of those depths, and each level is spread over the one above it. A row never refers to its own level or a deeper
one, so there is no loop. The rows of one record batch refer only to each other.
"""

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import combine_hashes
from synthouse.synth.relational.child_counts import ranks_within
from synthouse.synth.relational.keys import as_reference, has_key, key_hashes
from synthouse.synth.relational.link import Link
from synthouse.synth.relational.spreading import NO_PARENT, is_first, spread
from synthouse.synth.rules.base import Columns, Encoders

MAX_DEPTH = 1024  # a row that lies deeper, or in a loop, counts as a root or as lying right under one


def forest_keys(
    link: Link, columns: Columns, unique: list[list[str]], encoders: Encoders, rng: np.random.Generator
) -> Columns:
    """Return the columns of the self-reference for these rows. `unique` are the table's keys that contain them."""
    assert link.counts is not None
    reference, rows = link.reference, len(columns[link.cell_column])
    # Rows that must agree with their parent, such as the comments on one post, form trees of their own.
    together = [name for match in link.matches if match.share == 1 or match.is_certain for name in match.own]
    groups = key_hashes(columns, together) if together else np.zeros(rows, np.uint64)
    drawn = np.nan_to_num(values.to_comparable(columns[link.cell_column]))
    depths = _without_gaps(_at_source_shares(drawn, np.bincount(link.counts.cells, link.counts.weights), rng), groups)

    cells = np.minimum(depths, max(link.counts.cells))
    slots = link.counts.draw(cells, key_hashes(columns, reference.key), int(rng.integers(2**62)))
    able = np.flatnonzero(has_key(columns, reference.key))
    wanted, offered = (combine_hashes([groups, each.astype(np.uint64)]) for each in (depths - 1, depths))
    picks = spread(wanted, offered[able], np.ones_like(able) if reference.is_unique else slots[able], rng)
    parents = np.r_[able, NO_PARENT][picks]

    def keys_with_roots(is_root: Flags) -> Columns:
        has_null_roots = reference.may_be_null and not link.roots_refer_to_themselves
        positions = pa.array(np.where(is_root, np.arange(rows), parents), mask=is_root & has_null_roots)
        fields = {own: encoders[own].field for own in reference.sets}
        return {own: as_reference(columns[key].take(positions), fields[own]) for own, key in reference.sets.items()}

    is_root = parents == NO_PARENT
    for key in unique:  # a row that would repeat another's key becomes a root
        filled = columns | keys_with_roots(is_root)
        is_root |= has_key(filled, key) & ~_is_first_in_order(key_hashes(filled, key), depths)
    return keys_with_roots(is_root)


def _at_source_shares(drawn: Floats, level_sizes: np.ndarray, rng: np.random.Generator) -> Ints:
    """Return depths that are in the order of the drawn ones, and have the source's share of rows in each level."""
    ranks = ranks_within(np.zeros(len(drawn), np.int64), drawn + rng.random(len(drawn)) / 2)
    ends = level_sizes.cumsum() / level_sizes.sum() * len(drawn)
    # A level with less than one row still gets one, or a large tree would lose its top.
    ends = np.maximum(ends, np.minimum(level_sizes.cumsum(), np.arange(1, len(ends) + 1)))
    return np.searchsorted(ends, ranks + 0.5).clip(max=len(ends) - 1)


def _without_gaps(depths: Ints, groups: Ints) -> Ints:
    """Number the levels that occur in each group from 0, so that every level has one above it."""
    group_of = np.unique(groups, return_inverse=True)[1]
    levels, level_of = np.unique(group_of * (MAX_DEPTH + 1) + depths, return_inverse=True)
    owners = levels // (MAX_DEPTH + 1)
    return (np.arange(len(levels)) - np.searchsorted(owners, owners))[level_of]


def _is_first_in_order(hashes: Ints, depths: Ints) -> Flags:
    """Return which hashes repeat none of a row that is higher up, or earlier in the same level."""
    order, first = np.argsort(depths, kind="stable"), np.empty(len(hashes), bool)
    first[order] = is_first(hashes[order])
    return first
