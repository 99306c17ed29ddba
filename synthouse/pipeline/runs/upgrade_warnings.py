"""Warnings about models and rows from releases that did not look for subjects, and so may hold real people."""

from synthouse.pipeline.runs.spec import RunSpec
from synthouse.pipeline.tables.plans import TablePlan
from synthouse.pipeline.targets import Target
from synthouse.pipeline.targets.manifest import Manifest

WHY = "an older release, which did not find the people who repeat in a table, and may hold real people"
SEE = "See the upgrade step in docs/how-to/upgrade.md."


def older_model_warning(remedy: str) -> str:
    return f"The model was trained by {WHY}. {remedy} {SEE}"


def older_rows_warning(manifests: list[Manifest], is_windowed: bool) -> str | None:
    """Return a warning if any of these manifests of one table, in the order of their dates, lists such rows."""
    older = [manifest for manifest in manifests if manifest.may_hold_people]
    if not older:
        return None
    dates = f" ({len(older):,} of its dates, from {older[0].date} to {older[-1].date})" if is_windowed else ""
    return f"The table has rows{dates} that come from a model of {WHY}. {SEE}"


def upgrade_warnings(plan: TablePlan, target: Target, spec: RunSpec) -> list[str]:
    """Return warnings for a run that goes on with an older model, or leaves that model's rows in the table."""
    warnings, nearest = [], target.nearest_manifest(spec.date)
    if plan.table.retrain == "never" and nearest and nearest.has_older_model:
        warnings.append(older_model_warning("retrain is never, so it stays in use. Run once with retrain: on_drift."))
    retained = plan.retained_targets(spec.date, appends=spec.published_rows > 0)
    if warning := older_rows_warning(
        [manifest for each in retained if (manifest := each.manifest())], plan.is_windowed
    ):
        warnings.append(warning)
    return warnings
