"""Adapts a related table's profile to its links and its keys, once its columns and rules are known."""

from collections.abc import Sequence

from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.link import Link
from synthouse.synth.relational.links import with_date_ranges
from synthouse.synth.relational.reference import Reference
from synthouse.synth.relational.unique_keys import columns_to_make_fresh
from synthouse.synth.rules.combinations import Combinations

MIN_LOOKUP_COVER = 0.5  # a lookup table's key is a category only if this share of the rows has one that may be stored


def with_links_and_keys(profile: Profile, links: Sequence[Link], keys: list[list[str]]) -> Profile:
    """Add the links to a profile, and make an identifier unique wherever one of the `keys` depends on that."""
    fresh = columns_to_make_fresh(keys, profile.encoders, links)
    columns = [
        each.replace(encoder=each.encoder.replace(kind="key", repeats=False, entities=None))
        if each.encoder.name in fresh
        else each
        for each in profile.columns
    ]
    if profile.timeline is None and not profile.is_made_up:
        links = [with_date_ranges(link, profile.rules, profile.encoders) for link in links]
    return profile.replace(columns=columns, links=list(links))


def has_common_keys(profile: Profile, reference: Reference) -> bool:
    """Return whether most rows have a key of this lookup table that is common enough to be kept as a category."""
    covers = [
        each.cover for each in profile.columns if each.encoder.name in reference.columns and each.rows > each.nulls
    ]
    whole_keys = (rule for rule in profile.rules if isinstance(rule, Combinations) and rule.declared)
    covers += [1 - rule.broken for rule in whole_keys if set(reference.columns) <= set(rule.columns)]
    return min(covers, default=1) >= MIN_LOOKUP_COVER
