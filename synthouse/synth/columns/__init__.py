"""The encoders, which turn a column's values into codes for an engine and back.

Start with `base`, which defines the contract and its terms. `decide` chooses an encoder for each column, and `profile`
stores it with the column's counts. The other files hold one kind each: `categorical` and `numeric` for values that are
learned, `key` and `fake` (both built on `made_up`) for values that are not, and `joint` for a combination of columns.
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
