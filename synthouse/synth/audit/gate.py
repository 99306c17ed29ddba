"""Turns figures into a verdict. A check fails only beyond both its limit and the sampling noise of all checks."""

from statistics import NormalDist
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, field_validator

from synthouse.synth.audit.metrics.results import Figure
from synthouse.synth.errors import suggest
from synthouse.synth.settings import ConfigSection
from synthouse.synth.storage.documents import Document, Record
from synthouse.synth.storage.paths import StoredPath

FALSE_ALARMS = 0.01  # the share of honest tables in which noise alone carries any figure past its margin
Level = Literal["error", "warning", "off"]
Outcome = Literal["passed", "warned", "inconclusive", "refused"]


class CheckDefinition(NamedTuple):
    group: Literal["validity", "privacy", "fidelity"]
    meaning: str
    limit: float = 0
    resolution: float = 1  # with a wider margin of noise, too much could hide in it for a pass
    is_share: bool = True

    def spell(self, number: float) -> str:
        if not self.is_share:
            return f"{number:z.3f}"
        return "under 0.01%" if 0 < number < 0.0001 else f"{number:z.{2 if 0 < abs(number) < 0.01 else 1}%}"


CHECK_DEFINITIONS = {
    "schema": CheckDefinition("validity", "Files or columns that do not have the source's types"),
    "row_count": CheckDefinition("validity", "Rows too many or too few"),
    "ranges": CheckDefinition("validity", "Rows with a number beyond its column's bounds"),
    "protected_values": CheckDefinition("validity", "Rows with a category that is unknown, or too rare to reproduce"),
    "keys": CheckDefinition("validity", "Rows that repeat a key"),
    "references": CheckDefinition("validity", "Rows whose foreign key is not in the parent"),
    "rules": CheckDefinition("validity", "Rows that break a rule"),
    "exact_copies": CheckDefinition("privacy", "Rows that equal a rare training row", 0.02, 0.25),
    "near_copies": CheckDefinition(
        "privacy", "Rows far closer to one training row than to any other real row", 0.025, 0.25
    ),
    "nearest_share": CheckDefinition(
        "privacy", "Rows nearer to the training rows than to as many holdout rows", 0.2, 0.25
    ),
    "membership": CheckDefinition("privacy", "AUC of guessing which real rows were trained on", 0.12, 0.15, False),
    "outlier_membership": CheckDefinition("privacy", "The same among the most isolated real rows", 0.2, 0.3, False),
    "attribute_inference": CheckDefinition("privacy", "Training rows whose sensitive value can be guessed", 0.1, 0.2),
    "made_up_values": CheckDefinition("privacy", "Identifiers and personal data of training rows that come out", 0.02),
    "real_combinations": CheckDefinition(
        "privacy", "Rows with a combination of values that few real subjects have", 0.02
    ),
    "columns": CheckDefinition("fidelity", "Total variation distance of the worst column", 0.1, 0.15),
    "pairs": CheckDefinition("fidelity", "Total variation distance of the worst pair of columns", 0.15, 0.2),
    "fan_out": CheckDefinition("fidelity", "Kolmogorov-Smirnov distance of the children per parent", 0.05, 0.15),
    "associations": CheckDefinition("fidelity", "Total variation distance of the worst pair across tables", 0.15, 0.2),
    "detector": CheckDefinition(
        "fidelity", "AUC of boosted trees that tell these rows from real ones", 0.2, 0.25, False
    ),
    "utility": CheckDefinition(
        "fidelity", "Holdout score of boosted trees that learn the label from them", 0.05, 0.2, False
    ),
}


class Threshold(ConfigSection):
    limit: Annotated[float, Field(ge=0, le=1)] | None = None
    level: Level | None = None


class AuditSettings(ConfigSection):
    enforce: bool = True
    strict: bool = False
    paper_classifiers: bool = False
    checks: dict[str, Threshold] = Field(default_factory=dict)

    @field_validator("checks")
    @classmethod
    def _know_every_check(cls, checks: dict[str, Threshold]) -> dict[str, Threshold]:
        for name in checks:
            if name not in CHECK_DEFINITIONS:
                raise ValueError(f"unknown check {name!r}. {suggest(name, CHECK_DEFINITIONS)}")
        return checks

    def level(self, name: str) -> Level:
        return self.checks.get(name, Threshold()).level or (
            "warning" if CHECK_DEFINITIONS[name].group == "fidelity" else "error"
        )

    def limit(self, name: str) -> float:
        limit = self.checks.get(name, Threshold()).limit
        return CHECK_DEFINITIONS[name].limit if limit is None else limit


class Check(Record):
    name: str
    passed: bool
    detail: str
    inconclusive: bool = False
    level: Level = "error"
    allowed: float = 0  # the excess: the limit or the margin of noise, whichever is larger
    figure: Figure | None = None  # None in format 1

    @property
    def failed(self) -> bool:
        return not (self.passed or self.inconclusive)


class Verdict(Document):
    checks: list[Check]
    outcome: Outcome = "passed"
    enforced: bool = True
    report: StoredPath | None = None

    @property
    def blocks(self) -> bool:
        return self.enforced and self.outcome == "refused"

    @property
    def reasons(self) -> list[Check]:
        """The checks behind the outcome, the gravest first."""
        found = [check for check in self.checks if check.failed or (check.inconclusive and check.level == "error")]
        return sorted(found, key=lambda check: (check.inconclusive, check.level != "error"))


def judge(figures: list[Figure], settings: AuditSettings) -> Verdict:
    figures = [figure for figure in figures if settings.level(figure.name) != "off"]
    noisy = max(1, sum(figure.error > 0 for figure in figures))
    checks = [_check(figure, FALSE_ALARMS / noisy, settings) for figure in figures]
    errors = [check for check in checks if check.level == "error" and not check.passed]
    outcome: Outcome
    if errors:
        outcome = "refused" if settings.strict or any(check.failed for check in errors) else "inconclusive"
    else:
        outcome = "warned" if any(check.failed for check in checks) else "passed"
    return Verdict(checks=checks, outcome=outcome, enforced=settings.enforce)


def _check(figure: Figure, false_alarms: float, settings: AuditSettings) -> Check:
    standard = CHECK_DEFINITIONS[figure.name]
    margin = -NormalDist().inv_cdf(false_alarms / figure.tests) * figure.error
    allowed = max(settings.limit(figure.name), margin)
    failed = figure.excess > allowed
    inconclusive = not failed and (figure.value is None or margin > standard.resolution)
    if figure.value is None:
        detail = figure.about
    elif inconclusive:
        detail = f"too few rows or subjects: noise could hide an excess of {standard.spell(margin)}"
    else:
        detail = standard.spell(figure.value)
        detail += "" if figure.real is None else f" against {standard.spell(figure.real)} for real rows"
        detail += f" ({figure.about})" if figure.about else ""
    return Check(
        name=figure.name,
        passed=not (failed or inconclusive),
        detail=detail,
        inconclusive=inconclusive,
        level=settings.level(figure.name),
        allowed=allowed,
        figure=figure,
    )
