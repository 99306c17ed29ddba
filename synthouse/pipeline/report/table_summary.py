"""What the warehouse's report says about one table, gathered from its latest run and from its target."""

import datetime
from collections import Counter
from contextlib import suppress
from typing import Literal
from urllib.parse import quote

import pyarrow as pa

from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.report.inventory import ColumnEntry, inventory_of
from synthouse.pipeline.report.page import Report
from synthouse.pipeline.runs.folder import RunFolder
from synthouse.pipeline.runs.run import Run, last_begun_run
from synthouse.pipeline.tables.plans import plan_table
from synthouse.pipeline.targets.manifest import Manifest
from synthouse.synth.audit.checks import CHECK_DEFINITIONS
from synthouse.synth.audit.gate import Outcome, Verdict
from synthouse.synth.audit.metrics.results import Behaviour
from synthouse.synth.errors import SynthouseError
from synthouse.synth.privacy.table_kinds import holds_people
from synthouse.synth.storage.documents import Record

State = Literal["published", "refused", "failed", "not published", "never run"]


class Published(Record):
    """What a target holds. A windowed table has a version for each date."""

    date: datetime.date  # the latest
    rows: int
    outcomes: dict[Outcome, int]  # how many of the versions had each
    may_hold_people: bool  # some rows come from a release that did not look for subjects

    @staticmethod
    def of(manifests: list[Manifest]) -> "Published":
        return Published(
            date=manifests[-1].date,
            rows=sum(each.rows for each in manifests),
            outcomes=Counter(each.verdict.outcome for each in manifests),
            may_hold_people=any(each.may_hold_people for each in manifests),
        )


class TableSummary(Record):
    name: str
    target: str
    parents: dict[str, bool]  # the tables that it refers to, and whether each is its main parent
    published: Published | None
    state: State = "never run"  # of the run that the other fields describe
    run: str | None = None
    date: datetime.date | None = None
    failure: str = ""
    report: str | None = None  # the address of its own report, relative to the workdir
    verdict: Verdict | None = None
    is_copied: bool = False
    copies_people: bool = False  # it is a copy, and its name or its columns suggest that its rows are people
    protection: str = ""
    is_unprotected: bool = False  # its min_count is 1
    loosened_checks: list[str] = []  # the privacy checks that the config weakens  # noqa: RUF012
    warnings: list[str] = []  # noqa: RUF012
    inventory: list[ColumnEntry] = []  # noqa: RUF012
    behaviour: Behaviour = Behaviour()

    @property
    def outcome(self) -> Outcome:
        """The table's own verdict. Without an audit, or if its run broke off, it is inconclusive."""
        return self.verdict.outcome if self.verdict and self.state != "failed" else "inconclusive"

    @property
    def status(self) -> str:
        """The table's verdict in a word or two."""
        if self.verdict is None or self.state == "failed":
            return self.state
        names = {"passed": "passed", "warned": "warnings", "inconclusive": "not judged", "refused": "refused"}
        return "real copy" if self.is_copied and self.outcome == "passed" else names[self.outcome]

    def columns(self, treatment: str) -> list[str]:
        return [each.column for each in self.inventory if each.treatment == treatment]


def summarise_table(config: Config, name: str) -> TableSummary:
    table = config.tables[name]
    manifests = [manifest for each in plan_table(config, name).published_targets() if (manifest := each.manifest())]
    summary = TableSummary(
        name=name,
        target=table.destination,
        parents={key.table: key.table == getattr(table.main_key, "table", None) for key in table.references},
        published=Published.of(manifests) if manifests else None,
    )
    run = _described_run(config, name, manifests)
    return summary if run is None else _with_model(_with_audit(summary, run), run)


def _described_run(config: Config, name: str, manifests: list[Manifest]) -> Run | None:
    """Return the run that was last begun, or if that one was rolled back, the one whose rows took its place."""
    run = last_begun_run(config.workdir, name)
    if run and manifests and run.stages.is_marked("publish"):
        with suppress(SynthouseError):  # that run has expired
            return Run(RunFolder.of(config.workdir, name, (run.target.manifest() or manifests[-1]).run).path)
    return run


def _with_audit(summary: TableSummary, run: Run) -> TableSummary:
    is_published = run.target.holds_run(run.spec.id)
    failure = None if is_published else run.stages.failure()
    report = None
    with suppress(SynthouseError):  # the run did not get as far as its audit
        report = Report.read(run.folder.report.with_suffix(".json"))
    state: State = "published" if is_published else "not published"
    if failure and failure.stage == "audit" and report and report.verdict.blocks:
        state = "refused"
    elif failure and failure.stage != "sql":  # a statement's failure is reported once, and not for each table
        state = "failed"
    elif not (is_published or run.stages.is_finished("audit")):
        report = None  # it is about an earlier batch of this run
    audit = run.settings.audit
    privacy = {name: each for name, each in CHECK_DEFINITIONS.items() if each.group == "privacy"}
    return summary.replace(
        state=state,
        run=run.spec.id,
        date=run.spec.date,
        failure=failure.message if failure else "",
        report=quote(f"{summary.name}/{run.spec.id}/report.html") if report and run.folder.report.exists() else None,
        verdict=report and report.verdict,
        behaviour=report.measurements.behaviour if report else Behaviour(),
        is_copied=run.settings.is_copied,
        loosened_checks=[x for x, each in privacy.items() if audit.level(x) != "error" or audit.limit(x) > each.limit],
        warnings=run.spec.warnings,
    )


def _with_model(summary: TableSummary, run: Run) -> TableSummary:
    try:
        inventory = inventory_of(run)
    except SynthouseError:  # the run did not get as far as a model
        return summary
    if run.settings.is_copied:
        copied = {each.column for each in inventory if each.treatment == "copied"}
        schema = pa.schema(each for each in run.spec.source_fields or () if each.name in copied)
        return summary.replace(inventory=inventory, copies_people=holds_people(summary.name, schema))
    card = run.model.card()
    if summary.outcome == "refused" or card.may_hold_people:  # its subjects may have been missed
        inventory = [each.replace(examples=[]) for each in inventory]
    return summary.replace(
        inventory=inventory,
        protection=card.profile.policy.describe(),
        is_unprotected=card.profile.policy.is_off,
        warnings=summary.warnings + card.profile.conversions.warnings(),
    )
