"""Gives the rows of one record batch what they take from their parents, before and after the engine draws them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synthouse.synth.arrow import values
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.assignment import LookupMatch, ParentAssignment, RepeatedValues
from synthouse.synth.relational.forest import forest_keys
from synthouse.synth.relational.keys import as_reference
from synthouse.synth.relational.parents import GRANDPARENT, REPEATED, Parents
from synthouse.synth.rules.base import Columns, Rule, row_count
from synthouse.synth.rules.combinations import Combinations
from synthouse.synth.window.date_column import shifted


@dataclass(frozen=True)
class LinkedRows:
    """The rows of a batch from `start` up to `stop`. A table without parents has None for them."""

    profile: Profile
    parents: Parents | None
    start: int
    stop: int
    days: int  # from the reference date to the batch's date

    def context(self) -> Columns:
        """Return the columns that the rows get from their main parents, if they have any."""
        return self._as_modelled(self.parents.context(self.start, self.stop)) if self.parents else {}

    def rules(self) -> list[Rule]:
        """Return the profile's rules, with the steps that assign the other parents.

        Those go after the combinations, which may set the cell that a parent is chosen from.
        """
        steps: list[Rule] = []
        for link in self.profile.links:
            if self.parents and link.reference.role == "other":
                rows = {"start": self.start, "stop": self.stop}
                steps.append(ParentAssignment(link=link, parents=self.parents, as_modelled=self._as_modelled, **rows))
            elif link.reference.role == "lookup" and link.matches:
                steps.append(LookupMatch(link=link))
            steps += [RepeatedValues(link=link)] if link.repeats else []
        combinations = sum(isinstance(rule, Combinations) for rule in self.profile.rules)
        return [*self.profile.rules[:combinations], *steps, *self.profile.rules[combinations:]]

    def with_late_keys(self, columns: Columns, unique: list[list[str]], seed: int) -> Columns:
        """Add the self-references to valid rows, and placeholders for the deferred foreign keys."""
        rng, encoders, rows = np.random.default_rng(seed), self.profile.encoders, row_count(columns)
        for link in (link for link in self.profile.links if not link.reference.is_to_earlier_table):
            columns = columns | {name: _placeholder(encoders[name].field, rows) for name in link.reference.sets}
        for link in (link for link in self.profile.links if link.reference.role == "self" and rows):
            own_keys = [key for key in unique if not link.reference.sets.keys().isdisjoint(key)]
            columns = columns | forest_keys(link, columns, own_keys, encoders, rng)
        return columns

    def _as_modelled(self, parent_columns: Columns) -> Columns:
        """Cast parents' columns to the types in the child's profile, and move their times to the reference date."""
        profile, columns = self.profile, {}
        shifted_columns = profile.timeline.shifted_columns if profile.timeline else {}
        for name, array in parent_columns.items():
            if name == GRANDPARENT:
                columns[name] = array
                continue
            own = name.removeprefix(REPEATED)
            array = profile.conversions.read_column(own, array)
            array = shifted(array, -self.days, shifted_columns[own]) if own in shifted_columns else array
            field = profile.encoders[own].field
            columns[name] = array.cast(field.type) if own in profile.joined_columns else as_reference(array, field)
        return columns


def _placeholder(field: pa.Field, rows: int) -> pa.Array:
    """Return values that can be written to this column until its keys are known. As text, they are a valid UUID."""
    zero = pa.array(["0" * 32] if values.is_text(field.type) else [0]).cast(values.plain_type(field.type))
    return values.from_plain(pa.repeat(zero[0], rows), field.type)
