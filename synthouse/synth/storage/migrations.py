"""The chain of migrations that brings a stored document up to the current format when it is read.

Files are never rewritten in place. A migration works on parsed JSON and imports none of the classes that it feeds,
so it stays valid when they change. Adding a field with a default needs no migration. To rename, move or remove a
field, raise `FORMAT` and add a step to `MIGRATIONS`.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

Json = dict[str, Any]
Tensor = TypeVar("Tensor")

FORMAT = 8
FIRST_SAFE_FORMAT = 4  # earlier releases did not look for subjects, so their models and rows may hold real people


def migrate(kind: str, document: Json) -> Json:
    """Return a document of this kind in the current format. It remembers the format in which it was first written."""
    stored_format = document["format"]
    if stored_format >= FORMAT:
        return document
    for version in range(stored_format + 1, FORMAT + 1):
        if step := MIGRATIONS.get(version, {}).get(kind):
            document = step(document)
    return {"original_format": stored_format} | document | {"format": FORMAT}


def migrate_tensors(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Give the tensors of a safetensors file their current names. Before format 5, `conditioning` was `given`."""
    return {re.sub("^given", "conditioning", name): tensor for name, tensor in tensors.items()}


def _renamed(record: Json, **new_names: str) -> Json:
    return {new_names.get(name, name): value for name, value in record.items()}


def _updated(record: Json, **steps: Callable[[Any], Any]) -> Json:
    """Apply a step to each of these fields that the record has and that is not null."""
    return record | {name: step(record[name]) for name, step in steps.items() if record.get(name) is not None}


def _each(step: Callable[[Json], Json]) -> Callable[[list[Json]], list[Json]]:
    return lambda records: list(map(step, records))


def _model_to_4(model: Json) -> Json:
    """Move the privacy threshold and the subject column from the model card into its profile."""
    if "min_count" not in model:
        return model  # a later release has loaded the model and saved it again
    subject = model.get("subject")
    subjects = [{"columns": [subject], "is_declared": subject != "[subject]"}] if subject else []
    profile = model["profile"] | {"policy": {"min_count": model["min_count"], "subjects": subjects}}
    return {name: value for name, value in model.items() if name not in ("min_count", "subject")} | {"profile": profile}


def _run_to_5(run: Json) -> Json:
    """Replace the embedded specs of the parents by their ids, and by the two facts that were computed from them."""
    parents = run.get("parents", {})
    tied = [name for name, parent in parents.items() if not (run["grows"] or (run["unit"] and parent["grows"]))]
    run = _updated(run, references=_each(_reference_to_5))
    return _renamed(run, grows="append_only", kept_rows="published_rows", unit="date_folder") | {
        "parents": {name: parent["id"] for name, parent in parents.items()},
        "tied_parents": tied,
        "parent_scale": _parent_scale(run),
    }


def _parent_scale(run: Json) -> float:
    main = [reference["table"] for reference in run.get("references", []) if reference["role"] == "main"]
    if not main:
        return 1
    parent = run["parents"][main[0]]
    settings, source_rows = parent["settings"], parent["date_rows"] or parent["source_rows"]
    rows = settings["rows"] or max(1, round(source_rows * (settings["scale"] or _parent_scale(parent))))
    return rows / source_rows


def _group_commit_to_5(commit: Json) -> Json:
    return {"format": commit["format"], "changes": [_renamed(step, unit="date_folder") for step in commit["steps"]]}


def _dataset_to_5(dataset: Json) -> Json:
    dataset = _renamed(dataset, sides="joined")
    return _updated(dataset, files=_each(partial(_renamed, kept="rows_in_window")), look_back=_with_date_column_to_5)


def _with_date_column_to_5(record: Json) -> Json:
    return _updated(_renamed(record, dating="date_column"), date_column=partial(_renamed, spelling="format"))


def _reference_to_5(reference: Json) -> Json:
    reference = _renamed(reference, offered="parent_fields", named="sql_columns")
    return reference | {"role": "lookup"} if reference["role"] == "listed" else reference


def _shape_to_5(shape: Json) -> Json:
    return _renamed(shape, free="above_real", grows_at="extra_digits_at")


def _profile_to_5(profile: Json) -> Json:
    def column(column: Json) -> Json:
        return _updated(_renamed(column, plan="encoder", spelled_with="text_separator"), encoder=encoder)

    def encoder(encoder: Json) -> Json:
        encoder = _renamed(encoder, is_lasting="is_append_only", is_dated="is_windowed")
        return _updated(encoder, shape=_shape_to_5, entities=partial(_renamed, line="root_column"))

    def rule(rule: Json) -> Json:
        return _renamed(rule, is_bound="has_parent_bound", least_cover="min_cover", claims="dependencies")

    def link(link: Json) -> Json:
        return _updated(_renamed(link, begins="start_dates"), reference=_reference_to_5)

    def subject(subject: Json) -> Json:
        return _renamed(
            subject, zero_is_nobody="zero_is_placeholder", spelled_with="text_separators", rows_each="rows_per_subject"
        )

    return _updated(
        profile,
        columns=_each(column),
        rules=_each(rule),
        links=_each(link),
        timeline=lambda timeline: _with_date_column_to_5(_renamed(timeline, stamps="shifted_columns")),
        policy=partial(_updated, subjects=_each(subject)),
    )


def _model_to_5(model: Json) -> Json:
    recipe = _renamed(model["recipe"], given_features="conditioning_features")
    return model | {"recipe": _updated(recipe, schedule=partial(_renamed, most_steps="max_steps"))}


def _key_shapes_to_5(document: Json) -> Json:
    return document | {"shapes": {key: _shape_to_5(shape) for key, shape in document["shapes"].items()}}


def _reference_to_6(reference: Json) -> Json:
    """A foreign key, and the key that it refers to, had one column each."""
    return _updated(_renamed(reference, column="columns"), columns=lambda name: [name], key=lambda name: [name])


def _profile_to_6(profile: Json) -> Json:
    return _updated(profile, links=_each(partial(_updated, reference=_reference_to_6)))


def _run_to_6(run: Json) -> Json:
    """Also note that a table whose primary key is its main foreign key has one row for each parent."""
    references = [_reference_to_6(each) for each in run.get("references", [])]
    key = run["settings"].get("primary_key")
    return run | {"references": [each | {"is_unique": each["columns"] == key} for each in references]}


def _profile_to_8(profile: Json) -> Json:
    """Replace the separators of ISO dates and of decimals in text by spellings. Subjects are hashed as parsed."""

    def spelling(field: Json, separator: str) -> Json:
        type = field["type"]
        if decimal := re.fullmatch(r"decimal128\(\d+, (\d+)\)", type):
            return {"kind": "number", "field": field, "decimals": int(decimal[1]), "min_decimals": int(decimal[1])}
        unit = re.match(r"timestamp\[(\w+)", type)
        time = f"{separator}%H:%M:%S" + {"s": "", "ms": ".%g", "us": ".%f", "ns": ".%n"}[unit[1]] if unit else ""
        offsets = {"Z": 1} if "UTC" in type else {}
        return {"kind": "date", "field": field, "pattern": f"%Y-%m-%d{time}", "offsets": offsets}

    def without(name: str) -> Callable[[Json], Json]:
        return lambda record: {key: value for key, value in record.items() if key != name}

    spellings = {
        column["encoder"]["field"]["name"]: spelling(column["encoder"]["field"], column["text_separator"])
        for column in profile["columns"]
        if column.get("text_separator")
    }
    return _updated(
        profile | {"conversions": {"spellings": spellings}},
        columns=_each(without("text_separator")),
        policy=partial(_updated, subjects=_each(without("text_separators"))),
        history=partial(_updated, subject=without("text_separators")),
    )


def _dataset_to_8(dataset: Json) -> Json:
    """Splits were cut by their rows alone, into at most 512. Joined columns fit only the splits of their time."""
    if not dataset.get("joined"):
        return dataset
    rows = sum(sum(file.get("rows_in_window") or file["row_groups"]) for file in dataset["files"])
    return dataset | {"split_rows": max(dataset.get("split_rows") or 1_000_000, rows // 512), "file_cost": 0}


# By the format that each step produces, and then by `Document.kind`.
MIGRATIONS: dict[int, dict[str, Callable[[Json], Json]]] = {
    4: {"model": _model_to_4},
    5: {
        "batch plan": partial(_renamed, first="published_rows"),
        "dataset": _dataset_to_5,
        "group commit": _group_commit_to_5,
        "key shapes": _key_shapes_to_5,
        "manifest": partial(_renamed, grows="append_only"),
        "model": _model_to_5,
        "profile": _profile_to_5,
        "run": _run_to_5,
    },
    6: {"profile": _profile_to_6, "run": _run_to_6},
    8: {"dataset": _dataset_to_8, "profile": _profile_to_8},
}
