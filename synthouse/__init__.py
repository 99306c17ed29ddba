"""Keeps a synthetic twin of a data warehouse fresh. The names in `__all__` are the Python API."""

import os
from typing import TYPE_CHECKING

from synthouse.synth.errors import InputError

__all__ = ["InputError", "Synthesizer"]

# By default torch's idle threads spin, and training crawls as soon as another job shares the cores.
# OpenMP reads this once, when torch is imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

if TYPE_CHECKING:
    from synthouse.synth.api import Synthesizer
else:

    def __getattr__(name: str) -> object:
        """Import `Synthesizer` on first use, because every command and every task imports this package."""
        if name != "Synthesizer":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from synthouse.synth.api import Synthesizer

        return Synthesizer
