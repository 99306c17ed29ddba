"""Applies the rules to drawn rows, and draws again the rows that a rule rejects."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.errors import InputError
from synthouse.synth.rules.base import Columns, DraftRows, Rule

MAX_ROUNDS = 100
MIN_CANDIDATES = 2048  # candidates in one round, because some rules choose among the values of the other candidates
MAX_CANDIDATES = 100_000  # candidates in one round, unless more rows than this are requested


def draw_valid(rules: Sequence[Rule], rows: int, draw: Callable[[Ints, int], DraftRows]) -> Columns:
    """Return `rows` rows that every rule accepts. Raise `InputError` if the rules reject too many candidates.

    `draw(indices, round_number)` makes one candidate for each of these row indices, which may repeat. Each row takes
    its first valid candidate. A candidate is made for a particular row, so the row keeps its stratum and its keys.
    """
    pending = np.arange(rows)
    copies = math.ceil(MIN_CANDIDATES / rows) if rules else 1  # the number of candidates for each pending row
    filled: list[Ints] = []
    parts: list[Columns] = []
    max_candidates = max(rows, MAX_CANDIDATES)
    for round_number in range(MAX_ROUNDS):
        tried = np.tile(pending, copies)
        draft = draw(tried, round_number)
        for rule in rules:
            rule.apply(draft)
        verdicts = [(rule, accepted) for rule in rules if (accepted := rule.accepts(draft.columns)) is not None]
        valid = np.flatnonzero(np.logical_and.reduce([np.ones(len(tried), bool), *(each for _, each in verdicts)]))
        if round_number == 0 and len(valid) == len(tried) == rows:
            return draft.columns
        done, first = np.unique(tried[valid], return_index=True)
        filled.append(done)
        parts.append({name: array.take(valid[first]) for name, array in draft.columns.items()})
        pending = np.setdiff1d(pending, done, assume_unique=True)
        if not len(pending):
            order = np.argsort(np.concatenate(filled))
            return {name: pa.concat_arrays([part[name] for part in parts]).take(order) for name in parts[0]}
        if not len(valid) and 2 * len(tried) > max_candidates:
            break
        needed = 2 * len(tried) / max(len(valid), 1)  # for two valid candidates a row, at this round's rate
        copies = min(math.ceil(max(needed, MIN_CANDIDATES / len(pending))), max_candidates // len(pending))
    raise _rejection_error(verdicts, len(pending), rows)


def _rejection_error(verdicts: list[tuple[Rule, Flags]], left: int, rows: int) -> InputError:
    """Return the error that names the rule that accepted the fewest candidates in the last round."""
    rule, accepted = min(verdicts, key=lambda verdict: verdict[1].mean())
    advice = "Loosen it, or set a column with derive" if rule.declared else "Switch it off with rules.ignore"
    return InputError(
        f"The rule {rule.name!r} accepted {accepted.mean():.2%} of the last {len(accepted):,} rows that were drawn, "
        f"so {left:,} of {rows:,} rows could not be made. {advice}."
    )
