"""Keeps a synthetic twin of a data warehouse fresh. The names in `__all__` are the Python API."""

from synthouse.synth.api import Synthesizer
from synthouse.synth.errors import InputError

__all__ = ["InputError", "Synthesizer"]
