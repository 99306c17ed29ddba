"""Measures whether a child table joins with its parents, and has the source's number of children per parent."""

import math

import numpy as np

from synthouse.synth.audit.metrics.noise import worst
from synthouse.synth.audit.metrics.results import Figure
from synthouse.synth.relational.child_counts import MAX_CHILDREN, ChildCounts, JoinStats
from synthouse.synth.relational.link import Link

MEAN_TOLERANCE = 0.05  # the relative difference up to which two mean numbers of children count as equal


def relation_figures(links: list[Link], matches: list[JoinStats], rows: int, follows_parent: bool) -> list[Figure]:
    """Return the `references` figure, and the worst `fan_out` figure, from the join of the batch with each parent.

    `follows_parent` says that the batch's size followed from its main parent's. Otherwise, and for other parents, the
    fan-out is compared only if its mean is near the source's: a table whose size was set separately cannot have the
    source's fan-out.
    """
    pairs = list(zip(links, matches, strict=True))
    broken = {link.reference.column: found.orphans for link, found in pairs if found.orphans}
    share = max(broken.values(), default=0) / rows
    fan_outs = [
        _fan_out(link.counts, found, link.reference.table)
        for link, found in pairs
        if link.counts and found.parents
        if (follows_parent and link.reference.role == "main")
        or math.isclose(found.children / found.parents, link.counts.mean, rel_tol=MEAN_TOLERANCE)
    ]
    return [
        Figure(name="references", about=", ".join(broken), value=share, excess=share),
        *([worst(fan_outs)] if fan_outs else []),
    ]


def _fan_out(counts: ChildCounts, found: JoinStats, parent: str) -> Figure:
    """Return the Kolmogorov-Smirnov distance between the batch's and the source's numbers of children per parent."""
    sizes, where = np.unique(found.histogram.combinations % MAX_CHILDREN, return_inverse=True)
    weights = np.bincount(where, found.histogram.counts)
    after = weights.cumsum() / weights.sum()
    gaps = np.r_[after, after - weights / weights.sum()] - counts.share_up_to(np.r_[sizes, sizes - 1])
    distance, error = np.abs(gaps).max(), np.sqrt(1 / weights.sum() + 1 / sum(counts.weights)) / 2
    return Figure(name="fan_out", about=f"rows for each row of {parent}", value=distance, excess=distance, error=error)
