"""The encoders, which turn a column's values into codes for an engine and back.

Start with `base`, which defines the contract and its terms. `decide` chooses an encoder for each column, and `profile`
stores it with the column's counts. `made_up` is the base of the kinds whose values are not learned, and `joint` encodes
a combination of columns. Each other file holds one kind.
"""

from typing import Annotated

from pydantic import Field

from synthouse.synth.columns.categorical import Categorical
from synthouse.synth.columns.fake import Fake
from synthouse.synth.columns.key import Key
from synthouse.synth.columns.made_up import MadeUp
from synthouse.synth.columns.numeric import Numeric

__all__ = ["AnyColumn", "Categorical", "Fake", "Key", "MadeUp", "Numeric"]

AnyColumn = Annotated[Categorical | Numeric | Key | Fake, Field(discriminator="kind")]
