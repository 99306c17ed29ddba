"""Applies the rules to drawn rows, and draws again those that a rule rejects."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.errors import InputError
from synthouse.synth.rules.base import Columns, DraftRows, Rule

MOST_ROUNDS = 100
FEWEST_DRAWN = 2048  # some rules choose among the values of a batch
MOST_DRAWN = 100_000  # in one round, unless the batch is larger


def draw_valid(rules: Sequence[Rule], rows: int, draw: Callable[[Ints, int], DraftRows]) -> Columns:
    """`draw` makes candidates for some of the rows, in one round. A row keeps its stratum and its keys."""
    pending, copies = np.arange(rows), math.ceil(FEWEST_DRAWN / rows) if rules else 1
    filled: list[Ints] = []
    parts: list[Columns] = []
    most = max(rows, MOST_DRAWN)
    for turn in range(MOST_ROUNDS):
        tried = np.tile(pending, copies)
        draft = draw(tried, turn)
        for rule in rules:
            rule.apply(draft)
        verdicts = [(rule, accepted) for rule in rules if (accepted := rule.accepts(draft.columns)) is not None]
        valid = np.flatnonzero(np.logical_and.reduce([np.ones(len(tried), bool), *(each for _, each in verdicts)]))
        if not turn and len(valid) == len(tried) == rows:
            return draft.columns
        done, first = np.unique(tried[valid], return_index=True)
        filled.append(done)
        parts.append({name: array.take(valid[first]) for name, array in draft.columns.items()})
        pending = np.setdiff1d(pending, done, assume_unique=True)
        if not len(pending):
            order = np.argsort(np.concatenate(filled))
            return {name: pa.concat_arrays([part[name] for part in parts]).take(order) for name in parts[0]}
        if not len(valid) and 2 * len(tried) > most:
            break
        needed = 2 * len(tried) / max(len(valid), 1)
        copies = min(math.ceil(max(needed, FEWEST_DRAWN / len(pending))), most // len(pending))
    raise _refusal(verdicts, len(pending), rows)


def _refusal(verdicts: list[tuple[Rule, Flags]], left: int, rows: int) -> InputError:
    rule, accepted = min(verdicts, key=lambda verdict: verdict[1].mean())
    advice = "Loosen it, or set a column with derive" if rule.declared else "Switch it off with rules.ignore"
    return InputError(
        f"The rule {rule.name!r} accepted {accepted.mean():.2%} of the last {len(accepted):,} rows that were drawn, "
        f"so {left:,} of {rows:,} rows could not be made. {advice}."
    )
