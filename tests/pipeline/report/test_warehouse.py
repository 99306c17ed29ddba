"""The warehouse's verdict, and its page at a size that no test could run."""

import datetime
from itertools import combinations

import pytest

from synthouse.pipeline.report.diagram import HEIGHT, WIDTH, diagrams
from synthouse.pipeline.report.inventory import ColumnEntry
from synthouse.pipeline.report.table_summary import Published, TableSummary
from synthouse.pipeline.report.warehouse import WarehouseReport
from synthouse.pipeline.schema.graph import SchemaGraph
from synthouse.pipeline.sql.results import AssertionResult, QueryResult
from synthouse.synth.audit.gate import AuditSettings, judge
from synthouse.synth.audit.metrics.results import Figure
from tests.browser import opened_page

DATE = datetime.date(2026, 3, 1)
COLUMN = ColumnEntry(column="plan", treatment="real categories", why="It is a category.", kept=2, examples=["a", "b"])
PASSED = Figure(name="exact_copies", value=0, real=0)
COPIES = Figure(name="exact_copies", value=0.5, real=0, excess=0.5)
TOO_FEW = Figure(name="exact_copies", about="too few rows")
DETECTED = Figure(name="detector", value=0.821, real=0.799, excess=0.321)


def table(figure=PASSED, name="orders", outcomes=None, may_hold_people=False, **fields):
    verdict = judge([figure], AuditSettings())
    published = Published(date=DATE, rows=9, outcomes=outcomes or {verdict.outcome: 1}, may_hold_people=may_hold_people)
    usual = {
        "parents": {},
        "published": published,
        "state": "published",
        "verdict": verdict,
        "inventory": [COLUMN] * 12,
    }
    return TableSummary(name=name, target=f"twin/{name}", date=DATE, **usual | fields)


@pytest.mark.parametrize(
    ("summary", "outcome", "reason"),
    [
        (table(), "passed", "found no copy"),
        (table(is_copied=True), "passed", "real rows of orders are copied"),
        (table(DETECTED), "warned", "0.821 against 0.799 for real rows, where it should be at most 0.700"),
        (table(TOO_FEW), "inconclusive", "could not judge orders"),
        (table(outcomes={"passed": 30, "inconclusive": 1}), "inconclusive", "could not judge orders"),
        (table(verdict=None), "inconclusive", "could not judge orders"),
        (table(is_copied=True, copies_people=True), "inconclusive", "seem to describe people"),
        (table(is_unprotected=True), "inconclusive", "Protection is off"),
        (table(loosened_checks=["membership"]), "inconclusive", "weakens"),
        (table(inventory=[COLUMN.replace(looks_personal=True)]), "inconclusive", "kept in orders.plan"),
        (table(state="failed", failure="No space is left."), "inconclusive", "failed: No space is left."),
        (table(state="never run", verdict=None, published=None), "inconclusive", "no run of orders"),
        (table(COPIES, outcomes={"passed": 1}, state="refused"), "refused", "earlier version of orders stays"),
        (table(COPIES), "refused", "published all the same"),
        (table(outcomes={"passed": 30, "refused": 1}), "refused", "published all the same"),
        (table(may_hold_people=True), "refused", "did not look for subjects"),
    ],
)
def test_the_verdict_is_that_of_the_gravest_reason(summary, outcome, reason):
    report = WarehouseReport.of("shop", [table(name="other"), summary], [], [])
    texts = " ".join(each.text + each.measured for each in report.reasons)
    assert (report.outcome, report.reasons[0].outcome, reason in texts) == (outcome, outcome, True)
    assert ("found no copy" in texts) == (outcome in ("passed", "warned"))


def test_statements_count_by_their_level():
    def outcome(assertions=(), **query):
        queries = [QueryResult(name="q", sql="", tolerance=0.1, **query)] if query else []
        return WarehouseReport.of("shop", [table()], list(assertions), queries).outcome

    returned = (AssertionResult(name="a", sql="", rows=rows) for rows in (0, 1, None))
    assert [outcome([each]) for each in returned] == ["passed", "refused", "inconclusive"]
    assert [outcome(level=x, worst_error=20, is_beyond=True) for x in ("warning", "error")] == ["warned", "refused"]
    assert [outcome(level=x) for x in ("warning", "error")] == ["warned", "inconclusive"]


@pytest.mark.parametrize("width", [1280, 390])
def test_three_hundred_tables_stay_usable(browser, tmp_path, width):
    parents = {"lookup": {}} | {
        f"t{n}": {"lookup": False} | ({f"t{n // 9}": True} if 0 < n < 60 else {}) for n in range(299)
    }
    figures = {"t250": COPIES} | {f"t{n}": TOO_FEW for n in range(100, 200)}
    tables = [table(figures.get(name, PASSED), name, parents=own) for name, own in parents.items()]
    graph = SchemaGraph({name: list(own) for name, own in parents.items()})
    WarehouseReport.of("shop", tables, [], []).save(tmp_path / "report.html", graph)

    page = opened_page(browser, tmp_path / "report.html", width)
    assert page.locator("#verdict li").count() == 3 and "and 93 more" in page.inner_text("#verdict")
    assert (page.locator(".diagram a").count(), page.locator(".diagram path").count()) == (300, 59)
    page.reload()
    page.check("#only-doubtful")
    shown = page.locator("details.table:visible > summary b").all_inner_texts()
    assert (shown[0], len(shown)) == ("t250", 101)
    for each in diagrams(graph, parents):
        assert all(
            abs(a - c) >= WIDTH or abs(b - d) >= HEIGHT for (a, b), (c, d) in combinations(each.boxes.values(), 2)
        )
