"""Keeps a synthetic twin of a data warehouse fresh. The names in `__all__` are the Python API."""

import os
from typing import TYPE_CHECKING

from synthouse.synth.errors import InputError

__all__ = ["InputError", "Synthesizer"]

# By default torch's idle threads spin for long, and training crawls as soon as another job shares the cores. If they
# slept at once, waking them would take longer than a small operation does. So they spin briefly, and then sleep.
# OpenMP reads this once, when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")

if TYPE_CHECKING:
    from synthouse.synth.api import Synthesizer
else:

    def __getattr__(name: str) -> object:
        """Import `Synthesizer` on first use, because every command and every task imports this package."""
        if name != "Synthesizer":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from synthouse.synth.api import Synthesizer

        return Synthesizer
