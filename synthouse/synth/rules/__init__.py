"""What holds between the columns of a row: one file per kind of rule, all behind the contract in `base`."""

from typing import Annotated

from pydantic import Field

from synthouse.synth.rules.clock import Clock
from synthouse.synth.rules.combinations import Combinations
from synthouse.synth.rules.dates import Calendar, DateParts
from synthouse.synth.rules.declared import Constraint, Derived, NullWhen
from synthouse.synth.rules.orderings import Gap, Ordering

AnyRule = Annotated[
    Combinations | Ordering | Gap | Clock | DateParts | Calendar | Derived | NullWhen | Constraint,
    Field(discriminator="kind"),
]
