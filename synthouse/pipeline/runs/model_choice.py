"""Decides whether a run reuses a model or trains one.

Only the published manifests say which models are in use. So a model becomes current when its batch is published, a
rollback restores the earlier model, and a backfill does not change the models of later dates.
"""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.runs.producers import ModelChoice
from synthouse.pipeline.runs.provenance import PROVENANCE, Provenance
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.schema.changes import differences
from synthouse.pipeline.targets.manifest import Manifest
from synthouse.synth.audit.drift import find_drift
from synthouse.synth.columns import Key
from synthouse.synth.errors import InputError
from synthouse.synth.model.card import ModelCard
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.settings import TableSettings
from synthouse.synth.storage.paths import StoragePath


def choose_model(run: Run, profile: Profile) -> ModelChoice:
    """Choose a published model that is usable and not stale, if there is one. `profile` describes the source now."""
    published, retrain = run.target.manifest(), run.settings.retrain
    if (
        published
        and published.model
        and published.run == run.spec.id
        and not _why_unusable(published.model, run, profile)
    ):
        return ModelChoice(model=published.model, reason="this date was published from it, and its input is unchanged")
    if retrain == "always":
        return ModelChoice(model=None, reason="retrain is always")
    objections = []
    for model in dict.fromkeys(manifest.model for manifest in _in_use(run) if manifest.model):
        objection = _why_unusable(model, run, profile)
        if not objection and retrain == "never":
            return ModelChoice(model=model, reason="retrain is never")
        if not (objection := objection or _why_stale(model, run, profile)):
            return ModelChoice(model=model, reason="no drift")
        objections.append(objection)
    if objections and retrain == "never":
        raise InputError(f"retrain is never, but {objections[0]}. Run once with retrain: on_drift.")
    return ModelChoice(model=None, reason=objections[0] if objections else "no earlier model could be reused")


def _in_use(run: Run) -> Iterator[Manifest]:
    """Yield the manifests whose models might serve this run, the likeliest first."""
    for targets in run.target.neighbours(run.spec.date):
        manifests = (manifest for target in targets if (manifest := target.manifest()))
        if passed := next((manifest for manifest in manifests if manifest.verdict.outcome != "refused"), None):
            yield passed


def _why_unusable(model: StoragePath, run: Run, profile: Profile) -> str | None:
    """Return why the model cannot make this run's rows at all, or None if it can."""
    try:
        card, provenance = ModelCard.of(model), Provenance.of(model)
    except InputError as error:
        return f"the current model cannot be used: {str(error).rstrip('.')}"
    if provenance is None:
        return "the current model has no audit stored with it"
    if card.may_hold_people and run.settings.retrain != "never":
        return "the current model is from an older release, which did not look for subjects"
    then, now = _model_settings(provenance.settings, provenance.seed), _model_settings(run.settings, run.spec.seed)
    if changed := sorted(key for key in then | now if then.get(key) != now.get(key)):
        return f"the config has changed in {', '.join(changed)}"
    if found := differences(card.profile.arrow_schema, profile.arrow_schema):
        return f"the schema has changed: {'; '.join(found)}"
    for old, new in zip_longest(card.profile.links, profile.links):
        if not (old and new and (old.reference, old.keys_digest) == (new.reference, new.keys_digest)):
            return f"the columns or the keys of {(new or old).reference.table} have changed"
    if _append_only_keys(card.profile) != _append_only_keys(profile):
        return "the table has become append-only, or is no longer"
    return None


def _append_only_keys(profile: Profile) -> set[str]:
    return {name for name, encoder in profile.encoders.items() if isinstance(encoder, Key) and encoder.is_append_only}


def _model_settings(table: TableConfig, seed: int) -> dict[str, Any]:
    """Return the settings that a model depends on."""
    settings = table.model_dump(
        include=set(TableSettings.model_fields), exclude={"model": {"device", "threads"}}, exclude_defaults=True
    )
    window = table.window and (table.window.column, table.window.timezone)
    return {key: value for key, value in settings.items() if value} | {"seed": seed, "window": window}


def _why_stale(model: StoragePath, run: Run, profile: Profile) -> str | None:
    """Return why a usable model should be replaced, which is for its age or for drift, or None."""
    settings, provenance = run.settings, Provenance.read(model / PROVENANCE)
    if (age := (run.spec.date - provenance.date).days) > settings.max_model_age_days:
        return f"the current model is {age} days old, and max_model_age_days is {settings.max_model_age_days}"
    drift = find_drift(ModelCard.of(model).profile, profile, settings, settings.drift)
    return drift and f"drift: {drift}"
