"""Runs stages in other processes of this machine, so that several tables can use its cores at once.

Threads would not do, because training draws from torch's global random state, and much of a small table's time is
Python's. Only a stage's own work moves: the command's process keeps the run's lock, and marks the stage as finished.
"""

import multiprocessing
import os
import signal
import threading
import traceback
from contextlib import suppress
from functools import wraps
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from queue import Empty, SimpleQueue

from threadpoolctl import threadpool_limits

from synthouse.jobs.stage import Attempt, StageFunction
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.workers import ThisProcess
from synthouse.synth.errors import SynthouseError

PRELOADED = ["synthouse.jobs.cli.runner"]  # the processes are forked from a server that has imported every stage once


class StageProcesses:
    """Starts a process whenever a stage finds none idle. Any number of threads may use it."""

    def __init__(self) -> None:
        self._context = multiprocessing.get_context("forkserver")
        self._idle: SimpleQueue[Connection] = SimpleQueue()
        self._started: list[BaseProcess] = []
        self._is_closed, self._lock = False, threading.Lock()
        self._context.set_forkserver_preload(PRELOADED)
        # Ctrl-C is for this process to handle. The server inherits that it is blocked, and imports in the meantime.
        resource_tracker.ensure_running()  # first, because starting it unblocks the signal
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            forkserver.ensure_running()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def remote(self, stage: StageFunction) -> StageFunction:
        """Return a stage that has another process do this one's work, without Spark."""

        @wraps(stage)
        def call(attempt: Attempt) -> None:
            connection = self._take()
            try:
                connection.send((stage, attempt.run.folder.path, attempt.folder))
                while isinstance(message := connection.recv(), tuple):
                    attempt.report(*message)
            except (EOFError, ConnectionError):
                raise OSError(
                    f"The process of the {stage.__name__} stage was killed. If memory ran out, give fewer --processes."
                ) from None
            self._idle.put(connection)
            if message:
                raise message

        return call

    def close(self) -> None:
        """End the processes at once. A stage that is cut off leaves no result."""
        with self._lock:
            self._is_closed = True
            for process in self._started:
                process.kill()
                process.join()

    def _take(self) -> Connection:
        with suppress(Empty):
            return self._idle.get_nowait()
        ours, theirs = self._context.Pipe()
        with self._lock, theirs:
            if self._is_closed:
                raise OSError("The command was interrupted.")
            process = self._context.Process(target=_serve, args=(theirs, dict(os.environ)), daemon=True)
            process.start()
            self._started.append(process)
        return ours


def _serve(connection: Connection, environment: dict[str, str]) -> None:
    """Answer each request with the stage's reports of progress, and then with its error or with None."""
    os.environ.update(environment)  # the server's is that of its start
    threadpool_limits(1)  # each core has a process. Training sets its own number of threads.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            stage, run_folder, folder = connection.recv()
            try:
                stage(Attempt(Run(run_folder), folder, ThisProcess, lambda *progress: connection.send(progress)))
            except (SynthouseError, OSError) as error:
                connection.send(error)
            except Exception:  # not every error can be pickled, and none keeps its traceback
                connection.send(RuntimeError(traceback.format_exc()))
            else:
                connection.send(None)


def _end_with_parent() -> None:
    """A command that is killed has let go of the run's lock, so its stages must not go on."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
