"""The chain of migrations that brings a stored document up to the current format when it is read.

Files are never rewritten in place. A migration works on parsed JSON and imports none of the classes that it feeds,
so it stays valid when they change. Adding a field with a default needs no migration. To rename, move or remove a
field, raise `FORMAT` and add a step to `MIGRATIONS`.
"""

from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

FORMAT = 5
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


def _renamed(record: Json, **new_names: str) -> Json:
    return {new_names.get(name, name): value for name, value in record.items()}


def _model_to_4(model: Json) -> Json:
    """Move the privacy threshold and the subject column from the model card into its profile."""
    if "min_count" not in model:
        return model  # a later release has loaded the model and saved it again
    subject = model.get("subject")
    subjects = [{"columns": [subject], "is_declared": subject != "[subject]"}] if subject else []
    return model | {"profile": model["profile"] | {"policy": {"min_count": model["min_count"], "subjects": subjects}}}


def _run_to_5(run: Json) -> Json:
    """Replace the embedded specs of the parents by their ids, and by the two facts that were computed from them."""
    parents = run.get("parents", {})
    tied = [name for name, parent in parents.items() if not (run["grows"] or (run["unit"] and parent["grows"]))]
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


def _manifest_to_5(manifest: Json) -> Json:
    return _renamed(manifest, grows="append_only")


def _group_commit_to_5(commit: Json) -> Json:
    return {"format": commit["format"], "changes": [_renamed(step, unit="date_folder") for step in commit["steps"]]}


def _dataset_to_5(dataset: Json) -> Json:
    files = [_renamed(file, kept="rows_in_window") for file in dataset["files"]]
    return _renamed(dataset, sides="joined") | {"files": files}


# By the format that each step produces, and then by `Document.kind`.
MIGRATIONS: dict[int, dict[str, Callable[[Json], Json]]] = {
    4: {"model": _model_to_4},
    5: {"run": _run_to_5, "manifest": _manifest_to_5, "group commit": _group_commit_to_5, "dataset": _dataset_to_5},
}
