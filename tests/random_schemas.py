"""Draws small warehouses with keys of every shape, and checks the keys of their twins."""

import uuid
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tests.warehouse import database

SIZES = [0, 2, 7, 40, 300]


@dataclass
class Table:
    name: str
    rows: int
    columns: dict = field(default_factory=dict)
    key: list = field(default_factory=list)
    unique: list = field(default_factory=list)
    references: list = field(default_factory=list)  # the entries of foreign_keys
    settings: dict = field(default_factory=dict)

    def keep(self, positions):
        self.columns = {name: array.take(pa.array(positions, pa.int64())) for name, array in self.columns.items()}
        self.rows = len(positions)

    def keep_distinct(self, names):
        rows = zip(*(self.columns[name].to_pylist() for name in names), strict=True)
        self.keep(sorted({row: position for position, row in enumerate(rows)}.values()))

    def refer_to(self, parent, names, positions, **keys):
        for own, theirs in zip(names, parent.key, strict=True):
            self.columns[own] = parent.columns[theirs].take(positions)
        self.references.append({"columns": names, "references": parent.name, **keys})


def draw_warehouse(seed):
    """Return the tables, parents first apart from cycles. Their rows obey all their keys."""
    rng, tables = np.random.default_rng(seed), []
    for number in range(rng.integers(2, 5)):
        table = Table(f"t{number}", int(rng.choice(SIZES, p=[0.07, 0.13, 0.1, 0.3, 0.4])))
        add_parents(table, [each for each in tables if each.key], rng)
        add_key(table, rng)
        add_values(table, rng)
        parents = [each for each in tables if any(key["references"] == each.name for key in table.references)]
        if rng.random() < 0.2 and all(each.settings.get("copy") for each in parents):
            table.settings["copy"] = True
        tables.append(table)
    for table in tables:
        add_late_columns(table, tables, rng)
    return tables


def any_parent(parent, rows, null_share, rng):
    positions = rng.integers(max(parent.rows, 1), size=rows)
    return pa.array(positions, mask=(rng.random(rows) < null_share) | (parent.rows == 0))


def add_parents(table, parents, rng):
    for index in range(rng.choice([1, 1, 2, 2, 3]) if parents else 0):
        parent = parents[rng.integers(len(parents))]
        names = [f"p{index}_{name}" for name in parent.key]
        keys = {"main": False} if rng.random() < 0.2 else {}
        table.refer_to(parent, names, any_parent(parent, table.rows, rng.choice([0, 0, 0.3]), rng), **keys)
        earlier = table.references[0]
        if index and len(names) > 1 and earlier["references"] == parent.name and rng.random() < 0.7:
            # The two foreign keys overlap in their first column, so the second names a sibling or the same row.
            for own, first in zip(names, earlier["columns"], strict=True):
                table.columns[own] = table.columns[first]
            del table.columns[names[0]]
            names[0] = earlier["columns"][0]
        elif rng.random() < 0.12:
            table.keep_distinct(names)
            table.unique.append(names)
        elif rng.random() < 0.3 and parent.references:  # a second path to a grandparent
            above = parent.references[0]
            grandparent = next((each for each in parents if each.name == above["references"]), None)
            parent_keys = list(zip(*(parent.columns[name].to_pylist() for name in parent.key), strict=True))
            own_keys = zip(*(table.columns[name].to_pylist() for name in names), strict=True)
            positions = pa.array([parent_keys.index(key) if None not in key else None for key in own_keys], pa.int64())
            own = [f"g{index}_{name}" for name in grandparent.key]
            table.columns |= {a: parent.columns[b].take(positions) for a, b in zip(own, above["columns"], strict=True)}
            table.references.append({"columns": own, "references": grandparent.name})


def add_key(table, rng):
    shapes = ["number", "text", "uuid", "date", "pair"]
    shapes += ["line", "line", "one to one", "none"] if table.references else []
    shapes += ["link"] * 4 if len(table.references) > 1 else []
    shape, numbers = rng.choice(shapes), np.arange(table.rows)
    if shape in ("line", "one to one", "link"):
        used = table.references[: 2 if shape == "link" else 1]
        table.key = list(dict.fromkeys(name for each in used for name in each["columns"]))
        has_key = [table.columns[name].is_valid().to_numpy(zero_copy_only=False) for name in table.key]
        table.keep(np.flatnonzero(np.logical_and.reduce(has_key)))
        if shape == "line":
            parents = list(zip(*(table.columns[name].to_pylist() for name in table.key), strict=True))
            table.columns["line"] = pa.array(
                [parents[: i + 1].count(each) for i, each in enumerate(parents)], pa.int32()
            )
            table.key.append("line")
        table.keep_distinct(table.key)
    elif shape == "pair":
        table.columns |= {"zone": pa.array(np.array(["north", "south"])[numbers % 2]), "number": pa.array(numbers // 2)}
        table.key = ["zone", "number"]
    elif shape != "none":
        table.key = ["id"]
        table.columns["id"] = {
            "number": pa.array(100 + numbers),
            "text": pa.array([f"K{number:04}" for number in numbers], pa.string()),
            "uuid": pa.array([uuid.UUID(bytes=rng.bytes(16)).bytes for _ in numbers], pa.uuid()),
            "date": pa.array(np.datetime64("2025-01-01") + numbers),
        }[shape]


def add_values(table, rng):
    table.columns["amount"] = pa.array(rng.gamma(2, 20, table.rows).round(2))
    table.columns["colour"] = pa.array(rng.choice(["red", "green", "blue"], table.rows))
    table.columns["seen"] = pa.array(np.datetime64("2025-01-01") + rng.integers(0, 200, table.rows))
    table.columns["flag"] = pa.array(rng.random(table.rows) < 0.5)


def add_late_columns(table, tables, rng):
    """Add a self-reference, a reference that closes a cycle, an aggregate, or settings that change the layout."""
    children = [each for each in tables if [key["references"] for key in each.references].count(table.name) == 1]
    children = [each for each in children if tables.index(each) > tables.index(table)]
    if table.key and rng.random() < 0.25:
        above = pa.array((rng.random(table.rows) * np.arange(table.rows)).astype(int), mask=np.arange(table.rows) < 2)
        table.refer_to(table, [f"up_{name}" for name in table.key], above)
    if children and children[0].key and rng.random() < 0.3:
        positions = any_parent(children[0], table.rows, rng.choice([0, 0.2]), rng)
        table.refer_to(children[0], [f"best_{name}" for name in children[0].key], positions)
    if table.settings.get("copy"):
        return
    if children and rng.random() < 0.4:
        table.columns["total"] = pa.array(rng.gamma(2, 50, table.rows).round(2))
        table.settings["columns"] = {"total": {"derive": f"sum({children[-1].name}.amount)"}}
    choices = {"partition_by": ["colour"], "rows_per_file": 100, "scale": float(rng.choice([0.3, 2]))}
    table.settings |= {key: value for key, value in choices.items() if rng.random() < 0.2}
    if table.rows >= 40 and rng.random() < 0.1:
        table.settings["where"] = "amount > 10"


def as_inputs(tables):
    """Return the arguments that `write_warehouse` takes."""
    keys = {
        each.name: {"primary_key": each.key, "unique": each.unique, "foreign_keys": each.references, **each.settings}
        for each in tables
    }
    return {each.name: pa.table(each.columns) for each in tables}, keys


def faults(tables, folder):
    """Return a description of everything that is wrong with the keys and the aggregates of the twin in this folder."""
    twin, by_name, queries = database(folder), {each.name: each for each in tables}, {}
    for table in tables:
        name = table.name
        for key in filter(None, [table.key, *table.unique]):
            queries[f"{name} repeats {key}"] = (
                f"SELECT 1 FROM {name} WHERE {present(name, key)} GROUP BY {', '.join(key)} HAVING count(*) > 1"
            )
        if table.key:
            queries[f"{name} has a null in its key"] = f"SELECT 1 FROM {name} WHERE NOT ({present(name, table.key)})"
        for reference in table.references:
            own, parent = reference["columns"], by_name[reference["references"]]
            joined = " AND ".join(f"child.{a} = parent.{b}" for a, b in zip(own, parent.key, strict=True))
            queries[f"{name} has orphans in {own}"] = (
                f"SELECT 1 FROM {name} child ANTI JOIN {parent.name} parent ON {joined} WHERE {present('child', own)}"
            )
            if parent is table:
                queries[f"{name} has a loop"] = f"""
                    WITH RECURSIVE reached AS (
                        FROM {name} WHERE NOT ({present(name, own)})
                        UNION ALL SELECT child.* FROM {name} child JOIN reached parent ON {joined})
                    FROM {name} EXCEPT ALL FROM reached"""
            elif f"({name}.amount)" in str(parent.settings.get("columns")):
                queries[f"the total of {parent.name} is wrong"] = f"""
                    SELECT 1 FROM {parent.name} parent
                    WHERE abs(total - (SELECT coalesce(sum(amount), 0) FROM {name} child WHERE {joined})) > 1e-6"""
    return [fault for fault, query in queries.items() if twin.sql(query).fetchall()]


def present(table, columns):
    return " AND ".join(f"{table}.{name} IS NOT NULL" for name in columns)
