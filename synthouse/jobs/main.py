"""The entry point of the `synthouse` command. It imports little, so that Ctrl-C is handled from the start."""

import logging
import signal
import sys
from typing import NoReturn

INTERRUPTED = 128 + signal.SIGINT  # the exit code that shells give such a process


def main() -> None:
    signal.signal(signal.SIGINT, _interrupt)
    try:
        from synthouse.jobs.cli import app

        app()
    except BaseException:
        # A library may turn the interruption into an error of its own, such as a failed import.
        if signal.getsignal(signal.SIGINT) is not signal.SIG_DFL:
            raise
        print("Interrupted. Nothing is published in part, and the same command continues a run.", file=sys.stderr)
        sys.exit(INTERRUPTED)


def _interrupt(*_: object) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C ends the process without cleaning up
    logging.disable()  # py4j logs a traceback when a call to Spark is interrupted
    raise KeyboardInterrupt
