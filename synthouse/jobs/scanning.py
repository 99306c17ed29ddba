"""Passes over a source's flat columns, as Spark tasks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from synthouse.pipeline.sources import Source, Split
from synthouse.pipeline.spark import map_reduce
from synthouse.synth.holdout import Rows
from synthouse.synth.nesting import flatten
from synthouse.synth.selection import Selection


def read_flat(split: Split, selection: Selection, schema: pa.Schema) -> Iterator[Rows]:
    for rows in split.read(selection.stored(schema.names)):
        yield replace(rows, batch=flatten(rows.batch, schema))


@dataclass(frozen=True)
class SparkScan:
    spark: SparkSession
    source: Source
    selection: Selection

    def __call__(
        self, schema: pa.Schema, tally: Callable[[Rows], list[Any]], settle: Callable[[int, Any], Any]
    ) -> list[Any]:
        selection = self.selection

        def tally_split(split: Split) -> list[Any]:
            batches = map(tally, read_flat(split, selection, schema))
            return reduce(lambda one, other: list(map(_merge, one, other)), batches)

        return map_reduce(
            self.spark, self.source.splits(), tally_split, lambda index, parts: settle(index, reduce(_merge, parts))
        )


def _merge(one: Any, other: Any) -> Any:
    return one.merge(other)
