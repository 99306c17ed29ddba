"""Describes profiles, models and verdicts in words, for the report, the summary of a run and `synthouse init`."""

from collections.abc import Sequence

from synthouse.pipeline.report.page import Decisions
from synthouse.pipeline.runs.producers import RunModel
from synthouse.pipeline.runs.provenance import Provenance
from synthouse.pipeline.runs.run import Run
from synthouse.synth.audit.checks import CHECK_DEFINITIONS
from synthouse.synth.audit.gate import Verdict
from synthouse.synth.columns import MadeUp
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.history.structure import History
from synthouse.synth.model.card import ModelCard
from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.aggregates import Aggregate
from synthouse.synth.relational.agreements import Agreement
from synthouse.synth.relational.discovery import repeat_name
from synthouse.synth.relational.link import Link
from synthouse.synth.rules.base import join_names, percent
from synthouse.synth.settings import RebalanceSettings
from synthouse.synth.window.timeline import REFERENCE_DATE

BY_CLASS = "Columns and pairs are also compared class by class. Charts show the rows at the source's shares."


def own_columns(profile: Profile) -> list[ColumnProfile]:
    """Return the table's own columns, without those that a join with its parents added."""
    return [column for column in profile.columns if column.encoder.name not in {*profile.joined_columns, SUBJECT}]


def describe_link(link: Link) -> str:
    reference, names = link.reference, ", ".join(field.name for field in link.attributes)
    how = {
        "main": f"rows are made for each, given its {names}" if names else "rows are made for each",
        "other": f"chosen by its {names}" if link.cells.forks else "chosen",
        "lookup": "as a category",
        "self": "as a forest of the source's depth and breadth",
        "deferred": "filled in last",
    }
    matches = "".join(f"; {_describe_agreement(link, each)}" for each in link.matches if each not in reference.required)
    fate = "become null" if reference.may_be_null else "are left out" if reference.role == "main" else "get a parent"
    orphans = f"; the source's orphans ({percent(link.orphan_share)}) {fate}" if link.orphan_share else ""
    return f"key of {reference.table}, {how[reference.role]}{matches}{orphans}"


def _describe_agreement(link: Link, agreement: Agreement) -> str:
    theirs = ", ".join(map(link.reference.in_child, agreement.theirs))
    return f"{', '.join(agreement.own)} = {theirs}" + (
        "" if agreement.is_certain else f" in {percent(agreement.share)}"
    )


def describe_rules(profile: Profile, aggregates: Sequence[Aggregate]) -> list[str]:
    """Return a line for each rule within a row or a history, each repeat of a parent's column and each aggregate."""
    lines = [f"{rule.name} ({rule.describe()})" for rule in profile.rules]
    lines += describe_history(profile.history) if profile.history else []
    for link in profile.links:
        for repeat in link.repeats:
            share = "" if repeat.is_certain else f"; in {percent(repeat.share)} of the rows"
            lines.append(f"{repeat_name(link.reference, repeat)} (found{share})")
    return lines + [f"{each.name} ({'declared' if each.declared else 'found'})" for each in aggregates]


def describe_history(history: History) -> list[str]:
    lines = []
    for level in (level for level in history.in_drawing_order if level.key):
        if others := [name for name in level.columns if name != level.key]:
            lines.append(f"each {level.key} keeps one {join_names(others)} (found)")
    parents = [", ".join(history.parent_key), *(level.key for level in history.levels)]
    for level, parent in zip(history.levels, parents, strict=False):
        if parent and (level.is_sequential or level.order_by):
            order = f" in the order of {', '.join(level.order_by)}" if level.order_by else ""
            how = "each knowing those before it" if level.is_sequential else "independently"
            lines.append(
                f"the {f'values of {level.key}' if level.key else 'rows'} of each {parent} are drawn{order}, {how}"
            )
    lines += [f"{each.name} ({'declared' if each.declared else 'found'})" for each in history.totals]
    if sister := history.sister:
        lines.append(f"{sister.name} (found; by {join_names(sister.columns)}, in {percent(sister.share)} of the rows)")
    return lines + [f"{each.name} (found)" for each in history.continuations]


def describe_column(column: ColumnProfile, profile: Profile) -> str:
    encoder, timeline = column.encoder, profile.timeline
    for link in profile.links:
        if encoder.name in (*link.reference.sets, link.line):
            return "line number" if encoder.name == link.line else describe_link(link)
    if timeline and encoder.name in timeline.parts:
        return f"{timeline.parts[encoder.name].name} of {timeline.parts[encoder.name].of}"
    if timeline and encoder.name == timeline.date_column.column and timeline.date_column.format:
        return "the batch's date"
    if profile.history and any(each.column == encoder.name for each in profile.history.totals):
        return "running total"
    if encoder.name not in profile.drawn:
        return "by rule"
    if profile.is_made_up and not isinstance(encoder, MadeUp):
        return "as in the source" if encoder.name in profile.policy.public else "made up"
    if isinstance(encoder, MadeUp):
        return encoder.describe() + ("" if encoder.reason == "declared" else f"; recognised by {encoder.reason}")
    spelling = profile.conversions.spellings.get(encoder.name)
    notes = {
        "moves with the date": timeline and encoder.name in timeline.shifted_columns,
        spelling.describe() if spelling else "": spelling,
        "day and month cannot be told apart, so give format": getattr(spelling, "is_ambiguous", False),
        f"rare values replaced in {column.replaced:,} of {column.rows:,} rows": column.replaced,
        "KEEPS ITS REAL VALUES as a label, stratum or partition, but looks like identifiers": column.exposed,
    }
    return "; ".join([encoder.describe(), *(note for note, holds in notes.items() if holds)])


def may_be_public(column: ColumnProfile, profile: Profile) -> bool:
    """Whether a column is made up only as a precaution, so that the user may want to declare it public."""
    encoder = column.encoder
    is_precaution = isinstance(encoder, MadeUp) and encoder.reason != "declared"
    return is_precaution and encoder.name in profile.drawn and not profile.is_made_up


def warnings_of(run: Run, card: ModelCard) -> str:
    """Return all that a user should know about a generated batch besides its verdict, or ""."""
    return " ".join(filter(None, [*run.spec.warnings, model_warning(run, card)]))


def model_warning(run: Run, card: ModelCard) -> str:
    """Return the warnings that are known only once the source has been profiled, or ""."""
    made_up = (
        f"The source has {run.spec.source_rows:,} rows, which is too few rows or subjects to learn from without "
        "revealing them, so the twin's rows are made up. If the table is public, give it copy: true."
    )
    if not run.spec.source_rows:
        made_up = "The source has no rows" + (
            ", so the twin's rows are made up." if run.rows else ", so the twin has none."
        )
    return made_up if run.model.choice().is_made_up else " ".join(card.profile.conversions.warnings())


def decisions_of(profile: Profile, aggregates: Sequence[Aggregate] = ()) -> Decisions:
    return Decisions(
        columns=[
            (each.encoder.name, str(each.encoder.field.type), describe_column(each, profile))
            for each in own_columns(profile)
        ],
        rules=describe_rules(profile, aggregates),
    )


def describe_choice(model: RunModel) -> str:
    if model.is_new:
        return f"trained by this run ({model.choice().reason})"
    provenance = Provenance.of(model.path)
    return f"reused{f' from {provenance.date}' if provenance else ''} ({model.choice().reason})"


def facts_of(run: Run, card: ModelCard) -> dict[str, str]:
    """Return the labelled sentences that a report shows under its verdict."""
    spec, window = run.spec, run.settings.window
    origin = "the model alone" if spec.model else f"a source of {spec.source_rows:,}"
    facts = {
        "Batch": f"{run.rows:,} rows for {spec.date}, from {origin}",
        "Warning": warnings_of(run, card),
        "Window": window
        and f"{window.lookback_days} days of {window.column}, shown as if each row were of {REFERENCE_DATE}",
        "Model": f"{describe_choice(run.model)}: {describe_training(card)}",
        "Privacy": None if run.model.is_new else "The checks are those of the model's first batch.",
        "Protection": card.profile.policy.describe(),
        "Rebalanced": card.rebalance and f"{describe_rebalance(card.rebalance)}. {BY_CLASS}",
    }
    return {name: fact for name, fact in facts.items() if fact}


def describe_rebalance(rebalance: RebalanceSettings) -> str:
    method = {"conditional": "conditional generation", "htte": "HTTE on generated rows"}[rebalance.method]
    if rebalance.shares == "balanced":
        return f"{rebalance.column} to equal shares, by {method}"
    shares = ", ".join(f"{share:.4g} of {name}" for name, share in rebalance.shares.items())
    return f"{rebalance.column} to {shares}, by {method}"


def describe_training(card: ModelCard) -> str:
    engines, training = dict.fromkeys([level.engine for level in card.levels] or [card.engine]), card.training
    steps = f"{training.steps:,} steps" + (" (cut short by max_minutes)" if training.out_of_time else "")
    return f"{' and '.join(engines)} on {training.sample_rows:,} rows, {steps} on the {training.device}"


def describe_verdict(verdict: Verdict) -> str:
    outcome = {
        "passed": f"passed {sum(check.passed for check in verdict.checks)} checks",
        "warned": "passed, with warnings",
        "inconclusive": "is inconclusive",
        "refused": "refused the batch" if verdict.enforced else "refused the batch, but audit.enforce is false",
    }
    reasons = "; ".join(f"{check.name}: {check.detail}" for check in verdict.reasons)
    has_people = any(check.name == "real_combinations" and check.failed for check in verdict.checks)
    advice = CHECK_DEFINITIONS["real_combinations"].advice.rstrip(".")
    return ". ".join(filter(None, [outcome[verdict.outcome], reasons, advice if has_people else None]))
