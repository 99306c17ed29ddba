"""Whether a run reuses a model or trains one.

The published manifests say which models are in use, and nothing else does. So a model becomes current in the step that
publishes its batch, a rollback takes it back, and a backfill leaves later dates with theirs.
"""

import datetime
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.runs.run import Choice, Run
from synthouse.pipeline.schema.changes import differences
from synthouse.pipeline.targets.manifest import Manifest
from synthouse.synth.audit.drift import find_drift
from synthouse.synth.audit.gate import Outcome
from synthouse.synth.audit.metrics.results import Figure
from synthouse.synth.columns import Key
from synthouse.synth.errors import InputError
from synthouse.synth.identifiers.shapes import Shape
from synthouse.synth.model.card import ModelCard
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.settings import TableSettings
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath

PROVENANCE = "provenance.json"


class Provenance(Document):
    """Lies beside a model: what it was trained for, and what the audit of its first batch found."""

    table: str
    date: datetime.date
    seed: int
    settings: TableConfig
    outcome: Outcome
    privacy: list[Figure]  # later batches inherit these

    @staticmethod
    def of(model: StoragePath) -> "Provenance | None":
        """None for a model of the Python API, or of format 1 or 2."""
        return Provenance.read(model / PROVENANCE) if (model / PROVENANCE).exists() else None


def choose_model(run: Run, profile: Profile) -> Choice:
    """`profile` is of the source as it is now."""
    own, retrain = run.target.manifest(), run.settings.retrain
    if own and own.model and own.run == run.order.id and not _why_unusable(own.model, run, profile):
        return Choice(model=own.model, reason="this date was published from it, and its input is unchanged")
    if retrain == "always":
        return Choice(model=None, reason="retrain is always")
    objections = []
    for model in dict.fromkeys(manifest.model for manifest in _in_use(run) if manifest.model):
        objection = _why_unusable(model, run, profile)
        if not objection and retrain == "never":
            return Choice(model=model, reason="retrain is never")
        if not (objection := objection or _why_stale(model, run, profile)):
            return Choice(model=model, reason="no drift")
        objections.append(objection)
    if objections and retrain == "never":
        raise InputError(f"retrain is never, but {objections[0]}. Run once with retrain: on_drift.")
    return Choice(model=None, reason=objections[0] if objections else "there is no current model")


def _in_use(run: Run) -> Iterator[Manifest]:
    """The batches whose models are worth a try, the likeliest first."""
    for targets in run.target.around(run.order.date):
        manifests = (manifest for target in targets if (manifest := target.manifest()))
        if passed := next((manifest for manifest in manifests if manifest.verdict.outcome != "refused"), None):
            yield passed


def _why_unusable(model: StoragePath, run: Run, profile: Profile) -> str | None:
    try:
        card, provenance = ModelCard.of(model), Provenance.of(model)
    except InputError as error:
        return f"the current model cannot be used: {str(error).rstrip('.')}"
    if provenance is None:
        return "the current model has no audit stored with it"
    if card.may_hold_people and run.settings.retrain != "never":
        return "the current model is from an older release, which did not look for subjects"
    then, now = _shaping(provenance.settings, provenance.seed), _shaping(run.settings, run.order.seed)
    if changed := sorted(key for key in then | now if then.get(key) != now.get(key)):
        return f"the config has changed in {', '.join(changed)}"
    if found := differences(card.profile.arrow_schema, profile.arrow_schema):
        return f"the schema has changed: {'; '.join(found)}"
    for old, new in zip_longest(card.profile.links, profile.links):
        if not (old and new and (old.reference, old.keys_digest) == (new.reference, new.keys_digest)):
            return f"the columns or the keys of {(new or old).reference.table} have changed"
    if _lasting_keys(card.profile) != _lasting_keys(profile):
        return "the table has begun or ceased to only grow"
    return None


def _lasting_keys(profile: Profile) -> set[str]:
    return {name for name, plan in profile.plans.items() if isinstance(plan, Key) and plan.is_lasting}


def _shaping(table: TableConfig, seed: int) -> dict[str, Any]:
    """The settings that a model depends on."""
    settings = table.model_dump(
        include=set(TableSettings.model_fields), exclude={"model": {"device", "threads"}}, exclude_defaults=True
    )
    window = table.window and (table.window.column, table.window.timezone)
    return {key: value for key, value in settings.items() if value} | {"seed": seed, "window": window}


def _why_stale(model: StoragePath, run: Run, profile: Profile) -> str | None:
    settings, provenance = run.settings, Provenance.read(model / PROVENANCE)
    if (age := (run.order.date - provenance.date).days) > settings.max_model_age_days:
        return f"the current model is {age} days old, and max_model_age_days is {settings.max_model_age_days}"
    drift = find_drift(ModelCard.of(model).profile, profile, settings, settings.drift)
    return drift and f"drift: {drift}"


class KeyShapes(Document):
    shapes: dict[str, Shape]  # by column and type


def with_enduring_keys(profile: Profile, record: StoragePath) -> Profile:
    """For a table that is windowed, or only grows.

    Each key keeps the shape that the table's first run gave it. In another, two numbers could be spelled alike.
    """
    keys = {
        f"{plan.name}: {plan.field.type}": plan
        for plan in profile.plans.values()
        if isinstance(plan, Key) and plan.kind == "key" and plan.shape and plan.name not in profile.from_parents
    }
    with hold_lock(record.with_suffix(".lock")):
        shapes = KeyShapes.read(record).shapes if record.exists() else {}
        shapes = {name: plan.shape for name, plan in keys.items() if plan.shape} | shapes
        KeyShapes(shapes=shapes).write(record)
    how = {"is_dated" if profile.timeline else "is_lasting": True}
    enduring = {plan.name: plan.replace(shape=shapes[name], **how) for name, plan in keys.items()}
    return profile.replace(
        columns=[each.replace(plan=enduring.get(each.plan.name, each.plan)) for each in profile.columns]
    )
