"""Rules that a few real rows break."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from synthouse import Synthesizer
from tests.cheats import Auditor, failed
from tests.tables import QUICK, valid

ROWS = 6000
COUNTRIES = np.array([f"land {letter}" for letter in "abcdefghijklmnop"])
BREAKS = {
    "dependency": lambda t: t["card"] != t["ship"],
    "ordering": lambda t: t["spent"] > t["limit"],
    "formula": lambda t: (t["net"] + t["tax"] - t["gross"]).abs() > 0.005,
}


def orders(rate=0.015, seed=0):
    """Each rule is broken at this rate, and an order that goes to another country is a fraud."""
    rng = np.random.default_rng(seed)
    abroad, overdrawn, miscounted = rng.random((3, ROWS)) < rate
    card, limit, net = rng.integers(0, 16, ROWS), rng.lognormal(7, 0.8, ROWS), rng.lognormal(4, 1, ROWS).round(2)
    ship, tax = (card + abroad * rng.integers(1, 16, ROWS)) % 16, rng.lognormal(2, 1, ROWS).round(2)
    return pd.DataFrame(
        {
            "card": COUNTRIES[card],
            "ship": COUNTRIES[ship],
            "ship_name": np.char.upper(COUNTRIES)[ship],
            "limit": limit.round(),
            "spent": (limit * (0.98 * rng.random(ROWS) + overdrawn * 1.05)).round(2),
            "net": net,
            "tax": tax,
            "gross": (net + tax + miscounted * rng.uniform(5, 50, ROWS)).round(2),
            "is_fraud": abroad,
        }
    )


@pytest.fixture(scope="module")
def twin():
    return valid(Synthesizer.fit(orders(), label="is_fraud")).sample(20_000)


@pytest.mark.slow
@pytest.mark.parametrize("rule", BREAKS)
def test_exceptions_keep_their_rate(twin, rule):
    assert BREAKS[rule](twin).mean() == pytest.approx(BREAKS[rule](orders()).mean(), rel=0.3)


@pytest.mark.slow
def test_exceptions_keep_what_goes_with_them(twin):
    assert twin["is_fraud"][BREAKS["dependency"](twin)].mean() > 0.7
    assert (twin["ship"].str.upper() == twin["ship_name"]).all()


def test_declared_rules_stay_absolute():
    declared = {"constraints": ['spent <= "limit"'], "columns": {"gross": {"derive": "round(net + tax, 2)"}}}
    twin = Synthesizer.fit(orders(), model=QUICK, **declared).sample(ROWS)
    assert not (BREAKS["ordering"](twin) | BREAKS["formula"](twin)).any()


def test_exceptions_that_too_few_rows_have_are_not_kept():
    real = orders(rate=0)
    real.loc[:2, ["ship", "spent", "gross"]] = "land a", 10**5, 1
    twin = Synthesizer.fit(real, model=QUICK).sample(20_000)
    assert not any(breaks(twin).any() for breaks in BREAKS.values())


@pytest.mark.slow
def test_the_audit_compares_the_rate_of_exceptions():
    auditor = Auditor(pa.table(orders()))
    for rate, expected in (0.015, set()), (0, {"exceptions"}), (0.06, {"exceptions"}):
        verdict = auditor.judge(pa.table(orders(rate, seed=1)), checks={"detector": {"level": "off"}})
        assert failed(verdict) & {"exceptions", "rules"} == expected
