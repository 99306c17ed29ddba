"""Made-up tables, and short ways to profile them."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from synthouse.synth.api import profile_and_sample
from synthouse.synth.audit.metrics.validity import Violations
from synthouse.synth.columns.base import RowSpan
from synthouse.synth.columns.decide import decide
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.column_summary import ColumnSummary

QUICK = {"epochs": 1, "batch_size": 200}  # enough for all that does not depend on what the networks learn
ON_SPARK = {"min_values": 0}  # under `spark`, so that a small table takes the way of a large one


def customers(rows=4000, seed=0):
    """A mixed column, a long tail, side peaks, nulls, and an income that follows the plan."""
    rng = np.random.default_rng(seed)
    plan = rng.choice(["basic", "plus", "gold"], rows, p=[0.7, 0.25, 0.05])
    income = rng.normal(np.select([plan == "basic", plan == "plus"], [30, 70], 120), 6)
    peaks = rng.choice([20, 40, 50, 60], rows, p=[0.12, 0.6, 0.18, 0.1])
    return pa.table(
        {
            "region": rng.choice(["north", "south", "east"], rows, p=[0.5, 0.3, 0.2]),
            "plan": plan,
            "income": income.round(1),
            "mortgage": np.where(rng.random(rows) < 0.7, 0, rng.integers(75, 600, rows)).astype(np.int32),
            "amount": rng.lognormal(3, 1.5, rows).round(2),
            "hours": np.where(rng.random(rows) < 0.75, peaks, rng.integers(1, 99, rows)).astype(np.int16),
            "score": pa.array(rng.normal(600, 50, rows), mask=rng.random(rows) < 0.2),
            "churned": rng.random(rows) < np.where(income < 50, 0.2, 0.01),
        }
    )


def plan_for(array, table=None, **column):
    """The profile's decision for one column named x."""
    array = array if isinstance(array, pa.Array) else pa.array(array)
    settings = TableSettings.parse({"columns": {"x": column}, **(table or {})}, "")
    return decide(released(ColumnSummary.of(array), array.type, Policy.of(settings)), settings)


def released(summary, type, policy=None):
    """What the privacy rules let out of a column named x."""
    return ColumnRelease.of(pa.field("x", type), summary, policy or Policy())


def round_trip(column, array):
    codes = column.encode(array, np.random.default_rng(0))
    return column.decode(codes, span(len(array)))


def share(column, value):
    return column.to_pylist().count(value) / len(column)


def span(rows, **keys):
    return RowSpan(np.arange(rows), rows, **{"seed": 0, **keys})


def valid(synthesizer, rows=3000):
    """The same, once the audit has found nothing to object to in its rows."""
    profile = synthesizer._model.card.profile
    stored = pa.concat_batches(synthesizer.sample_arrow(rows).to_batches())
    assert not +Violations.of(profile.conversions.read(stored, profile.flat_schema), profile, stored).counts
    return synthesizer


def orders(date, rows=300, web=0.5):
    """One date's: a key, a time of day, a later time, a placeholder, and parts of the date."""
    rng = np.random.default_rng(date.toordinal())
    ordered = np.datetime64(date, "s") + rng.integers(0, 86_400, rows)
    shipped = ordered + rng.integers(3600, 3 * 86_400, rows)
    return pa.table(
        {
            "order_id": [f"O-{date.toordinal() % 1000:03}{n:04}" for n in range(rows)],
            "channel": np.where(rng.random(rows) < web, "web", "store"),
            "amount": rng.lognormal(3, 1, rows).round(2),
            "ordered_at": ordered.astype("datetime64[us]"),
            "shipped_at": shipped.astype("datetime64[us]"),
            "returned_on": np.where(rng.random(rows) < 0.8, np.datetime64("9999-12-31"), np.datetime64(date) + 9),
            "month": np.full(rows, date.month),
            "weekday": [date.strftime("%A")] * rows,
        }
    )


def write_orders(lake, dates, **keys):
    for date in dates:
        (lake / f"ds={date}").mkdir(parents=True, exist_ok=True)
        pq.write_table(orders(date, **keys), lake / f"ds={date}/0.parquet")


def days(first, count):
    return [datetime.date.fromisoformat(first) + datetime.timedelta(day) for day in range(count)]


def profile_of(table, **settings):
    settings = TableSettings.parse({"rules": {"find": False}, **settings}, "")
    return profile_and_sample(table, settings, seed=0)[0]
