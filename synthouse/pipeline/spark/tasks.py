"""Runs Python functions as Spark tasks. It uses only DataFrame calls, so it works through Spark Connect too."""

import gc
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import Any, TypeVar

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import SparkSession

from synthouse.pipeline.config.sections import OWN_GPU
from synthouse.synth.errors import SynthouseError
from synthouse.synth.storage.paths import STORE_ERROR

Item = TypeVar("Item")
Part = TypeVar("Part")
Result = TypeVar("Result")

MAX_REDUCERS = 32
FAILED = -1  # the key under which a task returns an error that Spark should not retry
COLUMNS = "key long, item long, value binary"


def map_reduce(
    spark: SparkSession,
    items: Sequence[Item],
    mapper: Callable[[Item], Iterable[Part]],
    reducer: Callable[[int, Iterator[Part]], Result],
) -> list[Result]:
    """Run `mapper` on each item in a task of its own, and reduce what the tasks yield by position.

    Result k is `reducer(k, parts)`, where `parts` are the k-th values that the mappers yielded. They arrive one at a
    time and in the order of the items, so the result does not depend on scheduling. Only the results reach the driver.
    """

    def map_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for item in (item for batch in batches for item in batch["id"].to_pylist()):
            try:
                yield from (_pack(key, item, part) for key, part in enumerate(mapper(items[item])))
            except SynthouseError as error:
                yield _pack(FAILED, item, error)
        _freeze_imported_objects(len(sys.modules))

    def reduce_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for key, keyed in groupby(_unpack(batches), lambda pair: pair[0]):
            parts = (part for _, part in keyed)
            try:
                yield _pack(key, 0, next(parts) if key == FAILED else reducer(key, parts))
            except SynthouseError as error:
                yield _pack(key, 0, error)
        _freeze_imported_objects(len(sys.modules))

    reduced = (
        spark.range(len(items), numPartitions=len(items))
        .mapInArrow(map_task, COLUMNS)
        .repartition(min(len(items) + 1, MAX_REDUCERS), "key")
        .sortWithinPartitions("key", "item")
        .mapInArrow(reduce_task, COLUMNS)
    )
    try:
        collected = reduced.toArrow()
    except Exception as error:  # py4j and Spark Connect raise unrelated types
        if lost := re.search(r"ExecutorLostFailure.*|Master removed our application.*", str(error)):
            raise OSError(f"Spark gave up after losing executors: {lost[0]}") from None
        if failed := re.search(rf"OSError: (.*({STORE_ERROR}).*)", str(error)):
            raise OSError(f"The store failed a Spark task: {failed[1]}") from None
        raise
    results = [result for _, result in _unpack(collected.sort_by("key").to_batches())]
    for result in results:
        if isinstance(result, SynthouseError):
            raise result
    return results


@cache
def _freeze_imported_objects(modules: int) -> None:
    """Exempt all existing objects from garbage collection. The cache repeats this only after new imports.

    Spark's worker collects garbage after each task, and walking torch's objects takes longer than a small task does.
    """
    gc.collect()
    gc.freeze()


def _pack(key: int, item: int, value: object) -> pa.RecordBatch:
    # Pickle carries values between the tasks of one job; nothing is stored with it.
    return pa.record_batch({"key": [key], "item": [item], "value": pa.array([pickle.dumps(value)], pa.binary())})


def _unpack(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Any]]:
    for batch in batches:
        for key, value in zip(batch["key"], batch["value"], strict=True):
            yield key.as_py(), pickle.loads(value.as_buffer())


def gather(spark: SparkSession, items: Sequence[Item], task: Callable[[Item], list[Part]]) -> list[Part]:
    """Run `task` on each item, and concatenate the lists that it returns. They go to the driver, so keep them short."""
    if not items:
        return []
    return map_reduce(spark, items, lambda item: [task(item)], lambda _, lists: [x for each in lists for x in each])[0]


def assigned_gpus() -> list[str]:
    """Return the addresses of the GPUs that Spark gave the current task for `spark.task.resource.gpu.amount`."""
    context = TaskContext.get()
    assigned = context.resources().get("gpu") if context else None
    return assigned.addresses if assigned else os.environ.get(OWN_GPU, "").split()
