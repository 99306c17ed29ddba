"""Rules hold in every row however little the engine has learned, so most of these tests hardly train it."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from synthouse import InputError, Synthesizer
from synthouse.jobs.cli.demo import read_flights
from synthouse.synth.api import prepare
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries import discovery_sample
from tests.tables import QUICK, customers, valid

EXAMPLE = runpy.run_path(str(Path(__file__).parents[3] / "docs/examples/students.py"))
ROWS = 4000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["autoregressive", "ctabgan"])
def model(request):
    return {"engine": request.param, **QUICK}


def synthesize(real, rows=8000, model=QUICK, **keys):
    real = pd.DataFrame(real) if isinstance(real, dict) else real
    return valid(Synthesizer.fit(real, model=model, **keys)).sample(rows)


def rules_of(real, **keys):
    """Return the rules in the table's profile, by name."""
    table = real if isinstance(real, pa.Table) else pa.table(real)
    return {rule.name: rule for rule in prepare(table, TableSettings.parse(keys, ""), 0)[0].rules}


def combinations(frame, *names):
    return set(frame[list(names)].astype("string").fillna("null").itertuples(index=False))


def instants(rng, rows=ROWS, days=700):
    return pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(days * 86_400, size=rows), "s")


@pytest.mark.parametrize("rows", [2500, 10_000])
def test_the_students_have_matching_codes_real_birthdays_and_the_right_signs(model, rows):
    real = EXAMPLE["students"](rows)
    fake = synthesize(real, 20_000, model)
    for names in (
        "department_code department_name college",
        "admission_code admission_name",
        "nationality_code nationality_name",
    ):
        assert combinations(fake, *names.split()) == combinations(real, *names.split())
    born = pd.to_datetime({part: fake[f"birth_{part}"] for part in ("year", "month", "day")})
    assert (fake["zodiac"] == EXAMPLE["zodiac"](born.dt.month, born.dt.day)).all()
    assert fake["college"].value_counts(True).to_dict() == pytest.approx(
        real["college"].value_counts(True).to_dict(), abs=0.02
    )


@pytest.mark.slow
def test_flights_need_no_declared_rule():
    real = read_flights()[::5]
    fake, real = synthesize(real, 30_000, partition_by=["month"], sample={"rows": 5000}), real.to_pandas()
    local = fake["time_hour"].dt.tz_convert("America/New_York")
    assert (fake["sched_dep_time"] == 100 * fake["hour"] + fake["minute"]).all()
    for times in "dep", "arr":
        late = (fake[f"{times}_time"] // 100 - fake[f"sched_{times}_time"] // 100) * 60
        late += fake[f"{times}_time"] % 100 - fake[f"sched_{times}_time"] % 100
        assert ((late - fake[f"{times}_delay"]).dropna() % 1440 == 0).all()
    assert (local.dt.tz_localize(None) == pd.to_datetime(fake[["year", "month", "day", "hour"]])).all()
    assert combinations(fake, "origin", "dest", "distance") <= combinations(real, "origin", "dest", "distance")
    assert combinations(fake.isna(), *fake.columns) <= combinations(real.isna(), *real.columns)
    # The engine has hardly trained, so it does not know that a flight without a plane is cancelled. The rule cancels
    # those flights, in addition to the share that the engine draws.
    excess = fake.isna().mean() - real.isna().mean()
    assert excess.between(-0.004, 0.004 + fake["tailnum"].isna().mean()).all(), excess


def test_independent_columns_have_no_rules(rng):
    noise = {
        f"c{index}": pa.array(rng.integers(2 + 3 * index, size=600), mask=rng.random(600) < 0.2) for index in range(30)
    }
    assert not rules_of(noise)
    assert not rules_of(customers())


@pytest.mark.parametrize(("wrong", "is_found"), [(0.01, True), (0.04, False)])
def test_a_dependency_must_hold_in_98_percent_of_rows(rng, wrong, is_found):
    shop = rng.integers(20, size=20_000)
    region = np.where(rng.random(20_000) < wrong, rng.integers(5, size=20_000) + 1, 0) + shop // 4
    assert bool(rules_of({"shop": shop, "region": np.char.add("r", region.astype(str))})) == is_found


def test_what_the_discovery_sample_suggests_is_verified_on_the_whole_table(rng, monkeypatch):
    monkeypatch.setattr(discovery_sample, "MAX_ROWS", 300)
    low = rng.normal(size=50_000)
    high = low + rng.exponential(size=50_000)
    assert list(rules_of({"low": low, "high": high})) == ["high >= low"]
    high[123] = low[123] - 1
    assert rules_of({"low": low, "high": high})["high >= low"].broken == 1 / 50_000
    assert not rules_of({"low": low, "high": high}, label="high", sample={"stratify_by": ["low"]})


def test_a_rare_combination_of_common_values_is_not_reproduced(rng):
    code = rng.integers(10, size=ROWS)
    real = pd.DataFrame({"code": code, "word": np.array(list("abcdefghij"))[code]})
    real.loc[:2, ["code", "word"]] = 0, "j"
    assert len(combinations(synthesize(real), "code", "word")) == 10


def test_a_combination_is_chosen_to_fit_its_partition(rng, model):
    city = rng.integers(30, size=ROWS)
    real = pd.DataFrame(
        {
            "country": (city // 10).astype(str),
            "city": city,
            "size": pd.Categorical.from_codes(city % 3, ["S", "M", "L"], True),
        }
    )
    fake = synthesize(real, ROWS, model, partition_by=["country"])
    assert combinations(fake, *real.columns) == combinations(real, *real.columns)
    assert fake["country"].value_counts().equals(real["country"].value_counts())
    assert fake["size"].dtype == real["size"].dtype


def test_one_hot_groups_have_exactly_one_even_if_some_members_are_too_rare(rng, model):
    soil, area = np.r_[rng.integers(8, size=ROWS - 9), 8, 8, 8, 9, 9, 9, 10, 10, 10], rng.integers(3, size=ROWS)
    real = pd.concat([pd.get_dummies(area, prefix="area"), pd.get_dummies(soil, prefix="soil", dtype=int)], axis=1)
    fake = synthesize(real, 30_000, model)
    assert (fake.filter(like="area").sum(axis=1) == 1).all()
    assert (fake.filter(like="soil").sum(axis=1) == 1).all()
    assert not fake[["soil_8", "soil_9", "soil_10"]].any(axis=None)


def test_nulls_follow_a_status_and_each_other(rng, model):
    status = rng.choice(["open", "paid", "refunded"], ROWS)
    real = pd.DataFrame(
        {
            "status": status,
            "paid": np.where(status == "open", np.nan, rng.normal(size=ROWS)),
            "refund": np.where(status == "refunded", rng.normal(size=ROWS), np.nan),
        }
    )
    fake = synthesize(real, model=model)
    assert fake["paid"].isna().equals(fake["status"] == "open")
    assert fake["refund"].notna().equals(fake["status"] == "refunded")


def test_times_keep_their_order_and_their_gaps(rng, model):
    ordered = instants(rng)
    paid = ordered + pd.to_timedelta(rng.integers(1, 600, ROWS), "s")
    shipped = (paid + pd.to_timedelta(rng.integers(1, 9, ROWS), "D")).where(rng.random(ROWS) < 0.8)
    fake = synthesize({"shipped": shipped, "ordered": ordered, "paid": paid}, model=model)
    assert (fake["paid"] > fake["ordered"]).all()
    assert not (fake["shipped"] <= fake["paid"]).any()
    assert (fake["paid"] - fake["ordered"]).dt.total_seconds().median() == pytest.approx(300, rel=0.1)
    assert fake["shipped"].isna().mean() == pytest.approx(0.2, abs=0.03)


def test_dates_keep_their_order_although_each_nearly_determines_a_status(rng):
    rows = 60_000
    shipped = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(1000, size=rows), "D")
    received = shipped + pd.to_timedelta(rng.integers(1, 15, size=rows), "D")
    status = np.where(shipped < "2024-06-01", "closed", "open")
    fake = synthesize({"received": received.date, "shipped": shipped.date, "status": status})
    shipped, received = (pd.to_datetime(fake[name]) for name in ("shipped", "received"))
    assert (received - shipped).dt.days.between(1, 14).all()
    assert ((shipped < "2024-06-01") == (fake["status"] == "closed")).all()


def test_numbers_keep_their_order_across_types(rng):
    total = rng.integers(10, 500, ROWS)
    fake = synthesize({"total": total, "used": (total * rng.random(ROWS)).round(2)})
    assert (fake["used"] <= fake["total"]).all()
    assert fake["used"].equals(fake["used"].round(2))


@pytest.mark.parametrize(
    ("rows", "zone", "unit"), [(300, None, "us"), (20_000, "America/New_York", "ns"), (20_000, None, "s")]
)
def test_timestamps_keep_to_office_hours_in_their_own_zone(rng, model, rows, zone, unit):
    days = pd.bdate_range("2020-01-01", "2024-12-31").to_series().sample(rows, replace=True, random_state=0)
    real = (
        pd.DatetimeIndex(days + pd.to_timedelta(rng.integers(9 * 3600, 17 * 3600, rows), "s"))
        .tz_localize(zone)
        .as_unit(unit)
    )
    fake = synthesize({"at": real}, model=model)["at"]
    assert ((fake.dt.dayofweek < 5) & fake.dt.hour.between(9, 16)).mean() > 0.999
    assert real.min() <= fake.min() < fake.max() <= real.max()
    assert fake.dt.year.value_counts(True).to_dict() == pytest.approx(real.year.value_counts(True).to_dict(), abs=0.02)


def test_a_placeholder_date_stays_as_it_is_and_holidays_stay_empty(rng):
    days = pd.date_range("2023-01-01", "2024-12-31")
    days = pd.Series(days[(days.month != 12) | (days.day != 25)].date).sample(20_000, replace=True, random_state=0)
    never = pd.Timestamp("2262-01-01").date()
    fake = synthesize({"until": days.where(rng.random(20_000) > 0.01, never).to_numpy()})["until"]
    assert set(fake) <= {never, *days}
    assert (fake == never).mean() == pytest.approx(0.01, abs=0.004)


def test_weekends_keep_their_own_amounts(rng):
    at = instants(rng, 8000)
    fake = synthesize({"at": at, "amount": rng.normal(np.where(at.dayofweek >= 5, 50, 10))}, model={"epochs": 15})
    assert fake.groupby(fake["at"].dt.dayofweek >= 5)["amount"].median().tolist() == pytest.approx([10, 50], abs=1)


@pytest.mark.parametrize("partition_by", [[], ["ds"], ["year", "month"], ["quarter"]])
def test_date_parts_agree_with_their_timestamp(rng, partition_by):
    def parts(at):
        return {
            "ds": at.strftime("%Y-%m-%d"),
            "year": at.year,
            "month": at.month,
            "quarter": at.quarter,
            "weekday": at.day_name(),
            "hour": at.hour,
        }

    at = instants(rng, 8000, days=400)
    fake = synthesize({"at": at, **parts(at)}, partition_by=partition_by)
    for name, expected in parts(pd.DatetimeIndex(fake["at"])).items():
        assert (fake[name] == expected).all(), name
    assert fake["at"].max().date() <= at.max().date()
    assert fake["at"].nunique() > 7900


def test_no_thirtieth_of_february(rng):
    at = instants(rng, days=3000)
    fake = synthesize({"y": at.year, "m": at.month, "d": at.day}, 30_000)
    assert pd.to_datetime(fake.set_axis(["year", "month", "day"], axis=1)).dt.is_month_end.any()


def test_a_found_rule_can_be_switched_off(rng):
    code = rng.integers(10, size=ROWS)
    real = {"code": code, "word": np.char.add("w", code.astype(str)), "at": instants(rng)}
    assert list(rules_of(real)) == ["combinations of code, word", "weekday and time of day of at"]
    assert list(rules_of(real, rules={"ignore": ["combinations of code, word"]})) == ["weekday and time of day of at"]
    assert not rules_of(real, rules={"find": False})


@pytest.fixture
def orders(rng):
    price, quantity = rng.integers(100, 9999, ROWS) / 100, rng.integers(1, 9, ROWS)
    total = np.where(np.arange(ROWS) < 40, 0, price * quantity)
    return {
        "price": price,
        "Quantity": quantity,
        "total": total,
        "a": quantity % 2,
        "A": rng.choice(["x", "y"], ROWS),
        "tip": price / 10,
    }


def test_declared_rules_hold_in_every_row_of_an_exact_count(orders, model):
    keys = {
        "columns": {
            "tip": {"null_when": "total < 50 OR \"A\" = 'x'"},
            "total": {"derive": "round(price * quantity, 2)"},
        },
        "constraints": ["total < 100 OR a = 1", "Quantity <= price"],
        "combinations": [["a", "Quantity"]],
    }
    fake = synthesize(orders, 3333, model, partition_by=["A"], rules={"find": False}, **keys)
    assert fake["A"].value_counts(True).to_dict() == pytest.approx(
        pd.Series(orders["A"]).value_counts(True).to_dict(), abs=1 / 3333
    )
    assert len(fake) == 3333
    assert fake["total"].equals((fake["price"] * fake["Quantity"]).round(2))
    assert fake["tip"].isna().equals((fake["total"] < 50) | (fake["A"] == "x"))
    assert fake.eval("(total < 100 or a == 1) and Quantity <= price and a == Quantity % 2").all()


def test_the_share_of_source_rows_that_break_a_declared_rule_is_reported(orders):
    rules = rules_of(orders, columns={"total": {"derive": "price * quantity"}}, constraints=["price > 0", "A = 'x'"])
    assert rules["total = price * quantity"].describe() == "declared; 1.00% of the source's rows break it"
    assert rules["price > 0"].describe() == "declared"
    assert rules["A = 'x'"].broken == np.mean(orders["A"] != "x")


def test_a_rule_that_redrawing_cannot_meet_is_named_with_its_rate(orders):
    with pytest.raises(InputError, match=r"'price < 0' accepted 0\.00% of the last [\d,]+ rows .* 50 of 50 rows"):
        Synthesizer.fit(pd.DataFrame(orders), model=QUICK, constraints=["total >= 0", "price < 0"]).sample(50)


def test_a_rule_that_few_rows_meet_still_gives_the_count_and_unique_keys(orders):
    fake = synthesize(orders | {"id": range(ROWS)}, 3000, constraints=["price < 3"])
    assert (len(fake), fake["id"].nunique(), fake["price"].max() < 3) == (3000, 3000, True)


@pytest.mark.parametrize(
    ("type", "sql", "expected"),
    [
        (pa.int8(), "n * 1.6", 3),
        (pa.decimal128(6, 2), "n / 3", pytest.approx(0.67)),
        (pa.dictionary(pa.int32(), pa.string()), "'n' || n", "n2"),
        (pa.duration("ms"), "to_seconds(n)", pd.Timedelta(seconds=2)),
        (
            pa.timestamp("s", "Europe/Oslo"),
            "timezone('Europe/Oslo', make_timestamp(2024, 7, n, 9, 0, 0))",
            pd.Timestamp("2024-07-02 07:00Z"),
        ),
    ],
)
def test_a_derived_column_keeps_its_type(type, sql, expected):
    table = pa.table({"n": [2] * 20, "x": pa.nulls(20, type)})
    fake = Synthesizer.fit(table, model=QUICK, columns={"x": {"derive": sql}}).sample_arrow(3)
    assert fake.schema == table.schema
    assert (float if pa.types.is_decimal(type) else lambda value: value)(fake["x"][0].as_py()) == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"constraints": ["price >"]}, "constraints: 'price >' is not valid SQL"),
        ({"constraints": ["prize > 0"]}, "no column 'prize'. Did you mean 'price'"),
        ({"constraints": ["price + 1"]}, "is no condition"),
        ({"constraints": ["true"]}, "names no column"),
        ({"constraints": ["price > avg(price)"]}, "one row only"),
        ({"constraints": ["price > random()"]}, "nothing random"),
        ({"constraints": ["price > 0; SELECT 1"]}, "must be one expression"),
        ({"constraints": ["price > 0 FROM 'prices.csv'"]}, "must be one expression"),
        ({"constraints": ["price IN (FROM read_csv('prices.csv'))"]}, "must be one expression"),
        ({"constraints": ["read_text('prices.csv') = price"]}, "cannot be evaluated"),
        ({"columns": {"total": {"derive": "tip"}, "tip": {"derive": "total"}}}, "in a circle"),
        ({"columns": {"total": {"derive": "tip", "kind": "mixed"}}}, "different kinds"),
        ({"columns": {"total": {"derive": "tip"}}, "label": "total"}, "is set by derive"),
        ({"combinations": [["a", "b"]]}, "combinations: the source has no column 'b'"),
    ],
)
def test_a_bad_rule_is_refused_by_name(orders, keys, message):
    with pytest.raises(InputError, match=message):
        synthesize(orders, **keys)
