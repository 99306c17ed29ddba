"""Fits a peer with its defaults, writes its rows and prints its times as JSON. Runs in the peers' environment."""

import contextlib
import json
import signal
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import typer

Sampler = Callable[[int], pd.DataFrame]
FEW_NUMBERS = 32  # ctgan must be told which columns are categories, and gets those that synthouse would choose


def fit_tabular_argn(train: pd.DataFrame, minutes: float) -> tuple[Sampler, bool]:
    from mostlyai.engine import TabularARGN

    started = time.perf_counter()
    model = TabularARGN(max_training_time=minutes, random_state=0).fit(train)
    return model.sample, time.perf_counter() - started >= 60 * minutes


def fit_ctgan(train: pd.DataFrame, minutes: float) -> tuple[Sampler, bool]:
    from ctgan import CTGAN

    model, seconds = CTGAN(), 0
    model.set_random_state(0)

    def tick(*_: object) -> None:
        """ctgan has no time limit of its own. As with TabularARGN's, encoding the table does not count."""
        nonlocal seconds
        seconds += model.loss_values is not None
        if seconds == round(60 * minutes):
            raise TimeoutError

    categories = [name for name in train if train[name].dtype == object or train[name].nunique() <= FEW_NUMBERS]
    signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
    with contextlib.suppress(TimeoutError):
        model.fit(train, categories)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return model.sample, seconds >= round(60 * minutes)


def main(peer: str, source: Path, target: Path, rows: int, minutes: float) -> None:
    # Importing takes seconds, which are no part of a fit.
    __import__({"TabularARGN": "mostlyai.engine", "ctgan": "ctgan"}[peer])
    train = pd.read_parquet(source)
    started = time.perf_counter()
    sample, capped = {"TabularARGN": fit_tabular_argn, "ctgan": fit_ctgan}[peer](train, minutes)
    fitted = time.perf_counter()
    sample(rows).to_parquet(target, index=False)
    print(json.dumps({"fit": fitted - started, "generate": time.perf_counter() - fitted, "capped": capped}))


if __name__ == "__main__":
    typer.run(main)
