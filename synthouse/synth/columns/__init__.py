"""One file per kind of column, all behind the contract in `base`."""

from typing import Annotated

from pydantic import Field

from synthouse.synth.columns.categorical import Categorical
from synthouse.synth.columns.key import Key
from synthouse.synth.columns.numeric import Numeric

__all__ = ["AnyColumn", "Categorical", "Key", "Numeric"]

AnyColumn = Annotated[Categorical | Numeric | Key, Field(discriminator="kind")]
