"""Progress on standard error: bars on a terminal, plain lines anywhere else."""

import sys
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
    def __init__(self, verbose: bool = False) -> None:
        self.verbose = verbose
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def say(self, text: str) -> None:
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
    def _bar(self, title: str) -> Iterator[ProgressCallback]:
        columns = TextColumn("{task.description}", markup=False), BarColumn(24), TaskProgressColumn()
        note = TextColumn("{task.fields[note]}", style="dim", markup=False)
        with Progress(*columns, TimeElapsedColumn(), note, console=self.console, transient=True) as progress:
            bar = progress.add_task(title, total=None, note="")
            # A bar has room only for the part of a note before its semicolon.
            yield lambda done, total, note: progress.update(bar, completed=done, total=total, note=note.split(";")[0])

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
