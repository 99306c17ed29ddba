"""Releases how many rows subjects have, as averages over classes so that no size is one subject's own."""

import numpy as np

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.subject_counts import count_witnesses

CLASS_RATIO = 1.04  # of the largest group in a class to the smallest
HEAVY_SHARE = 0.001  # a value with this share of rows is counted well by the frequent values


def fan_out_classes(summary: ColumnSummary, policy: Policy) -> tuple[Floats, Floats]:
    """The number of groups and of rows in each class, from the largest groups down. A group's rows share a value."""
    sizes, groups = _group_sizes(summary)
    classes: list[list[float]] = []
    largest = np.inf
    for size, count in zip(sizes[::-1], groups[::-1], strict=True):
        if not classes or (classes[-1][0] >= policy.min_count and size * CLASS_RATIO < largest):
            classes.append([0, 0])
            largest = size
        classes[-1][0] += count
        classes[-1][1] += count * size
    if len(classes) > 1 and classes[-1][0] < policy.min_count:
        classes[-2:] = [np.sum(classes[-2:], axis=0).tolist()]
    groups, rows = np.array(classes).T
    return groups, rows


def _group_sizes(summary: ColumnSummary) -> tuple[Ints, Floats]:
    """The sizes, ascending, and about how many groups have each."""
    if summary.frequent.exact:
        sizes, weights = summary.frequent.counts, np.ones(summary.distinct)
    else:
        least = HEAVY_SHARE * summary.present
        heavy, light = summary.frequent.counts, summary.examples.counts
        heavy, light = heavy[heavy >= least], light[light < least]
        stands_for = (summary.present - heavy.sum()) / light.sum()
        sizes, weights = np.r_[heavy, light], np.r_[np.ones(len(heavy)), np.full(len(light), stands_for)]
    distinct, where = np.unique(sizes, return_inverse=True)
    return distinct, np.bincount(where, weights).astype(float)


def child_count_classes(sizes: Ints, parents: Ints, witnesses: Ints) -> list[Ints]:
    """The number of children and of parents in each class, ascending.

    `sizes` are the different numbers of children, ascending, each with its number of `parents` and its `witnesses`.
    """
    rows, present = np.c_[sizes * parents, parents], sizes > 0
    totals, witnesses, first = rows[present][::-1], witnesses[present][::-1], 0
    classes: list[Ints] = []
    for stop in range(1, len(totals) + 1):
        if count_witnesses(witnesses[first:stop]) >= witnesses.shape[2]:
            classes.append(totals[first:stop].sum(0))
            first = stop
    if not classes:
        return [rows.sum(0)]
    classes[-1] += totals[first:].sum(0)
    return [*rows[~present], *classes[::-1]]
