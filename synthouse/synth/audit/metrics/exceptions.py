"""Compares how often the twin and the source break the rules that have exceptions."""

import pyarrow as pa

from synthouse.synth.audit.metrics.noise import rate_against, rows_per_subject, worst
from synthouse.synth.audit.metrics.results import Figure
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.rules.exceptions import Breakable

# A rate may be off by this share of itself, or of the rows that obey the rule if they are fewer, up to a most.
RELATIVE_TOLERANCE, MAX_TOLERANCE = 0.5, 0.05


def exception_rates(profile: Profile, real: pa.Table, synthetic: pa.Table) -> list[Figure]:
    """Return the figure of the rule whose rate of exceptions is least like the source's, if any rule has some."""
    figures, design_effect = [], rows_per_subject(profile.policy.main_subject_hashes(real))
    for rule in profile.rules:
        if isinstance(rule, Breakable) and rule.has_exceptions and profile.conversions.parts.isdisjoint(rule.reads):
            hits, real_hits = (
                int(rule.exceptions_in({name: rows[name].combine_chunks() for name in rule.reads}).sum())
                for rows in (synthetic, real)
            )
            figure = rate_against("exceptions", rule.name, hits, len(synthetic), real_hits, len(real), design_effect)
            rarer = min(real_hits, len(real) - real_hits) / len(real)
            tolerance = min(RELATIVE_TOLERANCE * rarer, MAX_TOLERANCE)
            figures.append(figure.replace(excess=abs(figure.excess) - tolerance))
    return [worst(figures)] if figures else []
