import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.cheats import Auditor
from tests.histories import START, ledger


@pytest.fixture(scope="module")
def rows():
    """Every customer is active in each of six months. Three of them go on for another year, with many rows."""
    real = ledger(400).drop(columns=["balance", "entry_id", "payee"])
    loyal = real[real["customer_id"] < 100_003]
    later = [loyal.assign(day=(pd.to_datetime(loyal["day"]) + pd.Timedelta(days=days)).dt.date) for days in (250, 500)]
    return pd.concat([real, *later * 3], ignore_index=True)


@pytest.fixture(scope="module")
def auditor(rows):
    return Auditor(pa.Table.from_pandas(rows), privacy={"subject": "customer_id"})


def draw(auditor, synthetic):
    behaviour = auditor.measure(pa.Table.from_pandas(synthetic, preserve_index=False)).behaviour
    return {each.title: each.chart for each in behaviour.pictures}, behaviour.retention


def test_nothing_that_three_subjects_alone_do_is_drawn_on_either_side(auditor, rows):
    charts, retention = draw(auditor, rows)
    assert list(charts) == ["Rows over time", "Rows for each customer_id", "Gaps between events"]
    assert charts["Rows over time"].labels[1] < "2025-07"
    assert int(charts["Rows for each customer_id"].labels[-1].split()[0]) < 40
    assert int(charts["Gaps between events"].labels[-1].split()[0]) < 40
    assert all(sum(side) == pytest.approx(1, abs=0.01) for x in charts.values() for side in (x.real, x.synthetic))
    assert retention.real[0][0] == retention.synthetic[0][0] == 1
    assert {cell for grid in (retention.real, retention.synthetic) for row in grid for cell in row[5:]} == {None}


def test_a_twin_whose_customers_leave_early_looks_different(auditor, rows):
    leaves = (rows["customer_id"] % 2 == 0) & (pd.to_datetime(rows["day"]) >= START + pd.DateOffset(months=3))
    charts, retention = draw(auditor, rows[~leaves])
    over_time = charts["Rows over time"]
    late = [np.sum(side[len(side) // 2 :]) for side in (over_time.real, over_time.synthetic)]
    assert late == pytest.approx([1 / 2, 1 / 3], abs=0.05)
    assert [min(filter(None, grid[0])) for grid in (retention.real, retention.synthetic)] == pytest.approx(
        [1, 0.5], abs=0.02
    )
