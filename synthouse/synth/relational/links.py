"""Reconciles the links of one table, each of which was fitted without regard to the others."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from synthouse.synth.arrow import values
from synthouse.synth.columns import AnyColumn, Numeric
from synthouse.synth.relational.link import Link
from synthouse.synth.rules.base import Rule
from synthouse.synth.rules.orderings import Ordering


def with_one_source_each(links: Sequence[Link]) -> list[Link]:
    """Let each column that repeats the columns of several parents follow only the one that it agrees with most."""
    repeats = sorted((each for link in links for each in link.repeats), key=lambda each: -each.share)
    best = {each.own[0]: each for each in reversed(repeats)}
    return [link.replace(repeats=[each for each in link.repeats if best[each.own[0]] is each]) for link in links]


def with_carried_keys(links: Sequence[Link]) -> list[Link]:
    """Give each link the ancestors' keys that its own `owners` and the other links' matches name."""
    needed = [name for link in links for match in link.matches for name in match.own]
    needed += [name for link in links for key in link.owners.values() for name in key]
    return [link.replace(keys=link.reference.fields_named(link.reference.in_parent(needed))) for link in links]


def with_date_ranges(link: Link, rules: Sequence[Rule], encoders: Mapping[str, AnyColumn]) -> Link:
    """Note for a main parent which of its dates would push a child's date out of the source's range.

    A customer who signed up after the last real order then gets no order. Nothing is noted if every real parent has a
    child, because the twin should then have no parent without one either.
    """
    if link.reference.role != "main" or link.counts is None or min(link.counts.means) >= 1:
        return link
    ranges: dict[str, tuple[float, float]] = {}
    for field in (field for field in link.attributes if values.is_date(field.type)):
        joined, low, high = link.reference.in_child(field.name), -math.inf, math.inf
        for rule in (rule for rule in rules if isinstance(rule, Ordering) and joined in rule.reads):
            if rule.moves and isinstance(encoder := encoders[rule.moves], Numeric):
                edges = np.array([encoder.lows[0], encoder.highs[-1]]) + encoder.origin
                first, last = values.numbers_to_comparable(edges, encoder.field.type).tolist()
                margin = 1e-3 * rule.strict
                low, high = (low, min(high, last - margin)) if rule.low == joined else (max(low, first + margin), high)
                ranges[field.name] = low, high
    return link.replace(date_ranges=ranges)
