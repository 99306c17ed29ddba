"""Tables whose columns have nothing to do with each other, and hold neither dates nor numbers in disguise."""

import numpy as np
import pyarrow as pa

from tests.tables import profile_of


def independent_columns(seed):
    """Return 4 to 30 columns of 100 to 5,000 rows, each of a random kind and scale."""
    rng = np.random.default_rng(seed)
    rows = int(np.exp(rng.uniform(np.log(100), np.log(5000))))

    def scale():
        return 10 ** rng.uniform(0, 6)

    def start():
        return np.datetime64("2020-01-01") + rng.integers(0, 900, rows)

    kinds = [
        lambda: rng.normal(scale(), scale(), rows),
        lambda: rng.lognormal(rng.uniform(0, 8), 1, rows).round(rng.integers(3)),
        lambda: rng.integers(0, int(scale()) + 2, rows),
        lambda: rng.integers(100, rng.choice([1300, 2400, 999_999]), rows),
        lambda: rng.poisson(scale() ** 0.5, rows),
        lambda: rng.integers(1900, 2025, rows),
        lambda: rng.choice([5, 10, 50, 100]) * rng.integers(1, 60, rows),
        lambda: np.where(rng.random(rows) < rng.uniform(0.5, 0.99), 0, rng.gamma(2, scale(), rows).round(2)),
        lambda: pa.array(rng.random(rows).round(2), mask=rng.random(rows) < 0.4),
        lambda: rng.uniform(-90, 90, rows).round(5),
        lambda: rng.random(rows) < 0.3,
        start,
        lambda: start() + rng.integers(0, 86_400, rows).astype("timedelta64[s]"),
        lambda: rng.choice(["red", "May", "2nd", "1/2", "A4"], rows),
        lambda: [f"{each:06}" for each in rng.integers(0, 10**6, rows)],
        lambda: [f"K-{each}" for each in rng.integers(0, 10**4, rows)],
        lambda: [f"{a}.{b}.{c}" for a, b, c in rng.integers(0, 20, (rows, 3))],
    ]
    return pa.table({f"c{index}": kinds[rng.integers(len(kinds))]() for index in range(rng.integers(4, 31))})


def findings(table):
    """Return the formulas, locations and spellings that the table's profile has."""
    profile = profile_of(table, rules={})
    found = [rule.name for rule in profile.rules if rule.kind in ("formula", "location")]
    return found + [f"{name} {spelling.describe()}" for name, spelling in profile.conversions.spellings.items()]
