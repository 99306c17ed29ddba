"""The base of found rules that some of the source's rows break, and that the twin must break as often.

Those rows may be the ones that matter most, such as frauds. So a helper column says for each row whether it is an
*exception*, and the engine learns what else goes with that. Exceptions that too few subjects have are not kept.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.columns import Categorical
from synthouse.synth.columns.base import Column
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.rules.base import Columns, Evidence, Rule, percent, row_count

# A row's *deviation* is 0 if it obeys the rule, and this number if it is an exception. A formula also has a few small
# deviations, which count the steps by which the source rounds differently.
EXCEPTION = 99


class Breakable(Rule):
    deviations: Categorical | None = None  # the encoder of the helper column; None if every row gets deviation 0

    @property
    def helpers(self) -> Sequence[Column]:
        return [self.deviations] if self.deviations else []

    @property
    def has_exceptions(self) -> bool:
        return self.deviations is not None and str(EXCEPTION) in self.deviations.categories

    def exceptions_in(self, columns: Columns) -> Flags:
        """Return which real or synthetic rows are exceptions. The audit compares their rates."""
        return ~self.holds(columns)

    def accepts(self, columns: Columns) -> Flags | None:
        return self.holds(columns) | (self.drawn_deviations(columns) == EXCEPTION)

    def broken_in(self, columns: Columns) -> Flags:
        broken = super().broken_in(columns)
        return broken & ~self.exceptions_in(columns) if self.has_exceptions else broken

    def describe(self) -> str:
        if not self.has_exceptions:
            return super().describe()
        return f"found; {percent(self.broken)} of the source's rows break it, and so do the twin's"

    @property
    def deviations_name(self) -> str:
        return f"[exceptions to {self.name}]"

    def drawn_deviations(self, columns: Columns) -> Ints:
        return columns[self.deviations_name].to_numpy() if self.deviations else np.zeros(row_count(columns), np.int64)

    def fit_deviations(self, evidence: Evidence, policy: Policy) -> Categorical | None:
        """Return the encoder of the deviations that enough subjects have, or None unless 0 is among them."""
        summary = evidence.summaries[self.deviations_name].without_nulls()
        column = ColumnRelease.of(pa.field(self.deviations_name, pa.int64()), summary, policy)
        return Categorical.fit(column) if 0 in column.common[0].to_pylist() else None
