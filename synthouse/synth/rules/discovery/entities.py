"""Searches the discovery sample for made-up columns that repeat together. `columns.made_up` explains entities."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from synthouse.synth.arrow import values
from synthouse.synth.columns import Key, MadeUp
from synthouse.synth.columns.made_up import Entities, FanOut
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.rules.base import Columns
from synthouse.synth.rules.combinations import MIN_STRENGTH, measure_dependency
from synthouse.synth.rules.discovery.dependencies import MIN_EVIDENCE_ROWS
from synthouse.synth.summaries.discovery_sample import factorize

ONE_TO_ONE = 0.95  # a dependent with at least this share of its key's distinct values has one value for each


def find_entities(
    sample: Columns, profiles: Mapping[str, ColumnProfile], fan_outs: Mapping[str, FanOut]
) -> dict[str, Entities]:
    """Return the `Entities` of each made-up column whose values repeat.

    A column that another one determines repeats with it, as a customer's name does with the customer's id. An
    identifier with clearly fewer values adds a level of its own, as a customer's id does above an invoice's number.
    """
    made_up = [name for name, column in profiles.items() if isinstance(column.encoder, MadeUp)]
    made_up.sort(key=lambda name: (not isinstance(profiles[name].encoder, Key), -profiles[name].distinct))
    entities: dict[str, Entities] = {}
    for name in made_up:
        keys = (other for other in reversed(entities) if other in fan_outs and _determines(sample[other], sample[name]))
        key = next(keys, None)
        own = [fan_outs[name]] if name in fan_outs else []
        if key is not None:
            levels = entities[key].levels
            if (
                isinstance(profiles[name].encoder, Key)
                and profiles[name].distinct < ONE_TO_ONE * profiles[key].distinct
            ):
                levels = levels + own
            entities[name] = Entities(root_column=entities[key].root_column, levels=levels)
        elif own:
            entities[name] = Entities(root_column=name, levels=own)
    return entities


def _determines(key: pa.Array, dependent: pa.Array) -> bool:
    """Return whether `key` repeats often enough to tell, and then determines `dependent`. Nulls are left out."""
    both = ~values.nulls(key) & ~values.nulls(dependent)
    keys, dependents = factorize(key)[both], factorize(dependent)[both]
    repeats = len(keys) - len(np.unique(keys))
    return (
        repeats >= MIN_EVIDENCE_ROWS
        and measure_dependency(keys, dependents, np.ones(len(keys), int))[0] >= MIN_STRENGTH
    )
