"""The contract of every kind of rule.

A rule is proposed on a probe of the table, or declared. One pass over the whole table gathers its evidence, and it is
then settled or dropped. It may add *helpers*, columns that the engine draws in place of what it cannot draw well: a
combination, a weekday, a gap. Rules are applied to drawn rows in their order, and a row that one still rejects is drawn
again.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.columns import AnyColumn
from synthouse.synth.columns.base import Column
from synthouse.synth.columns.decide import decide_measure
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.settings import TableSettings
from synthouse.synth.storage.documents import Record
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.subject_counts import RowSubjects

Columns = dict[str, pa.Array]
Plans = Mapping[str, AnyColumn]


@dataclass(frozen=True)
class DraftRows:
    """Drawn rows, on which the rules work in turn."""

    columns: Columns
    plans: Plans
    rng: np.random.Generator


@dataclass(frozen=True)
class Evidence:
    rows: int
    breaches: Ints
    tallies: dict[str, Any]  # of each helper, without the holdout

    def merge(self, other: "Evidence") -> "Evidence":
        tallies = {name: tally.merge(other.tallies[name]) for name, tally in self.tallies.items()}
        return Evidence(self.rows + other.rows, self.breaches + other.breaches, tallies)


class Rule(Record):
    is_certain: ClassVar[bool] = False  # once applied it holds, whatever later rules do

    declared: bool = False
    broken: float = 0  # the share of the source's rows that break it

    @property
    @abstractmethod
    def name(self) -> str:
        """As the summary shows it and `rules.ignore` names it. It holds no value of the source."""

    @property
    @abstractmethod
    def reads(self) -> list[str]: ...

    @property
    def makes(self) -> list[str]:
        """The columns that the engine need not draw."""
        return []

    @property
    def masks(self) -> list[str]:
        """The columns that the engine draws without nulls, for this rule to place them."""
        return []

    @property
    def answers_for(self) -> list[str]:
        """The columns that it may give a value which their own plan lacks."""
        return self.makes

    @property
    def helpers(self) -> Sequence[Column]:
        return []

    @property
    def tolerance(self) -> float:
        """The share of the source's rows that may break it, if it was found and not declared."""
        return 0

    def observe(self, columns: Columns, plans: Plans) -> Columns:
        """The helpers' values in real rows."""
        return {}

    def holds(self, columns: Columns) -> Flags:
        return np.ones(len(columns[self.reads[0]]), bool)

    def apply(self, draft: DraftRows) -> None:
        """A rule that changes nothing is enforced by drawing again."""

    def accepts(self, columns: Columns) -> Flags | None:
        """Which drawn rows may stay; None for all."""
        return None if self.is_certain else self.holds(columns)

    def broken_in(self, columns: Columns) -> Flags:
        """Which synthetic rows the audit objects to."""
        return ~self.holds(columns)

    def breaches(self, columns: Columns) -> Ints:
        """How many real rows break it, then anything else that `settle` needs counted."""
        return np.array([np.count_nonzero(~self.holds(columns))])

    def tally(self, array: pa.Array, owners: RowSubjects | None) -> Any:
        """A summary of one helper's values that can merge."""
        return ColumnSummary.of(array, owners=owners)

    def settle(self, evidence: Evidence, plans: Plans, settings: TableSettings, policy: Policy) -> Self | None:
        broken = float(evidence.breaches[0] / evidence.rows)
        return self.replace(broken=broken) if self.declared or broken <= self.tolerance else None

    def describe(self) -> str:
        origin = "declared" if self.declared else "found"
        return f"{origin}; {percent(self.broken)} of the source's rows break it" if self.broken else origin


class Pattern(Rule):
    """No row can break it. It moves values to where the source's lie, by helpers that are plain numbers."""

    is_certain = True

    fitted: list[AnyColumn] = []  # noqa: RUF012

    @property
    def helpers(self) -> Sequence[Column]:
        return self.fitted

    def settle(self, evidence: Evidence, plans: Plans, settings: TableSettings, policy: Policy) -> Self | None:
        fitted = [
            decide_measure(
                ColumnRelease.of(pa.field(name, each.frequent.values.type), each.without_nulls(), policy), settings
            )
            for name, each in evidence.tallies.items()
        ]
        return self.replace(fitted=fitted) if all(fitted) else None


def percent(share: float) -> str:
    return f"{share:.2%}" if share >= 0.0001 else "under 0.01%"


def listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 8 else f"{', '.join(names[:3])}, ... {names[-1]}"


def replaced(array: pa.Array, rows: Flags, new: pa.Array) -> pa.Array:
    """`array` with the values of `new`, in their order, in these rows."""
    places = np.arange(len(array))
    places[rows] = len(array) + np.arange(len(new))
    return pa.concat_arrays([array, new]).take(places)
