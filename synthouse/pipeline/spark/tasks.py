"""Runs Python functions as Spark tasks. It uses only DataFrame calls, so it works through Spark Connect too."""

import gc
import math
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame, SparkSession

from synthouse.pipeline.config.sections import is_local_master
from synthouse.pipeline.workers import FAN_IN, Combiner, Item, Part, Result, Workers
from synthouse.synth.errors import SynthouseError
from synthouse.synth.storage.paths import STORE_ERROR

FAILED = -1  # the key under which a task returns an error that Spark should not retry
COLUMNS = "key long, item long, value binary"
LOCAL_PARTITIONS = "spark.sql.leafNodeDefaultParallelism"  # into how many tasks Spark cuts a table from the driver


class Row(NamedTuple):
    """A row with COLUMNS, whose value is unpickled."""

    key: int  # the part's position among those of its item
    item: int
    value: Any


@dataclass(frozen=True)
class SparkWorkers(Workers):
    session: SparkSession

    def map_reduce(
        self,
        items: Sequence[Item],
        mapper: Callable[[Item], Iterable[Part]],
        reducer: Callable[[int, Iterator[Part]], Result],
        combiner: Combiner[Part] | None = None,
    ) -> list[Result]:
        count = len(items)  # the tasks must not receive the items themselves

        def in_groups(parts: DataFrame, size: int, merge: Callable[[int, Iterator[Part]], object]) -> DataFrame:
            """Merge the parts that each `size` neighbouring items have under one key. Their group becomes the item."""

            def reduce_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
                for (key, group), rows in groupby(_unpack(batches), lambda row: (row.key, row.item // size)):
                    values = (row.value for row in rows)
                    try:
                        yield _pack(key, group, next(values) if key == FAILED else merge(key, values))
                    except SynthouseError as error:  # it comes after the errors of the mappers
                        yield _pack(FAILED, count + key, error)
                _freeze_imported_objects(len(sys.modules))

            grouped = parts.repartition(count + 1, "key", (parts["item"] / size).cast("long"))
            return grouped.sortWithinPartitions("key", "item").mapInArrow(reduce_task, COLUMNS)

        def reduced(parts: DataFrame) -> DataFrame:
            left = count
            while combiner and left > FAN_IN:
                parts, left = in_groups(parts, FAN_IN, lambda _, values: combiner(values)), math.ceil(left / FAN_IN)
            return in_groups(parts, count, reducer)

        return self._run(items, mapper, reduced)

    def gather(self, items: Sequence[Item], task: Callable[[Item], list[Part]]) -> list[Part]:
        lists = self._run(items, lambda item: [task(item)], lambda parts: parts)
        return [part for each in lists for part in each]

    @property
    def are_local(self) -> bool:
        is_connect_client = type(self.session) is not SparkSession
        return not is_connect_client and is_local_master(str(self.session.sparkContext.master))

    def _run(
        self, items: Sequence[Item], mapper: Callable[[Item], Iterable[Any]], then: Callable[[DataFrame], DataFrame]
    ) -> list[Any]:
        """Map each item in a task that receives no other item, and return the values that `then` makes of the parts."""

        def map_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for position, _, item in _unpack(batches):
                try:
                    yield from (_pack(key, position, part) for key, part in enumerate(mapper(item)))
                except SynthouseError as error:
                    yield _pack(FAILED, position, error)
            _freeze_imported_objects(len(sys.modules))

        if not items:
            return []
        packed = pa.Table.from_batches(_pack(position, 0, item) for position, item in enumerate(items))
        self.session.conf.set(LOCAL_PARTITIONS, len(items))
        try:
            collected = _collect(then(self.session.createDataFrame(packed).mapInArrow(map_task, COLUMNS)))
        finally:
            self.session.conf.unset(LOCAL_PARTITIONS)
        ordered = collected.sort_by([("key", "ascending"), ("item", "ascending")])
        results = [row.value for row in _unpack(ordered.to_batches())]
        for result in results:
            if isinstance(result, SynthouseError):
                raise result
        return results


def _collect(rows: DataFrame) -> pa.Table:
    """Run the job. Faults of the cluster or of the store are raised as `OSError`, which is worth a retry."""
    try:
        return rows.toArrow()
    except Exception as error:  # py4j and Spark Connect raise unrelated types
        if lost := re.search(r"ExecutorLostFailure.*|Master removed our application.*", str(error)):
            raise OSError(f"Spark gave up after losing executors: {lost[0]}") from None
        if failed := re.search(rf"OSError: (.*({STORE_ERROR}).*)", str(error)):
            raise OSError(f"The store failed a Spark task: {failed[1]}") from None
        raise


@cache
def _freeze_imported_objects(modules: int) -> None:
    """Exempt all existing objects from garbage collection. The cache repeats this only after new imports.

    Spark's worker collects garbage after each task, and walking torch's objects takes longer than a small task does.
    """
    gc.collect()
    gc.freeze()


def _pack(key: int, item: int, value: object) -> pa.RecordBatch:
    # Pickle carries values between the tasks of one job; nothing is stored with it.
    pickled = pa.array([cloudpickle.dumps(value)], pa.binary())
    return pa.record_batch({"key": [key], "item": [item], "value": pickled})


def _unpack(batches: Iterable[pa.RecordBatch]) -> Iterator[Row]:
    for batch in batches:
        for key, item, value in zip(batch["key"], batch["item"], batch["value"], strict=True):
            yield Row(key.as_py(), item.as_py(), pickle.loads(value.as_buffer()))
