"""Warnings about models and rows from releases that did not look for subjects, and so may hold real people."""

import datetime

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.targets import Target
from synthouse.pipeline.targets.manifest import Manifest

WHY = "an older release, which did not find the people who repeat in a table, and may hold real people"
SEE = "See the upgrade step in docs/privacy.md."


def older_model_warning(remedy: str) -> str:
    return f"The model was trained by {WHY}. {remedy} {SEE}"


def older_rows_warning(manifests: list[Manifest], is_windowed: bool) -> str | None:
    """For the published versions of one table, in the order of their dates."""
    older = [manifest for manifest in manifests if manifest.may_hold_people]
    if not older:
        return None
    dates = f" ({len(older):,} of its dates, from {older[0].date} to {older[-1].date})" if is_windowed else ""
    return f"The table has rows{dates} that come from a model of {WHY}. {SEE}"


def run_warnings(table: TableConfig, target: Target, date: datetime.date, keeps_rows: bool) -> list[str]:
    """For a run that goes on with an older model, or leaves that model's rows in the table."""
    if table.is_copied:
        return []
    warnings, nearest = [], target.nearest_manifest(date)
    if table.retrain == "never" and nearest and nearest.has_older_model:
        warnings.append(older_model_warning("retrain is never, so it stays in use. Run once with retrain: on_drift."))
    others = [each for other, each in target.dates().items() if other != date] if target.unit else [target] * keeps_rows
    kept = older_rows_warning([manifest for each in others if (manifest := each.manifest())], bool(target.unit))
    return warnings + ([kept] if kept else [])
