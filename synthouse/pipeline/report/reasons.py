"""The reasons for the warehouse's verdict, in plain sentences. Tables that share a reason share its sentence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import get_args

from synthouse.pipeline.report.table_summary import TableSummary
from synthouse.pipeline.sql.results import AssertionResult, QueryResult
from synthouse.synth.audit.checks import CHECK_DEFINITIONS
from synthouse.synth.audit.gate import Check, Outcome
from synthouse.synth.storage.documents import Record

SEVERITY: tuple[Outcome, ...] = get_args(Outcome)  # the best first
MAX_NAMES = 8


class Reason(Record):
    outcome: Outcome  # the best verdict that the warehouse can get with this reason
    text: str
    measured: str = ""  # the figures of a failed check


def reasons_for(tables: list[TableSummary], statements: Sequence[AssertionResult | QueryResult]) -> list[Reason]:
    """Return the reasons, the gravest first."""
    found = [*_statements(statements), *_states(tables), *_doubts(tables), *_copies(tables)]
    reasons = [*_failed_checks(tables), *(Reason(outcome=outcome, text=text) for outcome, text in found)]
    if all(each.outcome in ("passed", "warned") for each in reasons) and not all(each.is_copied for each in tables):
        text = "The audits found no copying of real rows or real people in any generated table."
        reasons.insert(0, Reason(outcome="passed", text=text))
    return sorted(reasons, key=lambda reason: -SEVERITY.index(reason.outcome))


def _failed_checks(tables: list[TableSummary]) -> Iterator[Reason]:
    failed: dict[tuple[str, str], dict[str, Check]] = defaultdict(dict)
    for table in tables:
        for check in (each for each in table.verdict.checks if each.failed) if table.verdict else ():
            failed[check.name, check.level][table.name] = check
    for (name, level), checks in failed.items():
        definition, [(first, check), *others] = CHECK_DEFINITIONS[name], checks.items()
        measured = f"{definition.meaning}{f', in {first}' * bool(others)}: {check.detail}"
        outcome: Outcome = "refused" if level == "error" else "warned"
        yield Reason(
            outcome=outcome, text=f"In {_named(list(checks))}, the twin {definition.fault}.", measured=f"{measured}."
        )


def _statements(statements: Sequence[AssertionResult | QueryResult]) -> Iterator[tuple[Outcome, str]]:
    for each in statements:
        is_binding = isinstance(each, AssertionResult) or each.level == "error"
        if each.outcome != "passed":
            yield each.outcome if is_binding else "warned", f"{each.describe()}."


def _states(tables: list[TableSummary]) -> Iterator[tuple[Outcome, str]]:
    for table in [each for each in tables if each.state == "failed"][:MAX_NAMES]:
        yield "inconclusive", f"The run of {table.name} failed: {table.failure.rstrip('.')}."
    if unpublished := [each for each in tables if each.state not in ("published", "never run")]:
        kept = [each.name for each in unpublished if each.published]
        fate = f"An earlier version of {_named(kept)} stays in place" if kept else "Nothing was published before"
        is_refused = any(each.state == "refused" for each in unpublished)
        text = f"The latest run of {_named([each.name for each in unpublished])} published nothing. {fate}."
        yield "refused" if is_refused else "inconclusive", text
    if names := [each.name for each in tables if each.state == "never run"]:
        yield "inconclusive", f"There is no run of {_named(names)} in this workdir, so there is nothing to judge."
    published = {each.name: each.published for each in tables if each.published}
    if names := [name for name, each in published.items() if "refused" in each.outcomes]:
        yield "refused", f"Refused rows of {_named(names)} are published all the same, because audit.enforce is false."
    if names := [name for name, each in published.items() if each.may_hold_people]:
        yield "refused", f"Rows of {_named(names)} come from a release that did not look for subjects, and may be real."


def _doubts(tables: list[TableSummary]) -> Iterator[tuple[Outcome, str]]:
    def is_unjudged(table: TableSummary) -> bool:
        lacks_audit = table.state == "published" and table.verdict is None
        return (
            lacks_audit
            or table.status == "not judged"
            or bool(table.published and "inconclusive" in table.published.outcomes)
        )

    if names := [each.name for each in tables if is_unjudged(each)]:
        yield (
            "inconclusive",
            f"The audit could not judge {_named(names)}. With so few rows or subjects, its privacy checks cannot tell "
            "a copy from a coincidence. Such a table is published unless it has audit: {strict: true}, so look at its "
            "rows and at its real values below before you share it.",
        )
    if names := [each.name for each in tables if each.is_unprotected]:
        yield "inconclusive", f"Protection is off in {_named(names)}, so even one person's own values are kept."
    if names := [each.name for each in tables if each.loosened_checks and not each.is_copied]:
        yield "inconclusive", f"The config weakens or switches off privacy checks in {_named(names)}."
    if names := [f"{table.name}.{x.column}" for table in tables for x in table.inventory if x.looks_personal]:
        yield "inconclusive", f"Real values that look like identifiers or personal data are kept in {_named(names)}."


def _copies(tables: list[TableSummary]) -> Iterator[tuple[Outcome, str]]:
    if names := [each.name for each in tables if each.copies_people]:
        yield "inconclusive", f"The real rows of {_named(names)} are copied, and they seem to describe people."
    if names := [each.name for each in tables if each.is_copied and not each.copies_people]:
        yield "passed", f"The real rows of {_named(names)} are copied, because the config says that they are public."
    generated = (each for each in tables if not (each.is_copied or each.is_unprotected))
    columns = {f"{table.name}.{x.column}": x for table in generated for x in table.inventory}
    if names := [name for name, each in columns.items() if each.keeps_rare_values and not each.looks_personal]:
        yield "passed", f"All real values of {_named(names)} are kept, because the config says that they are public."


def _named(names: list[str]) -> str:
    if len(names) > MAX_NAMES:
        names = [*names[: MAX_NAMES - 1], f"{len(names) - MAX_NAMES + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
