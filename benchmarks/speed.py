"""Fit time and rows a second on Adult: both engines and the peers, one after the other on all cores."""

import shutil
from pathlib import Path

import typer

from benchmarks import harness, peers, quality

PEER_ROWS = 500_000  # they hold a batch in memory, and ten million rows would take them up to ten minutes
# ctgan is here for its rows a second, which do not depend on how long it trained.
TRAINING_MINUTES = {"TabularARGN": 60, "ctgan": 0.25}


def main(data: Path, rows: int = 10_000_000) -> None:
    """DATA holds adult.parquet. Everyone fits the quality benchmark's training rows, and writes Parquet."""
    source = quality.prepare(data, "adult") / "train.parquet"
    harness.print_header("Generator", "Fit, s", "Rows", "Rows/s")
    for engine, model in quality.ENGINES.items():
        folder = harness.fresh_folder(f"speed/{engine}")
        harness.run(harness.write_config(folder, source, label="income", rows=rows, model=model))
        seconds = harness.stage_seconds(folder / "synthetic")
        harness.print_row(engine, f"{seconds['train']:.1f}", f"{rows:,}", f"{rows / seconds['generate']:,.0f}")
        shutil.rmtree(folder / "synthetic")
    for peer, minutes in TRAINING_MINUTES.items():
        result = peers.synthesize(
            peer, source, harness.fresh_folder(f"speed/{peer}") / "rows.parquet", PEER_ROWS, minutes
        )
        fit = "cut short" if result["capped"] else f"{result['fit']:.1f}"
        harness.print_row(peer, fit, f"{PEER_ROWS:,}", f"{PEER_ROWS / result['generate']:,.0f}")


if __name__ == "__main__":
    typer.run(main)
