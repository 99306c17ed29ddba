"""Applies a config's `defaults` to its tables. A table takes only the keys that it allows, and its own keys win."""

from collections.abc import Collection, Mapping
from typing import Any

from synthouse.pipeline.config.table import KEYS_OF_A_COPY, TableConfig
from synthouse.synth.errors import InputError

Raw = dict[str, Any]  # a part of a config as it was read, in which every scalar may still be text

KEYS_OF_A_ROOT = [("rebalance",), ("sample", "stratify_by"), ("model", "preset")]
ALTERNATIVES = [{"rows", "scale"}, {"source", "table"}]  # a table that has one of these takes neither


def with_defaults(tables: Raw, defaults: Raw, origin: str) -> Raw:
    """Return the tables with the defaults merged into each. Raise `InputError` for a default that is wrong itself."""
    stand_in = {"target": "target", "table" if defaults.get("jdbc") else "source": "source"}
    TableConfig.parse(stand_in | defaults, ": ".join(filter(None, [origin, "defaults"])))
    if "target" in defaults or (defaults.get("iceberg") or {}).get("target"):
        raise InputError("defaults: each table needs a target of its own.")
    # A table that is not a mapping is refused later, with the config's other errors.
    sections = {name: table for name, table in tables.items() if isinstance(table, dict)}
    copies = {name for name, table in sections.items() if _is_true(table.get("copy", defaults.get("copy")))}
    allowed = {name: _allowed(name, table, defaults, copies) for name, table in sections.items()}
    return tables | {name: _merged(allowed[name], table) for name, table in sections.items()}


def without_unfit_defaults(table: TableConfig, defaults: Raw, columns: Collection[str]) -> TableConfig:
    """Take back the defaults that name a column which this table does not have. `columns` are the table's names."""
    absent = [name for name in defaults.get("columns") or () if name not in columns]
    changes: Raw = {
        "columns": {name: each for name, each in table.columns.items() if name not in absent or each.references}
    }
    for key in "label", "partition_by", "order_by":
        own, default = _as_list(getattr(table, key)), _as_list(defaults.get(key))
        if own and own == default and not set(own) <= set(columns):
            changes[key] = TableConfig.model_fields[key].get_default(call_default_factory=True)
    subject = table.privacy.subject
    if subject and subject not in columns and subject == (defaults.get("privacy") or {}).get("subject"):
        changes["privacy"] = table.privacy.model_copy(update={"subject": None})
    return table.model_copy(update=changes)


def _allowed(name: str, table: Raw, defaults: Raw, copies: set[str]) -> Raw:
    """Return the defaults that this table takes."""
    refused: list[tuple[str, ...]] = [(key,) for keys in ALTERNATIVES if any(map(table.get, keys)) for key in keys]
    iceberg = table["iceberg"] if isinstance(table.get("iceberg"), dict) else {}
    refused += [("source",), ("table",)] if iceberg.get("source") else []
    refused += [("target_format",)] if iceberg.get("target") else []
    refused += [] if table.get("table") else [("jdbc",)]
    if (table.get("table") or iceberg.get("source")) and "source" not in table:
        refused.append(("window", "ready_marker"))
    if name in copies:
        refused += [(key,) for key in defaults if key != "copy" and key not in KEYS_OF_A_COPY]
        refused += [
            ("columns", key) for key, each in (defaults.get("columns") or {}).items() if each != {"kind": "drop"}
        ]
    elif _possible_main_parents(table) - copies - {name}:
        refused += KEYS_OF_A_ROOT
    for path in refused:
        defaults = _without(defaults, path)
    return defaults


def _possible_main_parents(table: Raw) -> set[str]:
    columns, keys = table.get("columns"), table.get("foreign_keys")
    sections = [*(columns.values() if isinstance(columns, dict) else ()), *(keys if isinstance(keys, list) else ())]
    return {
        str(each["references"]).partition(".")[0]
        for each in sections
        if isinstance(each, dict) and each.get("references") and _is_true(each.get("main", True))
    }


def _without(section: Raw, path: tuple[str, ...]) -> Raw:
    key, rest = path[0], path[1:]
    if not rest:
        return {name: value for name, value in section.items() if name != key}
    return section | {key: _without(section[key], rest)} if section.get(key) else section


def _merged(defaults: Mapping[str, Any], own: Mapping[str, Any], is_columns: bool = False) -> Raw:
    """Merge sections key by key. A list replaces the default's, and so does the section of one column."""
    merged = dict(defaults)
    for key, value in own.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict) and not is_columns and key != "rebalance":
            merged[key] = _merged(merged[key], value, key == "columns")
        elif value is not None or key not in merged:
            merged[key] = value
    return merged


def _is_true(value: object) -> bool:
    return str(value).lower() in ("true", "yes", "on", "1", "t", "y")  # as pydantic reads text


def _as_list(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else value or []
