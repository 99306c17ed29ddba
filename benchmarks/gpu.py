"""The time of a CTAB-GAN training step on Adult at batch 500. Needs neither Spark nor Airflow."""

import time
from pathlib import Path

import pyarrow.parquet as pq
import torch
import typer

from synthouse.synth.api import prepare
from synthouse.synth.model import Model
from synthouse.synth.settings import TableSettings


def main(data: Path, device: str = "cuda", backbone: str = "cnn", epochs: int = 150) -> None:
    """DATA holds adult.parquet."""
    model = {"device": device, "backbone": backbone, "epochs": epochs, "batch_size": 500}
    settings = TableSettings.parse({"label": "income", "model": model}, "")
    # Each report reads the losses, and so waits for the GPU. The first one ends the warm-up.
    reports: list[tuple[int, float]] = []
    profile, sample = prepare(pq.read_table(data / "adult.parquet"), settings, seed=0)
    trained = Model.train(profile, sample, settings, 0, lambda done, *_: reports.append((done, time.perf_counter())))
    (first, started), (last, ended) = reports[0], reports[-1]
    print(f"{torch.cuda.get_device_name() if device == 'cuda' else 'CPU'}, {backbone}")
    print(f"A step: {1000 * (ended - started) / (last - first):.2f} ms")
    print(f"{epochs} epochs ({last:,} steps), set-up and classifier included: {trained.card.training.seconds:.1f} s")


if __name__ == "__main__":
    typer.run(main)
