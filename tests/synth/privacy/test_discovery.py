"""Which columns are taken for a table's subjects, and how subjects are counted."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synthouse.synth.api import profile_and_sample
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.subject_counts import RowSubjects, SubjectCounter
from tests.people import arrow, birthdays, loans, pensions, random_codes, with_visits
from tests.tables import customers, profile_of


def subjects(frame, **keys):
    return [set(subject.columns) for subject in profile_of(arrow(frame), **keys).policy.subjects]


def test_an_identifier_is_found_by_what_it_determines():
    assert subjects(pensions()) == [{"polis"}]


def test_the_config_overrides_the_search():
    assert subjects(pensions(), privacy={"subject": False}) == []
    assert subjects(loans(), privacy={"subject": "wijk"}) == [{"wijk"}]


def test_columns_that_are_coarse_alone_can_be_a_subject_together():
    rng = np.random.default_rng(0)
    days = rng.choice(birthdays(rng, 300), 2000)
    people = {"born": days, "area": rng.integers(60, size=2000), "height": rng.integers(150, 200, 2000)}
    [found] = subjects(with_visits(rng, people))
    assert {"born"} < found <= set(people)


def test_a_customer_comes_before_their_invoices():
    rng = np.random.default_rng(0)
    invoices = with_visits(rng, {"k": random_codes(rng, "K99999", 300), "born": birthdays(rng, 300)}, 2, 6)
    lines = with_visits(rng, invoices[["k", "born"]].assign(invoice_no=np.arange(len(invoices)) + 50_000), 2, 5)
    assert subjects(lines) == [{"k"}, {"invoice_no"}]


def test_a_sparse_key_does_not_hide_the_person():
    rng = np.random.default_rng(0)
    rows = with_visits(rng, {"account_id": np.arange(500) + 100, "payee": rng.integers(10**7, 10**8, 500)}, 20, 30)
    assert subjects(rows.assign(payee=rows["payee"].where(rng.random(len(rows)) < 0.3)))[0] == {"account_id"}


def test_independent_rows_formulas_and_the_calendar_are_not_subjects():
    rng = np.random.default_rng(0)
    hours, net = rng.integers(0, 900, 9000), rng.integers(100, 700, 9000)
    weather = {"at": pd.Timestamp("2025-01-01") + pd.to_timedelta(hours, "h"), "wind": rng.gamma(2, 4, 900)[hours]}
    assert subjects(customers().to_pandas()) == []
    assert subjects(pd.DataFrame({"net": net, "tax": (net * 0.19).round(2)})) == []
    assert subjects(pd.DataFrame(weather | {"delay": rng.normal(0, 9, 9000)})) == []


def test_a_found_subject_is_on_one_side_of_the_holdout():
    _, _, sample, holdout = profile_and_sample(arrow(loans()), TableSettings(), 0)
    assert len(holdout) > 200
    assert set(sample["polis"].to_pylist()).isdisjoint(holdout["polis"].to_pylist())


@given(st.lists(st.tuples(*[st.integers(0, 6)] * 3), min_size=1, max_size=200), st.integers(0, 200))
def test_counting_in_two_parts_agrees_with_counting_sets(rows, cut):
    table = np.array(rows)
    one, other = (
        SubjectCounter.of(part[:, 0], 7, RowSubjects(part[:, 1:].T.astype(np.uint64), 3))
        for part in np.split(table, [cut])
    )
    subject_counts = [[len(set(table[table[:, 0] == value, kind])) for kind in (1, 2)] for value in range(7)]
    merged = (one + other).regrouped(np.tile(np.arange(7), 2), 7)
    assert merged.has_enough.tolist() == [min(each) >= 3 for each in subject_counts]


@pytest.mark.parametrize("values", [20, 20_000])
def test_counting_only_some_rows_never_counts_too_high_and_is_spent_on_rare_values(values):
    rng = np.random.default_rng(0)
    indices, people = rng.integers(1, values, 100_000), rng.integers(0, 5000, (1, 100_000)).astype(np.uint64)
    indices[1:6] = 0
    exact, cheap = (SubjectCounter.of(indices, values, RowSubjects(people, 5, share)).has_enough for share in (1, 0.05))
    assert exact[0]
    assert not (cheap & ~exact).any()
    assert (cheap == exact).all() == (values == 20)


@pytest.mark.parametrize("zone", ["America/New_York", "America/Los_Angeles", "Asia/Tokyo", "Asia/Kolkata"])
def test_a_sparse_time_with_its_local_day_and_hour_is_not_a_subject(zone):
    hours = np.random.default_rng(0).integers(0, 8760, 2500)
    at = pd.Timestamp("2025-01-01", tz="UTC") + pd.to_timedelta(hours, "h")
    local = at.tz_convert(zone)
    assert subjects(pd.DataFrame({"at": at, "day": local.day, "month": local.month, "desk": hours * 0})) == []
