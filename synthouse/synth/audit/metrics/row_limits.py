"""How many rows the metrics read. It is a module of its own so that Spark's tasks need not import the metrics."""

from synthouse.synth.profiling.profile import Profile

MAX_SYNTHETIC_ROWS = 200_000
MAX_REAL_ROWS = 500_000
MAX_VALUES = 100_000_000  # bounds the real rows of a wide table; the synthetic rows shrink in proportion


def row_limit(rows: int, profile: Profile) -> int:
    """Return the row limit `rows`, reduced if the table is so wide that it would hold too many values."""
    return min(rows, MAX_VALUES * rows // MAX_REAL_ROWS // len(profile.columns))
