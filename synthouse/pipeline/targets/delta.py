"""A Delta Lake table: the audited files move into it as they are, and one transaction makes them its content.

Delta's log says what a reader sees, so the manifests stay in the state folder. The files of a replaced version stay
in the table until its owner vacuums it.
"""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa

from synthouse.pipeline.parquet import hive
from synthouse.pipeline.targets.base import SwapIntent, Target
from synthouse.pipeline.targets.manifest import MANIFEST, Manifest
from synthouse.pipeline.targets.store import copy_files
from synthouse.synth.arrow import values
from synthouse.synth.errors import InputError, SynthouseError
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath, file_sizes, remove_tree

if TYPE_CHECKING:
    from deltalake import DeltaTable

NEAREST_TYPES = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.null(): pa.string(),
}


def as_delta(field: pa.Field) -> pa.Field:
    """Return the field with the type in which Delta stores its values. Raises if Delta has no such type."""
    type = values.value_type(field.type)
    if pa.types.is_struct(type):
        return field.with_type(pa.struct(map(as_delta, type)))
    if pa.types.is_timestamp(type):
        return field.with_type(pa.timestamp("us", type.tz and "UTC"))
    if pa.types.is_time(type) or pa.types.is_duration(type) or pa.types.is_decimal256(type) or type == pa.uuid():
        raise InputError(f"Column {field.name!r} has type {type}, which Delta lacks. Give it kind: drop.")
    return field.with_type(pa.string() if values.is_text(type) else NEAREST_TYPES.get(type, type))


class DeltaTarget(Target):
    @property
    def _manifest_folder(self) -> StoragePath:
        return self._state / "current"

    def _replace(self, intent: SwapIntent, incoming: StoragePath) -> None:
        if self.batch() != intent.batch:
            new, old = Manifest.read(incoming / MANIFEST), self.manifest()
            self._add_files({file.path for file in new.files} - file_sizes(self.root).keys(), incoming)
            with hold_lock(self._table_state / "commit.lock"):  # two dates might both create the table
                if self._active() != {file.path for file in new.files}:
                    self._commit(new)
            kept_in = self.withdrawn if intent.restores else self._older / str(intent.began)
            for manifest, folder in (old, kept_in), (new, self._manifest_folder):
                if manifest:
                    folder.mkdir(parents=True, exist_ok=True)
                    manifest.write(folder / MANIFEST)
        remove_tree(incoming)

    def _add_files(self, names: set[str], staged: StoragePath) -> None:
        if not (isinstance(staged, Path) and isinstance(self.root, Path)):
            copy_files(names, staged, self.root)
            return
        for name in names:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).hardlink_to(staged / name)

    def _commit(self, manifest: Manifest) -> None:
        from deltalake import CommitProperties, Schema
        from deltalake.exceptions import DeltaError
        from deltalake.transaction import AddAction, create_table_with_add_actions

        prefix, now = f"{self.date_folder}/" * bool(self.date_folder), time.time_ns() // 10**6
        added = [
            AddAction(path, file.size, hive.partition_of(path), now, True, json.dumps({"numRecords": file.rows}))
            for file in manifest.files
            if file.path not in manifest.kept and (path := prefix + file.path)
        ]
        dated = [
            pa.field(name, pa.date32()) for name in self.partition if name not in pa.schema(manifest.columns).names
        ]
        schema, partition_by = (
            Schema.from_arrow(pa.schema(manifest.columns + dated)),
            [*self.partition, *manifest.partition_by],
        )
        about = CommitProperties({"synthouse.run": manifest.run, "synthouse.verdict": manifest.verdict.outcome})
        table = self._open()
        try:
            if table is None:
                create_table_with_add_actions(
                    str(self.table), schema, added, partition_by=partition_by, commit_properties=about
                )
            elif table.metadata().partition_columns != partition_by:
                raise InputError(f"it is partitioned by {table.metadata().partition_columns}, not by {partition_by}")
            else:
                mode = "append" if manifest.kept else "overwrite"
                table.create_write_transaction(
                    list(added), mode, schema, partition_by, self._partition_filter, commit_properties=about
                )
        except (DeltaError, InputError) as error:
            self._intent.unlink()  # nothing has changed, and a retry would fail in the same way
            raise SynthouseError(f"The Delta table {self.table} did not take the batch: {error}") from None

    @property
    def _partition_filter(self) -> list[tuple[str, str, str]] | None:
        return [(name, "=", str(value)) for name, value in self.partition.items()] or None

    def _open(self) -> "DeltaTable | None":
        try:
            from deltalake import DeltaTable
        except ImportError:
            raise InputError("target_format: delta needs synthouse's `delta` extra.") from None
        return DeltaTable(str(self.table)) if any((self.table / "_delta_log").glob("*.json")) else None

    def _active(self) -> set[str]:
        """Return the files that a reader of the table sees, relative to the root."""
        table, prefix = self._open(), f"{self.date_folder}/" * bool(self.date_folder)
        paths = map(unquote, pa.table(table.get_add_actions())["path"].to_pylist()) if table else ()
        return {path.removeprefix(prefix) for path in paths if path.startswith(prefix)}

    def _is_whole(self, folder: StoragePath, manifest: Manifest) -> bool:
        sizes = file_sizes(self.root)
        is_seen = folder != self._manifest_folder or self._active() == {file.path for file in manifest.files}
        return is_seen and all(sizes.get(file.path) == file.size for file in manifest.files)

    def _foreign(self, ours: set[str]) -> set[str]:
        """Once synthouse has published a version, other files are taken to come from compacting it."""
        return set() if ours else self._active()

    def _check_layout(self) -> None:
        if self._open() is None and any(self.table.glob("[!.]*")) and not self._table_state.exists():
            raise InputError(f"The target {self.table} holds files, and is no Delta table. Choose another target.")
        if (self.root / MANIFEST).exists():
            raise InputError(f"The target {self.table} was published as plain Parquet. Choose another for Delta.")
