"""Where batches are published: one file for each way of replacing a version, behind the protocol in `base`."""

from pathlib import Path

import pyarrow as pa

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.targets.base import Target
from synthouse.pipeline.targets.delta import DeltaTarget, as_delta
from synthouse.pipeline.targets.folder import FolderTarget
from synthouse.pipeline.targets.store import StoreTarget

__all__ = ["Target", "as_stored", "target_of"]


def target_of(table: TableConfig, unit: str | None = None) -> Target:
    if table.target_format == "delta":
        return DeltaTarget(table.target, unit)
    return (FolderTarget if isinstance(table.target, Path) else StoreTarget)(table.target, unit)


def as_stored(schema: pa.Schema, table: TableConfig) -> pa.Schema:
    """With the types that the target's files have."""
    return pa.schema(map(as_delta, schema)) if table.target_format == "delta" else schema
