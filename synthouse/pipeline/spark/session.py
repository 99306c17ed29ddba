"""Starts Spark sessions, locally or on a Spark Connect server."""

import os
import re
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from pyspark.sql import SparkSession

from synthouse.pipeline.config.sections import SparkConfig
from synthouse.synth.errors import InputError

MIN_SPARK = 4
CONNECT_PORT = 15002
LOCAL_CONF = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}


def start_spark(config: SparkConfig, log: Path) -> SparkSession:
    """Start a session whose JVM and workers write to `log`, not to the terminal."""
    if config.remote:
        return connect(config)
    for jar in Path(os.environ.get("SPARK_HOME", os.devnull)).glob("jars/spark-core_*.jar"):
        check_version(jar.stem.partition("_")[2].partition("-")[2], "SPARK_HOME has")
    local = config.master.startswith("local")
    if local:
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    conf = {
        "spark.ui.showConsoleProgress": "false",
        **(LOCAL_CONF if local else {}),
        **config.conf_under(config.master),
    }
    log.parent.mkdir(parents=True, exist_ok=True)
    try:
        with _output_to(log), _interrupt_postponed(), _executors_python(conf.get("spark.pyspark.python")):
            return SparkSession.builder.appName("synthouse").master(config.master).config(map=dict(conf)).getOrCreate()
    except Exception as error:  # py4j and pyspark raise several unrelated types here
        # The JVM's first error names the cause; pyspark only knows that the JVM ended.
        complaint = re.search(r".*(Error|Exception).*", log.read_text(errors="replace"))
        raise InputError(f"Spark did not start: {complaint[0] if complaint else error} (see {log}).") from None


def connect(config: SparkConfig) -> SparkSession:
    """Open a new session on a Spark Connect server, which needs no Java on this machine."""
    assert config.remote is not None
    address = urlsplit(config.remote)
    try:  # the client would silently retry for ten minutes
        socket.create_connection((address.hostname, address.port or CONNECT_PORT), timeout=30).close()
    except OSError as error:
        raise OSError(f"No Spark Connect server answers at {address.netloc}: {error.strerror or error}.") from None
    session = SparkSession.builder.remote(config.remote).config(map=dict(config.conf)).create()
    check_version(session.version, f"The server {address.netloc} runs")
    return session


def check_version(version: str, whose: str) -> None:
    """Spark 3 starts, and would fail only in the first task or when its results are collected."""
    if int(version.partition(".")[0]) < MIN_SPARK:
        raise InputError(f"{whose} Spark {version}, and synthouse needs Spark {MIN_SPARK} or newer.")


def disconnect(session: SparkSession) -> None:
    """Free the server's Python workers. At exit, a client left open would retry a lost server for ten minutes."""
    session.client.set_retry_policies([])
    session.stop()


class SparkSessions:
    """Starts Spark when a stage first needs it, and again for a stage that has other settings."""

    def __init__(self, config: SparkConfig, log: Path) -> None:
        self._config, self._log = config, log
        self._running: tuple[SparkConfig, SparkSession] | None = None

    def for_stage(self, stage: str) -> SparkSession:
        config = self._config.for_stage(stage)
        if self._running is None or self._running[0] != config:
            if self._running:
                _stop(*self._running)
            self._running = config, start_spark(config, self._log)
        return self._running[1]

    def close(self) -> None:
        """Close a remote session. A local JVM ends with this process anyway."""
        if self._running and self._config.remote:
            disconnect(self._running[1])


def _stop(config: SparkConfig, session: SparkSession) -> None:
    """The JVM keeps its first settings as properties, from which the next session would take them."""
    jvm = None if config.remote else session._jvm
    session.stop()
    for key in config.conf_under(config.master) if jvm else ():
        jvm.java.lang.System.clearProperty(key)  # type: ignore[union-attr]


@contextmanager
def _executors_python(configured: str | None) -> Iterator[None]:
    """A session that Python starts takes the executors' Python from the environment, and ignores Spark's setting."""
    before = os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ["PYSPARK_PYTHON"] = configured or before
    try:
        yield
    finally:
        os.environ["PYSPARK_PYTHON"] = before


@contextmanager
def _interrupt_postponed() -> Iterator[None]:
    """Act on a first Ctrl-C only after the block, because a JVM whose start is interrupted never ends.

    This also undoes pyspark's own handler, which calls into the JVM in the middle of another call, and so fails.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received = []

    def postpone(*_: object) -> None:
        received.append(signal.signal(signal.SIGINT, handler))

    handler = signal.signal(signal.SIGINT, postpone)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """Redirect standard output and error to a file. A process started in the block keeps writing to that file."""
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
