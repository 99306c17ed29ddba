"""What was decided, in words, for `init`, the report and the summary of a run."""

from synthouse.pipeline.report import Decisions
from synthouse.pipeline.runs.model_choice import Provenance
from synthouse.pipeline.runs.run import Run
from synthouse.synth.audit.gate import Verdict
from synthouse.synth.columns import MadeUp
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.engines.training_log import TrainingLog
from synthouse.synth.model.card import ModelCard
from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.link import Link
from synthouse.synth.rules.base import Rule, percent
from synthouse.synth.settings import RebalanceSettings
from synthouse.synth.window.timeline import ANCHOR

BY_CLASS = "Columns and pairs are also compared class by class. Charts show the rows at the source's shares."


def own_columns(profile: Profile) -> list[ColumnProfile]:
    return [column for column in profile.columns if column.plan.name not in {*profile.joined_columns, SUBJECT}]


def describe_link(link: Link) -> str:
    reference, names = link.reference, ", ".join(field.name for field in link.attributes)
    how = {
        "main": "rows are made for each" + f", given its {names}" * bool(names),
        "other": "chosen" + f" by its {names}" * bool(link.cells.forks),
        "listed": "as a category",
    }
    fate = "become null" if reference.may_be_null else "are left out" if reference.role == "main" else "get a parent"
    orphans = f"; the source's orphans ({percent(link.orphan_share)}) {fate}" * bool(link.orphan_share)
    return f"key of {reference.table}, {how[reference.role]}{orphans}"


def describe_column(column: ColumnProfile, profile: Profile) -> str:
    plan, timeline = column.plan, profile.timeline
    for link in profile.links:
        if plan.name in (link.reference.column, link.reference.line):
            return "line number" if plan.name == link.reference.line else describe_link(link)
    if timeline and plan.name in timeline.parts:
        return f"{timeline.parts[plan.name].name} of {timeline.parts[plan.name].of}"
    if timeline and plan.name == timeline.dating.column and timeline.dating.spelling:
        return "the batch's date"
    if plan.name not in profile.drawn:
        return "by rule"
    if isinstance(plan, MadeUp):
        return plan.describe() + ("" if plan.reason == "declared" else f"; recognised by {plan.reason}")
    notes = {
        "moves with the date": timeline and plan.name in timeline.stamps,
        "stored as text": column.spelled_with,
        f"rare values replaced in {column.replaced:,} of {column.rows:,} rows": column.replaced,
        "KEEPS ITS REAL VALUES as a label, stratum or partition, but looks like identifiers": column.exposed,
    }
    return "; ".join([plan.describe(), *(note for note, holds in notes.items() if holds)])


def may_be_public(column: ColumnProfile, profile: Profile) -> bool:
    """Whether its values were made up to be safe, although they may be codes or names that anyone can know."""
    plan = column.plan
    return isinstance(plan, MadeUp) and plan.reason != "declared" and plan.name in profile.drawn


def describe_rule(rule: Rule) -> str:
    return f"{rule.name} ({rule.describe()})"


def decisions_of(profile: Profile) -> Decisions:
    return Decisions(
        columns=[
            (each.plan.name, str(each.plan.field.type), describe_column(each, profile)) for each in own_columns(profile)
        ],
        rules=list(map(describe_rule, profile.rules)),
    )


def describe_choice(run: Run) -> str:
    if run.trains:
        return f"trained by this run ({run.choice().reason})"
    provenance = Provenance.of(run.model)
    return f"reused{f' from {provenance.date}' if provenance else ''} ({run.choice().reason})"


def facts_of(run: Run, card: ModelCard) -> dict[str, str]:
    """What a report says beside its verdict."""
    order, window = run.order, run.settings.window
    origin = "the model alone" if order.model else f"a source of {order.source_rows:,}"
    facts = {
        "Batch": f"{run.rows:,} rows for {order.date}, from {origin}",
        "Warning": " ".join(order.warnings),
        "Window": window and f"{window.lookback_days} days of {window.column}, shown as if each row were of {ANCHOR}",
        "Model": f"{describe_choice(run)}: {describe_training(card.engine, card.training)}",
        "Privacy": None if run.trains else "The checks are those of the model's first batch.",
        "Protection": card.profile.policy.describe(),
        "Rebalanced": card.rebalance and f"{describe_rebalance(card.rebalance)}. {BY_CLASS}",
    }
    return {name: fact for name, fact in facts.items() if fact}


def describe_rebalance(asked: RebalanceSettings) -> str:
    method = {"conditional": "conditional generation", "htte": "HTTE on generated rows"}[asked.method]
    if asked.shares == "balanced":
        return f"{asked.column} to equal shares, by {method}"
    return (
        f"{asked.column} to {', '.join(f'{share:.4g} of {name}' for name, share in asked.shares.items())}, by {method}"
    )


def describe_training(engine: str, training: TrainingLog) -> str:
    steps = f"{training.steps:,} steps" + (" (cut short by max_minutes)" * training.out_of_time)
    return f"{engine} on {training.sample_rows:,} rows, {steps} on the {training.device}"


def describe_verdict(verdict: Verdict) -> str:
    outcome = {
        "passed": f"passed {sum(check.passed for check in verdict.checks)} checks",
        "warned": "passed, with warnings",
        "inconclusive": "is inconclusive",
        "refused": "refused the batch" + ", but audit.enforce is false" * (not verdict.enforced),
    }
    reasons = "; ".join(f"{check.name}: {check.detail}" for check in verdict.reasons)
    has_people = any(check.name == "real_combinations" and check.failed for check in verdict.checks)
    advice = (
        "If these columns describe people, name the one that identifies them in privacy.subject. "
        "If they describe nobody, give them public: true"
    )
    return ". ".join(filter(None, [outcome[verdict.outcome], reasons, advice * has_people]))
