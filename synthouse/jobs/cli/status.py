"""`synthouse status`: what is published, from which model, and how the latest runs ended."""

import datetime

from rich.console import Console
from rich.table import Table

from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.runs.provenance import Provenance
from synthouse.pipeline.runs.run import Run, list_runs
from synthouse.pipeline.runs.upgrade_warnings import older_rows_warning
from synthouse.pipeline.tables.plans import plan_table
from synthouse.pipeline.targets.manifest import Manifest
from synthouse.synth.errors import InputError


def print_status(config: Config, name: str, max_runs: int, console: Console) -> None:
    plan = plan_table(config, name)
    published = [manifest for target in plan.published_targets() if (manifest := target.manifest())]
    console.print(f"{name}: {plan.table.destination}", soft_wrap=True)
    for label, text in _facts(published, plan.is_windowed).items():
        console.print(f"  {label:<11}{text}", soft_wrap=True)

    runs = list_runs(config.workdir, name)[::-1][:max_runs]
    listed = Table("  date", "state", "rows", "audit", "model", "last active", box=None, pad_edge=False)
    for run in runs:
        verdict = run.verdict().outcome if run.stages.is_finished("audit") else ""
        listed.add_row(
            f"  {run.spec.date}", _state(run), f"{run.rows:,}", verdict, _model(run), _ago(run.folder.last_active)
        )
    if runs:
        console.print("", listed)
    for run in runs:
        if not run.is_published and (failure := run.stages.failure()):
            console.print(f"  {run.spec.date}, {failure.stage}: {failure.message}", soft_wrap=True)
    console.print()


def _facts(published: list[Manifest], is_windowed: bool) -> dict[str, str]:
    if not published:
        return {"Published": "nothing yet"}
    first, latest = published[0], published[-1]
    facts = {"Published": f"{latest.rows:,} rows for {latest.date}, {_ago(latest.published_at)}"}
    if is_windowed:
        days = (first.date + datetime.timedelta(day) for day in range((latest.date - first.date).days))
        missing = sorted(set(days) - {manifest.date for manifest in published})
        gaps = f"; {len(missing):,} missing, the latest {missing[-1]}" if missing else ""
        facts["Dates"] = (
            f"{len(published):,} from {first.date}, with {sum(each.rows for each in published):,} rows{gaps}"
        )
    facts["Audit"] = f"{latest.verdict.outcome}; {latest.verdict.report or 'no report'}"
    current = next((manifest for manifest in reversed(published) if manifest.verdict.outcome != "refused"), None)
    facts["Model"] = _describe_model(current) if current else "none has passed the audit"
    warning = older_rows_warning(published, is_windowed)
    return facts | ({"Warning": warning} if warning else {})


def _describe_model(manifest: Manifest) -> str:
    if manifest.model is None:
        return "none: it is a copy"
    try:
        provenance = Provenance.of(manifest.model)
    except InputError as error:
        return str(error)
    if not manifest.model.exists():
        return f"{manifest.model} is gone, so the next run trains"
    date = provenance.date if provenance else manifest.date
    return f"of {date}, {(datetime.datetime.now(datetime.UTC).date() - date).days:,} days old; {manifest.model}"


def _state(run: Run) -> str:
    if run.is_published:
        return "published"
    if run.lock.is_held:
        return "running"
    if failure := run.stages.failure():
        return f"failed in {failure.stage}"
    if run.stages.is_finished("publish"):
        return "replaced"
    finished = list(run.stages.seconds())
    return f"unfinished, {finished[-1]} done" if finished else "unfinished, no stage done"


def _model(run: Run) -> str:
    if not run.model.is_chosen:
        return ""
    return f"{'new' if run.model.is_new else 'reused'}: {run.model.choice().reason}"


def _ago(moment: datetime.datetime) -> str:
    minutes = int((datetime.datetime.now(datetime.UTC) - moment).total_seconds() // 60)
    if minutes < 120:
        return f"{minutes} min ago"
    return f"{minutes // 60} h ago" if minutes < 48 * 60 else f"{minutes // (24 * 60)} days ago"
