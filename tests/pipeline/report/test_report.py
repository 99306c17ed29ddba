"""The report in a real browser."""

import numpy as np
import pyarrow as pa
import pytest

from synthouse.pipeline.report.descriptions import decisions_of
from synthouse.pipeline.report.page import Report
from synthouse.synth.audit.gate import AuditSettings, judge
from tests.browser import HOSTILE, opened_page
from tests.cheats import Auditor, halves, shuffled
from tests.tables import customers


@pytest.fixture
def show(browser, tmp_path):
    def open_report(table, width=1200):
        fresh, real = halves(table, 0.5)
        auditor = Auditor(real)
        measured = auditor.measure(shuffled(fresh))
        report = Report(
            title=HOSTILE,
            facts={"Batch": HOSTILE},
            verdict=judge(measured.checked, AuditSettings()),
            measurements=measured,
            decisions=decisions_of(auditor.profile),
            losses=[{"step": 1, "loss": 3}, {"step": 2, "loss": np.nan}, {"step": 3, "loss": 1}],
            seconds={"audit": 1},
        )
        report.save(tmp_path / "report.html")
        assert Report.read(tmp_path / "report.json").verdict == report.verdict
        return opened_page(browser, tmp_path / "report.html", width)

    return open_report


def test_the_verdict_comes_first_and_names_and_values_stay_text(show):
    table = customers(8000)
    page = show(
        table.append_column(HOSTILE, pa.array(np.where(table["plan"].to_numpy() == "basic", HOSTILE, "ß"))), 390
    )
    assert page.title().startswith(HOSTILE)
    assert page.locator("#column-8 h3").inner_text().startswith(HOSTILE)
    assert page.locator("#column-8 .bars span").first.inner_text() == HOSTILE
    sections = page.locator("section").evaluate_all("all => all.map(each => each.id)")
    assert " ".join(sections) == "verdict checks worst columns associations distances paper training decisions times"
    assert page.locator("#verdict").bounding_box()["y"] < 300
    assert "Rows that break a rule" in page.locator("#verdict").inner_text()
    assert all(path.bounding_box()["width"] > 100 for path in page.locator(".chart path").all())


@pytest.mark.slow
def test_two_hundred_columns_stay_small(show, tmp_path):
    rng = np.random.default_rng(0)
    page = show(pa.table({f"c{n}": column for n, column in enumerate(rng.normal(size=(200, 1500)).cumsum(0))}), 800)
    assert page.locator("#columns .card").count() == 200
    assert page.locator("*").count() < 5000
    assert (tmp_path / "report.html").stat().st_size < 3_000_000
