"""The audit's report: one HTML file that needs nothing else, and the same figures as JSON."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from synthouse.pipeline.report import drawing
from synthouse.synth.audit.gate import CHECK_DEFINITIONS, Verdict
from synthouse.synth.audit.metrics.results import Measurements
from synthouse.synth.storage.documents import Document, Record
from synthouse.synth.storage.paths import StoragePath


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
        templates = Environment(
            loader=PackageLoader("synthouse.pipeline.report", "templates"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.globals.update(draw=drawing, definitions=CHECK_DEFINITIONS)
        html.parent.mkdir(parents=True, exist_ok=True)
        html.write_bytes(templates.get_template("report.html").render(dict(self)).encode())
        self.write(html.with_suffix(".json"))
