"""Looks in the probe for made-up columns that repeat together."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from synthouse.synth.arrow import values
from synthouse.synth.columns import Key, MadeUp
from synthouse.synth.columns.made_up import Entities, FanOut
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.rules.base import Columns
from synthouse.synth.rules.combinations import DEPENDENCY, strength
from synthouse.synth.rules.discovery.dependencies import SURPRISE
from synthouse.synth.summaries.discovery_sample import numbered

ONE_TO_ONE = 0.95  # of an owner's different values


def find_entities(
    probe: Columns, profiles: Mapping[str, ColumnProfile], fan_outs: Mapping[str, FanOut]
) -> dict[str, Entities]:
    """A made-up column that another one determines repeats with it: an invoice's customer, a customer's name."""
    made_up = [name for name, column in profiles.items() if isinstance(column.plan, MadeUp)]
    made_up.sort(key=lambda name: (not isinstance(profiles[name].plan, Key), -profiles[name].distinct))
    entities: dict[str, Entities] = {}
    for name in made_up:
        owners = (other for other in reversed(entities) if other in fan_outs and _determines(probe[other], probe[name]))
        owner, own = next(owners, None), [fan_outs[name]] if name in fan_outs else []
        if owner is not None:
            is_coarser = (
                isinstance(profiles[name].plan, Key) and profiles[name].distinct < ONE_TO_ONE * profiles[owner].distinct
            )
            entities[name] = Entities(line=entities[owner].line, levels=entities[owner].levels + own * is_coarser)
        elif own:
            entities[name] = Entities(line=name, levels=own)
    return entities


def _determines(key: pa.Array, dependent: pa.Array) -> bool:
    both = ~values.nulls(key) & ~values.nulls(dependent)
    keys, dependents = numbered(key)[both], numbered(dependent)[both]
    repeats = len(keys) - len(np.unique(keys))
    return repeats >= SURPRISE and strength(keys, dependents, np.ones(len(keys), int))[0] >= DEPENDENCY
