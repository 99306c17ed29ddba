"""The engines, by their names in the config."""

from synthouse.synth.engines.autoregressive.engine import Autoregressive
from synthouse.synth.engines.base import Engine
from synthouse.synth.engines.ctabgan.engine import CtabGan

ENGINES: dict[str, type[Engine]] = {"autoregressive": Autoregressive, "ctabgan": CtabGan}
