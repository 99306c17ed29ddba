"""Measures whether a child table joins with its parents, and has the source's fan-out and agreements."""

import math

import numpy as np

from synthouse.synth.audit.metrics.noise import worst
from synthouse.synth.audit.metrics.results import Figure
from synthouse.synth.relational.agreements import AgreementCounts
from synthouse.synth.relational.child_counts import MAX_CHILDREN, ChildCounts, JoinStats
from synthouse.synth.relational.link import Link

MEAN_TOLERANCE = 0.05  # the relative difference up to which two mean numbers of children count as equal


def relation_figures(
    links: list[Link], matches: list[JoinStats], in_loops: list[int], rows: int, follows_parent: bool
) -> list[Figure]:
    """Return the `references` figure, and the worst `fan_out` figure, from the join of the batch with each parent.

    `in_loops` has for each link the rows from which a self-reference leads to no root.

    `follows_parent` says that the batch's size followed from its main parent's. Otherwise, and for other parents, the
    fan-out is compared only if its mean is near the source's: a table whose size was set separately cannot have the
    source's fan-out.
    """
    pairs = list(zip(links, matches, strict=True))
    counts = [found.orphans + looping for found, looping in zip(matches, in_loops, strict=True)]
    broken = {link.reference.name: count for link, count in zip(links, counts, strict=True) if count}
    share = max(broken.values(), default=0) / rows
    fan_outs = [
        _fan_out(link.counts, found, link.reference.table)
        for link, found in pairs
        if link.counts and found.parents and found.children
        if (follows_parent and link.reference.role == "main")
        or math.isclose(found.children / found.parents, link.counts.mean, rel_tol=MEAN_TOLERANCE)
    ]
    return [
        Figure(name="references", about=", ".join(broken), value=share, excess=share),
        *([worst(fan_outs)] if fan_outs else []),
    ]


def agreement_figures(links: list[Link], counted: list[list[AgreementCounts]]) -> list[Figure]:
    """Return the figure of the agreement whose share of the rows is farthest from the source's, if there is any."""
    figures = [
        Figure(
            name="agreement",
            about=f"{', '.join(agreement.own)} with {link.reference.table}",
            value=counts.share,
            real=agreement.share,
            excess=abs(counts.share - agreement.share),
            error=math.sqrt(agreement.share * (1 - agreement.share) / counts.rows),
        )
        for link, own in zip(links, counted, strict=True)
        for agreement, counts in zip(link.agreements, own, strict=True)
        if counts.rows
    ]
    return [worst(figures)] if figures else []


def _fan_out(counts: ChildCounts, found: JoinStats, parent: str) -> Figure:
    """Return the Kolmogorov-Smirnov distance between the batch's and the source's numbers of children per parent."""
    sizes, where = np.unique(found.histogram.combinations % MAX_CHILDREN, return_inverse=True)
    weights = np.bincount(where, found.histogram.counts)
    after = weights.cumsum() / weights.sum()
    gaps = np.r_[after, after - weights / weights.sum()] - counts.share_up_to(np.r_[sizes, sizes - 1])
    distance, error = np.abs(gaps).max(), np.sqrt(1 / weights.sum() + 1 / sum(counts.weights)) / 2
    return Figure(name="fan_out", about=f"rows for each row of {parent}", value=distance, excess=distance, error=error)
