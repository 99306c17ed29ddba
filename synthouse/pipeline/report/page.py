"""A table's report: one HTML file that needs nothing else, and the same figures as JSON."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from synthouse.pipeline.report import drawing
from synthouse.synth.audit.checks import CHECK_DEFINITIONS
from synthouse.synth.audit.gate import Verdict
from synthouse.synth.audit.metrics.results import Measurements
from synthouse.synth.storage.documents import Document, Record
from synthouse.synth.storage.paths import StoragePath, write_atomically


class Decisions(Record):
    """What the profile decided, in words."""

    columns: list[tuple[str, str, str]]  # name, type, and how it is modelled
    rules: list[str]


class Report(Document):
    title: str
    facts: dict[str, str]  # labelled sentences, shown under the verdict
    verdict: Verdict
    measurements: Measurements
    decisions: Decisions
    losses: list[dict[str, float]] = []  # noqa: RUF012
    seconds: dict[str, float]

    def save(self, html: StoragePath) -> None:
        """Write the HTML file, and the JSON next to it."""
        write_page(html, "report.html", **dict(self))
        self.write(html.with_suffix(".json"))


def write_page(html: StoragePath, template: str, **variables: Any) -> None:
    html.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(html, _templates().get_template(template).render(variables).encode())


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("synthouse.pipeline.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(draw=drawing, definitions=CHECK_DEFINITIONS)
    return templates
