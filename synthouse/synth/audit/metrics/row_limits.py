"""How many rows the metrics see. Spark's tasks import this, and so are spared the metrics' libraries."""

from synthouse.synth.profiling.profile import Profile

MOST_SYNTHETIC_ROWS = 200_000
MOST_REAL_ROWS = 500_000
MOST_VALUES = 100_000_000  # of the real rows; the synthetic ones get their part of that


def most_rows(rows: int, profile: Profile) -> int:
    """Fewer of a wide table."""
    return min(rows, MOST_VALUES * rows // MOST_REAL_ROWS // len(profile.columns))
