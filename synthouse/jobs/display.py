"""Progress on standard error: bars on a terminal, plain lines anywhere else."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from synthouse.synth.errors import SynthouseError

ProgressCallback = Callable[[int, int, str], None]  # takes the steps done, the total and a note
LOG_EVERY_SECONDS = 10


def plain_console() -> Console:
    """Return a console for results, on standard output, that does not read users' text as markup."""
    return Console(markup=False, highlight=False, emoji=False, width=None if Console().is_terminal else 200)


class Display:
    """Several threads may use it at once."""

    def __init__(self, verbose: bool = False) -> None:
        self.verbose = verbose
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(24), TaskProgressColumn()
        note = TextColumn("{task.fields[note]}", style="dim", markup=False)
        self._bars = Progress(*columns, TimeElapsedColumn(), note, console=self.console, transient=True)
        self._lock = threading.RLock()

    def say(self, text: str) -> None:
        with self._lock:
            self.console.print(text if self.console.is_terminal else f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}")

    def log(self, text: str) -> None:
        """Say what a log should keep. A terminal, which has the bars, gets it only with --verbose."""
        if self.verbose or not self.console.is_terminal:
            self.say(text)

    @contextmanager
    def step(self, title: str) -> Iterator[ProgressCallback]:
        """Show a step while the block runs, and yield the function through which it reports progress."""
        started = time.monotonic()
        with (self._bar if self.console.is_terminal else self._lines)(title) as report:
            yield report
        self.log(f"{title}: done in {time.monotonic() - started:.1f} s")

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Show nothing while the block runs. Threads that have something to show wait."""
        with self._lock:
            if has_bars := bool(self._bars.task_ids):
                self._bars.stop()
            try:
                yield
            finally:
                if has_bars:
                    self._bars.start()

    @contextmanager
    def _bar(self, title: str) -> Iterator[ProgressCallback]:
        with self._lock:
            bar = self._bars.add_task(title, total=None, note="")
            self._bars.start()
        try:
            # A bar has room only for the part of a note before its semicolon.
            yield lambda done, total, note: self._bars.update(bar, completed=done, total=total, note=note.split(";")[0])
        finally:
            with self._lock:
                if self._bars.task_ids == [bar]:
                    self._bars.stop()
                self._bars.remove_task(bar)

    @contextmanager
    def _lines(self, title: str) -> Iterator[ProgressCallback]:
        logged = time.monotonic()

        def report(done: int, total: int, note: str) -> None:
            nonlocal logged
            if done == total or time.monotonic() - logged >= LOG_EVERY_SECONDS:
                self.say(f"{title}: {done / total:.0%}, {note}")
                logged = time.monotonic()

        self.say(f"{title}: started")
        yield report


@contextmanager
def exit_on_error() -> Iterator[None]:
    """For an error with a known cause, print its message and exit with its code. Others keep their traceback."""
    try:
        yield
    except (SynthouseError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, SynthouseError) else 1)
