"""Made-up tables, and short ways to profile them."""

import numpy as np
import pyarrow as pa

from synthouse.synth.columns.base import Span
from synthouse.synth.columns.decide import decide
from synthouse.synth.metrics.validity import Breaches
from synthouse.synth.nesting import flatten
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries import ColumnSummary

QUICK = {"epochs": 1, "batch_size": 200}  # enough for all that does not depend on what the networks learn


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
    return decide(pa.field("x", array.type), ColumnSummary.of(array), settings)


def round_trip(column, array):
    codes = column.encode(array, np.random.default_rng(0))
    return column.decode(codes, span(len(array)))


def share(column, value):
    return column.to_pylist().count(value) / len(column)


def span(rows, **keys):
    return Span(np.arange(rows), rows, **{"seed": 0, **keys})


def valid(synthesizer, rows=3000):
    """The same, once the audit has found nothing to object to in its rows."""
    profile = synthesizer._model.card.profile
    flat = flatten(pa.concat_batches(synthesizer.sample_arrow(rows).to_batches()), profile.flat_schema)
    assert not +Breaches.of(flat, profile).counts
    return synthesizer
