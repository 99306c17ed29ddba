"""A Delta Lake table as a target."""

import json
import time
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa

from synthouse.pipeline.lakes.delta import delta_errors, open_delta, storage_options
from synthouse.pipeline.parquet import hive
from synthouse.pipeline.targets.lake import LakeTarget, Layout, commit_properties, in_lake_types
from synthouse.pipeline.targets.manifest import Manifest
from synthouse.synth.arrow.representation import plainest, with_leaves
from synthouse.synth.errors import InputError

if TYPE_CHECKING:
    from deltalake import DeltaTable


def as_delta(field: pa.Field) -> pa.Field:
    """Return the field with the type in which Delta stores its values. Raises if Delta has no such type."""

    def stored(type: pa.DataType) -> pa.DataType:
        if pa.types.is_time(type) or pa.types.is_duration(type) or pa.types.is_decimal256(type) or type == pa.uuid():
            raise InputError(f"Column {field.name!r} has type {type}, which Delta lacks. Give it kind: drop.")
        return pa.binary() if pa.types.is_fixed_size_binary(type) else type

    return with_leaves(in_lake_types(field), stored)


class DeltaTarget(LakeTarget):
    format_name = "Delta"

    def _layout(self) -> Layout | None:
        if (table := self._open()) is None:
            return None
        if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            raise InputError(f"The Delta table {self.table} has column mapping, so it cannot take a batch's files.")
        return Layout(list(map(plainest, pa.schema(table.schema().to_arrow()))), table.metadata().partition_columns)

    def _active(self) -> set[str]:
        table, prefix = self._open(), self._prefix
        with delta_errors(self.table):
            paths = map(unquote, pa.table(table.get_add_actions())["path"].to_pylist()) if table else ()
        return {path.removeprefix(prefix) for path in paths if path.startswith(prefix)}

    def _commit(self, manifest: Manifest, layout: Layout) -> None:
        from deltalake import CommitProperties, Schema, TableFeatures
        from deltalake.transaction import AddAction, create_table_with_add_actions

        if self._active() == {file.path for file in manifest.files}:  # an interrupted try has committed
            return
        prefix, now = self._prefix, time.time_ns() // 10**6
        added = [
            AddAction(path, file.size, hive.partition_of(path), now, True, json.dumps({"numRecords": file.rows}))
            for file in manifest.files
            if file.path not in manifest.kept and (path := prefix + file.path)
        ]
        about = CommitProperties(commit_properties(manifest))
        table, schema = self._open(), Schema.from_arrow(pa.schema(layout.fields))
        with delta_errors(self.table):
            if table is None:
                create_table_with_add_actions(
                    str(self.table),
                    schema,
                    added,
                    partition_by=layout.partition_by,
                    storage_options=storage_options(),
                    commit_properties=about,
                )
                return
            # The protocol must name this type before a column may have it.
            if '"timestamp_ntz"' in schema.to_json() and "timestampNtz" not in (table.protocol().reader_features or ()):
                table.alter.add_feature(TableFeatures.TimestampWithoutTimezone, allow_protocol_versions_increase=True)
            date = [(name, "=", str(value)) for name, value in self.partition.items()] or None
            mode = "append" if manifest.kept else "overwrite"
            table.create_write_transaction(
                list(added), mode, schema, layout.partition_by, date, commit_properties=about
            )

    def _open(self) -> "DeltaTable | None":
        with delta_errors(self.table):  # so that a missing library is named before there is a table
            return open_delta(self.table) if any((self.table / "_delta_log").glob("*.json")) else None
