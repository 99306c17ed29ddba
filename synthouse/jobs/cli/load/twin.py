"""Describes the published tables of a config as a database will hold them."""

from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from synthouse.pipeline.config.keys import referred_columns
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.parquet.footers import read_footers
from synthouse.pipeline.tables.plans import plan_table
from synthouse.pipeline.targets import Target
from synthouse.pipeline.targets.group_commit import finish_group_commit
from synthouse.pipeline.targets.manifest import Manifest
from synthouse.synth.arrow.representation import common_field, plainest
from synthouse.synth.errors import InputError

Columns = tuple[str, ...]


@dataclass(frozen=True)
class Constraint:
    """A foreign key."""

    columns: Columns
    parent: str
    parent_columns: Columns


@dataclass(frozen=True)
class TwinTable:
    datasets: list[Dataset]  # a windowed table has one for each date
    fields: dict[str, pa.Field]
    primary_key: Columns
    unique: list[Columns]
    foreign_keys: list[Constraint]

    @property
    def rows(self) -> int:
        return sum(dataset.rows for dataset in self.datasets)

    def key_width(self, column: str) -> int:
        """Return how many columns the widest key with this column has, or 0 if it is in none."""
        keys = [self.primary_key, *self.unique, *(each.columns for each in self.foreign_keys)]
        return max((len(key) for key in keys if column in key), default=0)


def published_twin(config: Config) -> dict[str, TwinTable]:
    """Pin the published files of all tables. Raises if a table has none."""
    finish_group_commit(config.workdir)
    tables = {name: _published(config, name) for name in config.tables}
    for name, table in tables.items():
        keys = [key for key in table.foreign_keys if set(key.parent_columns) <= tables[key.parent].fields.keys()]
        tables[name] = replace(table, foreign_keys=keys)
    pairs = []
    for table in tables.values():
        for key, parent in ((key, tables[key.parent]) for key in table.foreign_keys):
            if key.parent_columns not in (parent.primary_key, *parent.unique):
                parent.unique.append(key.parent_columns)
            pairs += [((table, own), (parent, x)) for own, x in zip(key.columns, key.parent_columns, strict=True)]
    # MySQL wants a foreign key to have exactly its parent's type, so both get one that holds the values of either.
    while unequal := [pair for pair in pairs if len({table.fields[name].type for table, name in pair}) > 1]:
        common = common_field(*(table.fields[name].with_name("key") for table, name in unequal[0]))
        for table, name in unequal[0]:
            table.fields[name] = table.fields[name].with_type(common.type)
    return tables


def _published(config: Config, name: str) -> TwinTable:
    table, targets = config.tables[name], plan_table(config, name).published_targets()
    for target in targets:
        target.recover()
    datasets = [_dataset(target, manifest) for target in targets if (manifest := target.manifest())]
    if not datasets:
        raise InputError(f"{name} has not been published to {table.destination}. Run the config first.")
    fields = _fields_of_all(name, datasets)
    is_kept = partial(set.issuperset, set(fields))
    references = [
        Constraint(tuple(x.columns), x.table, tuple(referred_columns(x, config.tables))) for x in table.references
    ]
    declared = [tuple(key) for key in table.unique] + [(x,) for x, each in table.columns.items() if each.kind == "key"]
    primary_key = tuple(table.primary_key) if is_kept(table.primary_key) else ()
    return TwinTable(
        datasets=datasets,
        fields=fields,
        primary_key=primary_key,
        unique=[key for key in dict.fromkeys(declared) if is_kept(key) and key != primary_key],
        foreign_keys=[key for key in references if is_kept(key.columns)],
    )


def _dataset(target: Target, manifest: Manifest) -> Dataset:
    root = target.root
    return Dataset(
        root=root,
        fields=manifest.columns,
        partition_by=manifest.partition_by,
        files=[file for file, _ in read_footers(root, [file.path for file in manifest.files])],
        partition=target.partition,
    )


def _fields_of_all(name: str, datasets: list[Dataset]) -> dict[str, pa.Field]:
    """The dates of a windowed table may differ in their columns."""
    versions: dict[str, list[pa.Field]] = {}
    for field in (field for dataset in datasets for field in dataset.fields):
        versions.setdefault(field.name, []).append(plainest(field))
    try:
        common = {column: common_field(*fields) for column, fields in versions.items()}
    except pa.ArrowException as error:
        raise InputError(f"The dates of {name} do not fit into one table: {error}") from None
    return {x: field if len(versions[x]) == len(datasets) else field.with_nullable(True) for x, field in common.items()}
