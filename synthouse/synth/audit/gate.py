"""The gate, which turns the audit's figures (see `metrics.results`) into a verdict.

A check fails only if its figure's excess is beyond both the check's limit and the *margin*, the most that sampling
noise could explain. The margin grows with the number of comparisons, so that false alarms stay rare in all checks
together.
"""

from statistics import NormalDist
from typing import Annotated, Literal

from pydantic import Field, field_validator

from synthouse.synth.audit.checks import CHECK_DEFINITIONS
from synthouse.synth.audit.metrics.results import Figure
from synthouse.synth.errors import suggest
from synthouse.synth.settings import ConfigSection
from synthouse.synth.storage.documents import Document, Record
from synthouse.synth.storage.paths import PathField

FALSE_ALARMS = 0.01  # the share of honest tables in which noise alone carries any figure past its margin
Level = Literal["error", "warning", "off"]
Outcome = Literal["passed", "warned", "inconclusive", "refused"]


class Threshold(ConfigSection):
    """The config's overrides for one check."""

    limit: Annotated[float, Field(ge=0, le=1)] | None = None
    level: Level | None = None


class AuditSettings(ConfigSection):
    """The `audit` section of a table's config."""

    enforce: bool = True  # if false, a refused batch is published all the same
    strict: bool = False  # if true, an inconclusive check of level "error" refuses the batch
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
        """Return a check's level. By default, fidelity checks are warnings and all others are errors."""
        return self.checks.get(name, Threshold()).level or (
            "warning" if CHECK_DEFINITIONS[name].group == "fidelity" else "error"
        )

    def limit(self, name: str) -> float:
        """Return the excess that a check tolerates: the config's limit, or else its default."""
        limit = self.checks.get(name, Threshold()).limit
        return CHECK_DEFINITIONS[name].limit if limit is None else limit


class Check(Record):
    """The result of one check. It has passed, has failed, or is inconclusive."""

    name: str
    passed: bool
    detail: str
    inconclusive: bool = False
    level: Level = "error"
    allowed: float = 0  # the largest excess that does not fail: the limit or the margin, whichever is larger
    figure: Figure | None = None  # None in format 1

    @property
    def failed(self) -> bool:
        return not (self.passed or self.inconclusive)


class Verdict(Document):
    """The results of all checks on one batch, and the outcome that follows from them."""

    checks: list[Check]
    outcome: Outcome = "passed"
    enforced: bool = True
    report: PathField | None = None

    @property
    def blocks(self) -> bool:
        """Whether the batch must not be published."""
        return self.enforced and self.outcome == "refused"

    @property
    def reasons(self) -> list[Check]:
        """The checks that explain the outcome: failed errors, then failed warnings, then inconclusive errors."""
        found = [check for check in self.checks if check.failed or (check.inconclusive and check.level == "error")]
        return sorted(found, key=lambda check: (check.inconclusive, check.level != "error"))


def judge(figures: list[Figure], settings: AuditSettings) -> Verdict:
    """Check each figure whose check is not switched off, and return the verdict."""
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
    """Judge one figure. `false_alarms` is its part of the chance that noise alone fails some check."""
    definition = CHECK_DEFINITIONS[figure.name]
    margin = -NormalDist().inv_cdf(false_alarms / figure.tests) * figure.error
    allowed = max(settings.limit(figure.name), margin)
    failed = figure.excess > allowed
    inconclusive = not failed and (figure.value is None or margin > definition.resolution)
    if figure.value is None:
        detail = figure.about
    elif inconclusive:
        detail = f"too few rows or subjects: noise could hide an excess of {definition.format(margin)}"
    else:
        detail = definition.format(figure.value)
        if figure.real is not None:
            detail += f" against {definition.format(figure.real)} for real rows"
        if figure.about:
            detail += f" ({figure.about})"
        if failed:
            detail += f", where it should be {definition.limit_for(figure, allowed).bound}"
    return Check(
        name=figure.name,
        passed=not (failed or inconclusive),
        detail=detail,
        inconclusive=inconclusive,
        level=settings.level(figure.name),
        allowed=allowed,
        figure=figure,
    )
