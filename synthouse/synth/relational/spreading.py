"""Spreads children over the parents of their own group, in proportion to each parent's capacity."""

import numpy as np

from synthouse.synth.arrays import Ints
from synthouse.synth.relational.child_counts import ranks_within

NO_PARENT = -1


def spread(child_groups: Ints, parent_groups: Ints, slots: Ints, rng: np.random.Generator) -> Ints:
    """Return for each child the position of a parent in its group, or NO_PARENT if the group has none.

    A group's children are spaced evenly over its parents' `slots`, so no slot is taken twice while another is free. If
    a group's parents have no slot at all, each gets one.
    """
    chosen = np.full(len(child_groups), NO_PARENT)
    order = np.lexsort((rng.random(len(parent_groups)), parent_groups))
    groups, group_of = np.unique(parent_groups[order], return_inverse=True)
    if not len(groups):
        return chosen
    slots = np.where(np.bincount(group_of, slots[order])[group_of] > 0, slots[order], 1)
    sizes = np.bincount(group_of, slots).astype(np.int64)
    wanted = np.searchsorted(groups, child_groups).clip(max=len(groups) - 1)
    found = groups[wanted] == child_groups
    wanted = wanted[found]
    ranks = ranks_within(wanted, rng.random(len(wanted))) + rng.random(len(groups))[wanted]
    positions = (ranks / np.bincount(wanted)[wanted] * sizes[wanted]).astype(np.int64)
    chosen[found] = order[np.searchsorted(slots.cumsum(), (sizes.cumsum() - sizes)[wanted] + positions, "right")]
    return chosen


def is_first(hashes: Ints) -> np.ndarray:
    """Return which of these hashes repeat no earlier one."""
    first = np.zeros(len(hashes), bool)
    first[np.unique(hashes, return_index=True)[1]] = True
    return first
