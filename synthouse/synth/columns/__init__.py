"""One file per kind of column, all behind the contract in `base`."""

from typing import Annotated

from pydantic import Field

from synthouse.synth.columns.categorical import Categorical
from synthouse.synth.columns.fake import Fake
from synthouse.synth.columns.key import Key
from synthouse.synth.columns.made_up import MadeUp
from synthouse.synth.columns.numeric import Numeric

__all__ = ["AnyColumn", "Categorical", "Fake", "Key", "MadeUp", "Numeric"]

AnyColumn = Annotated[Categorical | Numeric | Key | Fake, Field(discriminator="kind")]
