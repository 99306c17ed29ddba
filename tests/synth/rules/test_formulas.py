import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from synthouse import Synthesizer
from tests.independent import findings, independent_columns
from tests.tables import QUICK, profile_of, valid

ROWS = 2000
RNG = np.random.default_rng(0)
PRICE, FEE = (RNG.lognormal(mean, 0.7, ROWS).round(2) for mean in (3.5, 1.5))
COUNT, DISCOUNT = RNG.integers(1, 40, ROWS), RNG.choice([0, 0.1, 0.15, 0.2, 0.4], ROWS)
START = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 10**7, ROWS), "s"))
SECONDS = pd.to_timedelta(RNG.gamma(2, 3000, ROWS).astype(int), "s")
CLOCK, DELAY = RNG.integers(300, 1440, ROWS), (RNG.gamma(1.2, 40, ROWS) - 15).astype(int)
SHARES = RNG.dirichlet([5, 3, 2, 2], ROWS)
CENT = decimal.Decimal("0.01")


def hhmm(minutes):
    return minutes // 60 % 24 * 100 + minutes % 60


def minutes(clock):
    return clock // 100 * 60 + clock % 100


def money(texts):
    return texts.str.replace("[$,]", "", regex=True).astype(float)


def taxed(net):
    return (net * decimal.Decimal("0.25")).quantize(CENT, decimal.ROUND_HALF_UP)


# Each case has some columns, and a function that computes one more column from a table.
CASES = {
    "sum": ({"a": PRICE, "b": FEE, "c": COUNT}, lambda t: (t.a + t.b - t.c).round(2)),
    "long sum": (
        dict(zip("abcdefghijklmn", RNG.poisson(30, (14, ROWS)), strict=True)),
        lambda t: t.loc[:, "a":"n"].sum(axis=1),
    ),
    "product": ({"a": PRICE, "b": COUNT / 4}, lambda t: (t.a * t.b).round(2)),
    "unrounded product": ({"a": PRICE, "b": RNG.gamma(2, size=ROWS)}, lambda t: t.a * t.b),
    "discount": ({"a": PRICE, "b": COUNT, "c": DISCOUNT}, lambda t: (t.a * t.b * (1 - t.c)).round(4)),
    "product and fee": ({"a": PRICE, "b": COUNT, "c": FEE}, lambda t: (t.a * t.b + t.c).round(2)),
    "percentage": ({"a": FEE, "b": PRICE}, lambda t: (100 * t.a / t.b).round(1)),
    "margin": ({"a": FEE, "b": PRICE}, lambda t: ((t.b - t.a) / t.b).round(4)),
    "body mass": (
        {"a": RNG.normal(75, 12, ROWS).round(1), "b": RNG.normal(1.7, 0.1, ROWS).round(2)},
        lambda t: (t.a / t.b**2).round(2),
    ),
    "conversion": ({"a": RNG.normal(12, 9, ROWS).round(1)}, lambda t: (t.a * 1.8 + 32).round(2)),
    "halves up": ({"a": [decimal.Decimal(f"{each:.2f}") for each in PRICE]}, lambda t: t.a.map(taxed)),
    "whole minutes": ({"a": START, "b": START + SECONDS}, lambda t: (t.b - t.a).dt.total_seconds() // 60),
    "duration": ({"a": START, "b": START + SECONDS}, lambda t: t.b - t.a),
    "due date": ({"a": START.dt.date, "b": COUNT}, lambda t: (pd.to_datetime(t.a) + pd.to_timedelta(t.b, "D")).dt.date),
    "clock": ({"a": hhmm(CLOCK), "b": DELAY}, lambda t: hhmm(minutes(t.a) + t.b)),
    "text": (
        {"a": [f"${each:.2f}" for each in PRICE], "b": COUNT},
        lambda t: (money(t.a) * t.b).map("${:,.2f}".format),
    ),
    "two rates": ({"a": PRICE, "b": RNG.choice([0.07, 0.19], ROWS)}, lambda t: (t.a * (1 + t.b)).round(2)),
    "tax and gross": ({"a": PRICE, "b": (PRICE * 1.19).round(2)}, lambda t: (t.a * 0.19).round(2)),
    "night shift": ({"a": hhmm(CLOCK), "b": hhmm(CLOCK + 10 * COUNT)}, lambda t: (minutes(t.b) - minutes(t.a)) % 1440),
    "nulls": ({"a": PRICE, "b": np.where(COUNT < 12, np.nan, FEE)}, lambda t: (t.a + t.b).round(2)),
}


def twin_of(real, **settings):
    return valid(Synthesizer.fit(real, model=QUICK, **settings)).sample(ROWS)


@pytest.mark.parametrize("case", CASES)
def test_a_formula_holds_in_the_twin_with_the_sources_rounding(case):
    columns, compute = CASES[case]
    twin = twin_of(pd.DataFrame(columns).assign(result=compute))
    result, computed = twin["result"], compute(twin)
    if result.dtype == float:
        assert np.isclose(result, computed, rtol=1e-12, equal_nan=True).mean() >= 0.995
    else:
        assert (result == computed).all()


def test_shares_add_up_to_one_and_none_is_negative():
    twin = twin_of(pd.DataFrame(SHARES))
    assert twin.sum(axis=1).to_numpy() == pytest.approx(1)
    assert (twin > 0).all(axis=None)


def test_rounded_shares_miss_their_total_as_often_as_in_the_source():
    real = pd.DataFrame(100 * SHARES).round()
    was, now = ((table.sum(axis=1) - 100).round(1).abs() for table in (real, twin_of(real)))
    assert now.max() <= was.max()
    assert (now > 0).mean() == pytest.approx((was > 0).mean(), abs=0.05)


@pytest.mark.parametrize("share", [0.2, 0.7, 0.985])
def test_an_equality_holds_in_the_same_share_of_the_rows(share):
    real = pd.DataFrame(
        {"billed": PRICE, "paid": np.where(RNG.random(ROWS) < share, PRICE, (PRICE * RNG.random(ROWS)).round(2))}
    )
    was, now = ((table["paid"] == table["billed"]).mean() for table in (real, twin_of(real)))
    assert now == pytest.approx(was, abs=0.4 * min(share, 1 - share, 0.1))


def test_the_label_is_not_computed_and_a_formula_can_be_ignored():
    table = pa.table({"net": PRICE, "tax": FEE, "gross": (PRICE + FEE).round(2)})

    def formulas(**settings):
        rules = profile_of(table, **{"rules": {}} | settings).rules
        return [rule.name for rule in rules if rule.kind == "formula"]

    assert formulas() == ["gross = net + tax"]
    assert formulas(label="gross") == ["net = gross - tax"]
    assert formulas(rules={"ignore": ["gross = net + tax"]}) == []


@pytest.mark.slow
def test_a_formula_is_found_among_500_columns():
    columns = {f"x{index}": each for index, each in enumerate(RNG.poisson(8, (497, 1000)))}
    columns |= {
        "price": PRICE[:1000],
        "total": (PRICE[:1000] * columns["x7"]).round(2),
        "sum": columns["x1"] + columns["x400"],
    }
    formulas = (rule for rule in profile_of(pa.table(columns), rules={}).rules if rule.kind == "formula")
    assert {rule.column: set(rule.inputs) for rule in formulas} == {"total": {"price", "x7"}, "sum": {"x1", "x400"}}


def test_a_close_trend_is_no_formula():
    table = pa.table(
        {
            "a": COUNT,
            "b": np.rint(2 * COUNT + RNG.normal(0, 1.2, ROWS)),
            "c": (PRICE + RNG.normal(0, 0.1, ROWS)).round(2),
            "d": PRICE,
        }
    )
    assert not [rule for rule in profile_of(table, rules={}).rules if rule.kind == "formula"]


@pytest.mark.parametrize("seed", range(8))
def test_nothing_is_found_among_independent_columns(seed):
    assert findings(independent_columns(seed)) == []
