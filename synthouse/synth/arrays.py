"""Type aliases for the NumPy arrays that modules pass to each other. `Flags` is a boolean mask."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
