"""What Delta and Iceberg targets share: the audited files move in as they are, and one commit makes them the content.

The table's own metadata says what a reader sees, so the manifests stay in the state folder. The files of a replaced
version stay in the table until its owner removes them.
"""

import errno
from abc import abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

import pyarrow as pa

from synthouse.pipeline.parquet.listing import table_format_of
from synthouse.pipeline.targets.base import SwapIntent, Target, state_folder
from synthouse.pipeline.targets.manifest import MANIFEST, Manifest
from synthouse.pipeline.targets.store import copy_files
from synthouse.synth.arrow.representation import children_of, plainest, with_children, with_leaves
from synthouse.synth.errors import InputError, SynthouseError
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath, file_sizes, has_files, remove_tree

CURRENT = "current"  # in the state folder, it holds the published version's manifest
NEAREST_TYPES = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.null(): pa.string(),
}


def in_lake_types(field: pa.Field) -> pa.Field:
    """Return the field with the nearest types that both formats have. A source's field ids are not passed on."""

    def nearest(type: pa.DataType) -> pa.DataType:
        if pa.types.is_timestamp(type):
            return pa.timestamp("us", type.tz)
        if pa.types.is_decimal(type) and type.bit_width < 128:
            return pa.decimal128(type.precision, type.scale)
        return NEAREST_TYPES.get(type, type)

    return with_leaves(plainest(field), nearest)


def is_lake_twin(folder: StoragePath) -> bool:
    """Whether a run has published a whole Delta or Iceberg table to this folder."""
    return bool(folder.name) and has_files(state_folder(folder) / CURRENT)


def commit_properties(manifest: Manifest) -> dict[str, str]:
    return {"synthouse.run": manifest.run, "synthouse.verdict": manifest.verdict.outcome}


class Layout(NamedTuple):
    fields: list[pa.Field]
    partition_by: list[str]


class LakeTarget(Target):
    format_name: ClassVar[str]

    @abstractmethod
    def _layout(self) -> Layout | None:
        """Return the table's columns and partition columns, or None if there is no table yet."""

    @abstractmethod
    def _active(self) -> set[str]:
        """Return the files that a reader sees in this table or date, relative to the root."""

    @abstractmethod
    def _commit(self, manifest: Manifest, layout: Layout) -> None:
        """In one commit, give the table this layout and make the manifest's files the active ones."""

    def _covering_type(self, earlier: pa.DataType, later: pa.DataType) -> pa.DataType | None:
        """Return a type as which the format reads the files of two different types, if it has one."""
        return None

    def check_columns(self, columns: list[pa.Field], partition_by: list[str]) -> None:
        self._layout_for(columns, partition_by)

    def _layout_for(self, columns: list[pa.Field], partition_by: list[str]) -> Layout:
        """Return the table's layout after a commit of such a version. The files of other dates must stay readable."""
        dated = [pa.field(name, pa.date32()) for name in self.partition if name not in pa.schema(columns).names]
        wanted, current = Layout([*map(plainest, columns), *dated], [*self.partition, *partition_by]), self._layout()
        if current and current.partition_by != wanted.partition_by:
            raise InputError(
                f"The {self.format_name} table {self} is partitioned by {current.partition_by}, and the batch by "
                f"{wanted.partition_by}. Choose another target."
            )
        if not (current and self.date_folder):
            return wanted
        return wanted._replace(fields=self._covering_fields(current.fields, wanted.fields))

    def _covering_fields(self, earlier: list[pa.Field], later: list[pa.Field]) -> list[pa.Field]:
        """A column that only some dates have is null in the others."""
        old, new = ({field.name: field for field in fields} for fields in (earlier, later))
        names = list(old | new)
        if len({name.lower() for name in names}) < len(names):
            raise InputError(f"The {self.format_name} table {self} has a column whose name now differs only in case.")
        return [
            self._covering_field(old[name], new[name])
            if name in old and name in new
            else (old | new)[name].with_nullable(True)
            for name in names
        ]

    def _covering_field(self, old: pa.Field, new: pa.Field) -> pa.Field:
        type, children = old.type, (children_of(old.type), children_of(new.type))
        if old.type.id == new.type.id and pa.types.is_nested(type):
            type = with_children(type, self._covering_fields(*children))
        elif old.type != new.type and (type := self._covering_type(old.type, new.type)) is None:
            raise InputError(
                f"{old.name!r} is {old.type} in the published dates of {self.table}, and {new.type} now. "
                f"{self.format_name} cannot read both as one column, so choose another target."
            )
        return pa.field(old.name, type, old.nullable or new.nullable)

    @property
    def _manifest_folder(self) -> StoragePath:
        return self._state / CURRENT

    @property
    def _prefix(self) -> str:
        """What comes before a manifest's paths in the table's own."""
        return f"{self.date_folder}/" if self.date_folder else ""

    def _replace(self, intent: SwapIntent, incoming: StoragePath) -> None:
        if self.batch() != intent.batch:
            new, old = Manifest.read(incoming / MANIFEST), self.manifest()
            with hold_lock(self._table_state / "commit.lock") as check_lock:  # two dates might both create the table
                try:
                    layout = self._layout_for(new.columns, new.partition_by)
                    self._add_files(new, incoming, layout)
                    check_lock()
                    self._commit(new, layout)
                except InputError as error:
                    self._intent.unlink()  # no reader sees a change, and a retry would fail in the same way
                    raise SynthouseError(f"{self} did not take the batch. {error}") from None
            kept_in = self.withdrawn if intent.restores else self._older / str(intent.began)
            for manifest, folder in (old, kept_in), (new, self._manifest_folder):
                if manifest:
                    folder.mkdir(parents=True, exist_ok=True)
                    manifest.write(folder / MANIFEST)
        remove_tree(incoming)

    def _add_files(self, manifest: Manifest, staged: StoragePath, layout: Layout) -> None:
        root = self.root  # each look at it may ask a catalog
        sizes = file_sizes(root)
        names = {file.path for file in manifest.files if sizes.get(file.path) != file.size}
        if isinstance(staged, Path) and isinstance(root, Path):
            names = {name for name in names if not _link(staged / name, root / name)}
        copy_files(names, staged, root)

    def _is_whole(self, folder: StoragePath, manifest: Manifest) -> bool:
        sizes = file_sizes(self.root)
        is_seen = folder != self._manifest_folder or self._active() == {file.path for file in manifest.files}
        return is_seen and all(sizes.get(file.path) == file.size for file in manifest.files)

    def _foreign(self, ours: set[str]) -> set[str]:
        """Once synthouse has published a version, other files are taken to come from compacting it."""
        return set() if ours else self._active()

    def _check_layout(self) -> None:
        # The files of a first version come before its commit, so they alone are no sign of another table.
        is_parquet = any((folder / MANIFEST).exists() for folder in (self.table, self.table / (self.date_folder or "")))
        is_other = is_parquet or table_format_of(self.table) or not self._table_state.exists()
        if is_other and has_files(self.table) and self._layout() is None:
            raise InputError(
                f"The target {self.table} holds files, and is no {self.format_name} table. Choose another target."
            )


def _link(source: Path, target: Path) -> bool:
    """Give a file a second name. Return False if the two lie on different disks."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        target.hardlink_to(source)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True
