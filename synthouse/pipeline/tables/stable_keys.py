"""Keeps the format of generated keys the same from run to run, for tables whose earlier rows stay published."""

from synthouse.synth.columns.key import Key
from synthouse.synth.identifiers.shapes import Shape
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath


class KeyShapes(Document):
    shapes: dict[str, Shape]  # by column and type


def with_stable_keys(profile: Profile, shapes_file: StoragePath, **key_fields: bool) -> Profile:
    """Give each key column the shape that it had in the table's first run, and set these fields of its `Key`.

    A key is a number formatted by a shape. If the shape changed, two different numbers could give the same text.
    """
    keys = {
        f"{plan.name}: {plan.field.type}": plan
        for plan in profile.plans.values()
        if isinstance(plan, Key) and plan.kind == "key" and plan.shape and plan.name not in profile.from_parents
    }
    with hold_lock(shapes_file.with_suffix(".lock")):
        shapes = KeyShapes.read(shapes_file).shapes if shapes_file.exists() else {}
        shapes = {name: plan.shape for name, plan in keys.items() if plan.shape} | shapes
        KeyShapes(shapes=shapes).write(shapes_file)
    stable = {plan.name: plan.replace(shape=shapes[name], **key_fields) for name, plan in keys.items()}
    return profile.replace(
        columns=[each.replace(plan=stable.get(each.plan.name, each.plan)) for each in profile.columns]
    )
