"""Keeps the format of generated keys the same from run to run, for tables whose earlier rows stay published."""

from synthouse.synth.columns.key import Key
from synthouse.synth.identifiers.shapes import Shape
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath


class KeyShapes(Document):
    kind = "key shapes"

    shapes: dict[str, Shape]  # by column and type


def with_stable_keys(profile: Profile, shapes_file: StoragePath, **key_fields: bool) -> Profile:
    """Give each key column the shape that it had in the table's first run, and set these fields of its `Key`.

    A key is a number formatted by a shape. If the shape changed, two different numbers could give the same text. For
    that reason such keys all get the commonest prefix, too.
    """
    keys = {
        f"{encoder.name}: {encoder.field.type}": encoder
        for encoder in profile.encoders.values()
        if isinstance(encoder, Key)
        and encoder.kind == "key"
        and encoder.shape
        and encoder.name not in profile.from_parents
    }
    with hold_lock(shapes_file.with_suffix(".lock")):
        shapes = KeyShapes.read(shapes_file).shapes if shapes_file.exists() else {}
        shapes = {name: encoder.shape for name, encoder in keys.items() if encoder.shape} | shapes
        KeyShapes(shapes=shapes).write(shapes_file)
    stable = {
        encoder.name: encoder.replace(shape=shapes[name], prefixes=[], **key_fields) for name, encoder in keys.items()
    }
    return profile.replace(
        columns=[each.replace(encoder=stable.get(each.encoder.name, each.encoder)) for each in profile.columns]
    )
