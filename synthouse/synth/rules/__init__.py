"""Rules between the columns of a row, such as `shipped >= ordered`, which synthetic rows obey as real ones do.

Start with `base`, which defines the contract. `combinations`, `locations`, `formulas`, `orderings`, `clock` and `dates`
hold the kinds that are found in the data, and `discovery/` finds them. `exceptions` lets some rows break such a rule.
`declared` holds the kinds that the config states in SQL, which `sql` evaluates. `enforce` applies the rules to
generated rows. docs/reference/rules.md describes them for users.
"""

from typing import Annotated

from pydantic import Field

from synthouse.synth.rules.clock import Clock
from synthouse.synth.rules.combinations import Combinations
from synthouse.synth.rules.dates import Calendar, DateParts
from synthouse.synth.rules.declared import Constraint, Derived, NullWhen
from synthouse.synth.rules.formulas import Formula
from synthouse.synth.rules.locations import Location
from synthouse.synth.rules.orderings import Gap, Ordering

FoundRule = Combinations | Location | Formula | Ordering | Gap | Clock | DateParts | Calendar
AnyRule = Annotated[FoundRule | Derived | NullWhen | Constraint, Field(discriminator="kind")]
