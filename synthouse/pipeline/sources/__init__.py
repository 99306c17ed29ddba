"""Where real rows come from. Each kind of source implements the contract in `base`."""

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.sources.base import Source
from synthouse.pipeline.sources.extracted import ExtractedSource
from synthouse.pipeline.sources.files import IcebergCatalogSource, ParquetSource

__all__ = ["Source", "source_of"]


def source_of(table: TableConfig) -> Source:
    if table.table:
        return ExtractedSource(table)
    return IcebergCatalogSource(table) if table.iceberg.source else ParquetSource(table)
