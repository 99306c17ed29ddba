"""Fit time and rows a second on Adult: both engines and the peers, one after the other on all cores."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import harness, peers, quality

STAGES = "profile", "sample", "train", "generate", "audit"
PEER_ROWS = 500_000  # they hold a batch in memory, and ten million rows would take them up to ten minutes
# ctgan is here for its rows a second, which do not depend on how long it trained.
TRAINING_MINUTES = {"TabularARGN": 60, "ctgan": 0.25}


app = typer.Typer()


@app.command()
def engines(
    data: Path,
    rows: int = 10_000_000,
    checkout: Annotated[Path | None, typer.Option(help="Also time the default engine of this checkout.")] = None,
    only: Annotated[list[str] | None, typer.Option(help="Only this engine or peer.")] = None,
) -> None:
    """DATA holds adult.parquet. Everyone fits the quality benchmark's training rows, and writes Parquet."""
    source = quality.prepare(data, "adult") / "train.parquet"
    harness.print_header("Generator", "Fit, s", "Rows", "Rows/s")
    ours = [(engine, None) for engine in quality.ENGINES if engine in (only or [engine])]
    for engine, code in ours + [("autoregressive", checkout)] * bool(checkout):
        folder, model = harness.fresh_folder(f"speed/{engine}"), quality.ENGINES[engine]
        spark = None if code else harness.WARM_SPARK  # the release always profiles on Spark
        harness.run(harness.write_config(folder, source, spark, label="income", rows=rows, model=model), checkout=code)
        seconds = harness.stage_seconds(folder / "synthetic")
        harness.print_row(code or engine, f"{seconds['train']:.1f}", f"{rows:,}", f"{rows / seconds['generate']:,.0f}")
        shutil.rmtree(folder / "synthetic")
    for peer, minutes in TRAINING_MINUTES.items():
        if peer not in (only or [peer]):
            continue
        result = peers.synthesize(
            peer, source, harness.fresh_folder(f"speed/{peer}") / "rows.parquet", PEER_ROWS, minutes
        )
        fit = "cut short" if result["capped"] else f"{result['fit']:.1f}"
        harness.print_row(peer, fit, f"{PEER_ROWS:,}", f"{PEER_ROWS / result['generate']:,.0f}")


@app.command()
def stages(data: Path, checkout: Path | None = None, cores: int = 1) -> None:
    """Each stage of an ordinary run on Adult's training rows, and the same with the code in another checkout."""
    source = quality.prepare(data, "adult") / "train.parquet"
    harness.print_header("Code", *STAGES, "The whole command")
    for code in None, *filter(None, [checkout]):
        folder = harness.fresh_folder("speed/stages")
        whole = harness.run(harness.write_config(folder, source, label="income"), cores, code)
        seconds = harness.stage_seconds(folder / "synthetic")
        harness.print_row(code or "this checkout", *(f"{x:.1f} s" for x in (*map(seconds.get, STAGES), whole)))


if __name__ == "__main__":
    app()
