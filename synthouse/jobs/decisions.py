"""What the profile decided, in words, for `init` and for the summary of a run."""

from synthouse.synth.columns import MadeUp
from synthouse.synth.profile import ColumnProfile, Profile
from synthouse.synth.rules.base import Rule


def describe_column(column: ColumnProfile, profile: Profile) -> str:
    plan = column.plan
    if plan.name not in profile.drawn:
        return "by rule"
    if isinstance(plan, MadeUp):
        return plan.describe() + ("" if plan.reason == "declared" else f"; recognised by {plan.reason}")
    notes = {
        "stored as text": column.spelled_with,
        f"rare values replaced in {column.replaced:,} of {column.rows:,} rows": column.replaced,
        "KEEPS ITS REAL VALUES as a label, stratum or partition, but looks like identifiers": column.exposed,
    }
    return "; ".join([plan.describe(), *(note for note, holds in notes.items() if holds)])


def may_be_public(column: ColumnProfile, profile: Profile) -> bool:
    """Whether its values were made up to be safe, although they may be codes or names that anyone can know."""
    plan = column.plan
    is_guess = isinstance(plan, MadeUp) and plan.reason != "declared" and plan.name in profile.drawn
    return is_guess and column.distinct < column.rows - column.nulls and column.cover > 0


def describe_rule(rule: Rule) -> str:
    return f"{rule.name} ({rule.describe()})"
