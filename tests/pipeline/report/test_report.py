"""The report in a real browser."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import sync_playwright

from synthouse.pipeline.report.descriptions import decisions_of
from synthouse.pipeline.report.page import Report
from synthouse.synth.audit.gate import AuditSettings, judge
from tests.cheats import Auditor, halves, shuffled
from tests.tables import customers

HOSTILE = '"><img src=x onerror=alert(1)></svg></style><script>document.title="run"</script>{{ 7 * 7 }}'


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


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
        page, events = browser.new_page(viewport={"width": width, "height": 800}), []
        for event in "request", "console", "pageerror", "dialog":
            page.on(event, lambda each: events.append(each))
        page.goto((tmp_path / "report.html").as_uri())
        assert len(events) == 1  # the request for the file itself
        assert page.evaluate("document.documentElement.scrollWidth") == width
        return page

    return open_report


def test_the_verdict_comes_first_and_names_and_values_stay_text(show):
    table = customers(8000)
    page = show(table.append_column(HOSTILE, pa.array(np.where(table["plan"].to_numpy() == "basic", HOSTILE, "ß"))))
    assert page.locator("script, img").count() == 0
    assert page.title().startswith(HOSTILE)
    assert page.locator("#column-8 h3").inner_text().startswith(HOSTILE)
    assert page.locator("#column-8 .bars span").first.inner_text() == HOSTILE
    sections = page.locator("section").evaluate_all("all => all.map(each => each.id)")
    assert " ".join(sections) == "verdict checks worst columns associations distances paper training decisions times"
    assert page.locator("#verdict").bounding_box()["y"] < 200
    assert "Rows that break a rule" in page.locator("#verdict").inner_text()
    assert all(path.bounding_box()["width"] > 100 for path in page.locator(".chart path").all())


@pytest.mark.slow
def test_two_hundred_columns_stay_small(show, tmp_path):
    rng = np.random.default_rng(0)
    page = show(pa.table({f"c{n}": column for n, column in enumerate(rng.normal(size=(200, 1500)).cumsum(0))}), 800)
    assert page.locator("#columns .card").count() == 200
    assert page.locator("*").count() < 5000
    assert (tmp_path / "report.html").stat().st_size < 3_000_000
