"""Spark as the stages use it: a quiet session, and one map-reduce built from DataFrame calls alone."""

import gc
import os
import pickle
import re
import socket
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import SparkSession

from synthouse.pipeline.config.warehouse import SparkConfig
from synthouse.synth.errors import InputError, SynthouseError

Item = TypeVar("Item")
Part = TypeVar("Part")
Whole = TypeVar("Whole")

CONNECT_PORT = 15002
MAX_REDUCERS = 32
FAILED = -1  # the key under which a task hands back an error that no retry would mend
COLUMNS = "key long, item long, value binary"
ON_THIS_MACHINE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}


def start_spark(config: SparkConfig, log: Path) -> SparkSession:
    """A session whose JVM and workers write to `log`, not to the terminal."""
    if config.remote:
        return connect(config)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    local = config.master.startswith("local")
    if local:
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    conf = {"spark.ui.showConsoleProgress": "false", **(ON_THIS_MACHINE if local else {}), **config.conf}
    log.parent.mkdir(parents=True, exist_ok=True)
    try:
        with _output_to(log):
            return SparkSession.builder.appName("synthouse").master(config.master).config(map=dict(conf)).getOrCreate()
    except Exception as error:  # py4j and pyspark raise several unrelated types here
        # The JVM's first complaint names the cause; pyspark only knows that the JVM ended.
        complaint = re.search(r".*(Error|Exception).*", log.read_text(errors="replace"))
        raise InputError(f"Spark did not start: {complaint[0] if complaint else error} (see {log}).") from None


def connect(config: SparkConfig) -> SparkSession:
    """A session of its own on a Spark Connect server, which needs no Java here."""
    assert config.remote is not None
    address = urlsplit(config.remote)
    try:  # the client would try for ten minutes without a word
        socket.create_connection((address.hostname, address.port or CONNECT_PORT), timeout=30).close()
    except OSError as error:
        raise OSError(f"No Spark Connect server answers at {address.netloc}: {error.strerror or error}.") from None
    return SparkSession.builder.remote(config.remote).config(map=dict(config.conf)).create()


def disconnect(session: SparkSession) -> None:
    """Frees the server's Python workers. A client left open would, at exit, try a lost server for ten minutes."""
    session.client.set_retry_policies([])
    session.stop()


class Sessions:
    """Starts Spark when a stage first needs it, and again for a stage that has other settings."""

    def __init__(self, config: SparkConfig, log: Path) -> None:
        self._config, self._log = config, log
        self._running: tuple[SparkConfig, SparkSession] | None = None

    def of_stage(self, stage: str) -> SparkSession:
        config = self._config.of_stage(stage)
        if self._running is None or self._running[0] != config:
            if self._running:
                self._running[1].stop()
            self._running = config, start_spark(config, self._log)
        return self._running[1]

    def close(self) -> None:
        """A JVM of our own ends with this process."""
        if self._running and self._config.remote:
            disconnect(self._running[1])


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """A process started in this block keeps `log` as its output for good."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with log.open("wb") as file:
        try:
            for descriptor in saved:
                os.dup2(file.fileno(), descriptor)
            yield
        finally:
            for descriptor, original in saved.items():
                os.dup2(original, descriptor)
                os.close(original)


def map_reduce(
    spark: SparkSession,
    items: Sequence[Item],
    mapper: Callable[[Item], Iterable[Part]],
    reducer: Callable[[int, Iterator[Part]], Whole],
) -> list[Whole]:
    """Run `mapper` on each item in a task of its own. Whole k is reduced from each item's part k.

    The parts reach the reducer in the items' order and one at a time, so the result does not depend on scheduling, and
    the driver receives the wholes alone.
    """

    def map_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for item in (item for batch in batches for item in batch["id"].to_pylist()):
            try:
                yield from (_pack(key, item, part) for key, part in enumerate(mapper(items[item])))
            except SynthouseError as error:
                yield _pack(FAILED, item, error)
        _spare_imports(len(sys.modules))

    def reduce_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for key, keyed in groupby(_unpack(batches), lambda pair: pair[0]):
            parts = (part for _, part in keyed)
            try:
                yield _pack(key, 0, next(parts) if key == FAILED else reducer(key, parts))
            except SynthouseError as error:
                yield _pack(key, 0, error)
        _spare_imports(len(sys.modules))

    reduced = (
        spark.range(len(items), numPartitions=len(items))
        .mapInArrow(map_task, COLUMNS)
        .repartition(min(len(items) + 1, MAX_REDUCERS), "key")
        .sortWithinPartitions("key", "item")
        .mapInArrow(reduce_task, COLUMNS)
    )
    try:
        collected = reduced.toArrow()
    except Exception as error:  # of py4j or of Spark Connect
        if lost := re.search(r"ExecutorLostFailure.*|Master removed our application.*", str(error)):
            raise OSError(f"Spark gave up after losing executors: {lost[0]}") from None
        raise
    wholes = [whole for _, whole in _unpack(collected.sort_by("key").to_batches())]
    for whole in wholes:
        if isinstance(whole, SynthouseError):
            raise whole
    return wholes


@cache
def _spare_imports(modules: int) -> None:
    """Spark's worker collects garbage after each task, and walking torch's objects takes longer than a small task.

    So they are set aside, once for each number of imported modules.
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
    """Every task's short list, joined in the items' order."""
    return map_reduce(spark, items, lambda item: [task(item)], lambda _, lists: [x for each in lists for x in each])[0]


def assigned_gpus() -> list[str]:
    """Inside a task: the addresses that `spark.task.resource.gpu.amount` got it."""
    context = TaskContext.get()
    assigned = context.resources().get("gpu") if context else None
    return assigned.addresses if assigned else []
