"""Both engines on Adult, and histories on the flights: the fit, a step, and rows a second. Needs no Spark."""

import time
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import typer

from benchmarks import harness
from synthouse.synth.api import prepare
from synthouse.synth.model.model import Model
from synthouse.synth.settings import TableSettings

MAX_MINUTES = 2  # of each fit, so that the whole command takes under ten


def measure(table: pa.Table, keys: dict[str, Any], rows: int, label: str | None = "income") -> list[str]:
    settings = TableSettings.parse({"label": label, "model": keys | {"max_minutes": MAX_MINUTES}}, "")
    profile, sample = prepare(table, settings, seed=0)
    # Each report reads the losses, and so waits for the GPU. The first two cover the warm-up, if there are more.
    started = time.perf_counter()
    reports = [(0, started)]
    model = Model.train(profile, sample, settings, 0, lambda done, *_: reports.append((done, time.perf_counter())))
    fit = time.perf_counter() - started
    (first, first_at), (last, last_at) = reports[min(2, len(reports) - 2)], reports[-1]

    model.engine.to(keys["device"])
    started = time.perf_counter()
    made = sum(map(len, model.generate(model.plan(rows, rows, seed=0), chunk=0)))
    rate = made / (time.perf_counter() - started)
    return [f"{fit:.1f}", f"{last:,}", f"{1000 * (last_at - first_at) / (last - first):.2f}", f"{rate:,.0f}"]


def main(data: Path, device: str = "cuda", backbone: str = "cnn", epochs: int = 150, rows: int = 10_000_000) -> None:
    """DATA holds adult.parquet and flights.parquet. The backbone and the epochs are CTAB-GAN's."""
    table = pq.read_table(data / "adult.parquet")
    # Starting CUDA and importing torch's optimisers take seconds, once in a process.
    measure(table, {"device": device, "epochs": 1}, rows=1000)
    harness.print_header("Engine", "Fit and calibration, s", "Steps", "A step, ms", "Rows/s")
    harness.print_row("autoregressive", *measure(table, {"device": device}, rows))
    ctabgan = {"device": device, "backbone": backbone, "epochs": epochs, "batch_size": 500}
    harness.print_row(f"ctabgan, {backbone}", *measure(table, ctabgan, rows))
    flights = pq.read_table(data / "flights.parquet")
    harness.print_row("histories", *measure(flights, {"device": device}, rows // 10, label=None))


if __name__ == "__main__":
    typer.run(main)
