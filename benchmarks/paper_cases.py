"""The three columns that CTAB-GAN was made for, real against synthetic: figures and a plot."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pyarrow.parquet as pq
import typer

from benchmarks import harness
from synthouse.synth.arrays import Floats

CASES = {
    "loan": ("Mortgage", {"label": "Personal Loan", "columns": {"ID": {"kind": "drop"}, "ZIP Code": {"kind": "drop"}}}),
    "credit": ("Amount", {"label": "Class"}),
    "adult": ("hours-per-week", {"label": "income"}),
}
BINS = {"loan": np.arange(-50, 660, 10), "credit": np.geomspace(1, 20_000, 60), "adult": np.arange(0.5, 100)}
PEAKS = (20, 30, 35, 40, 45, 50, 60)


def measures(name: str, numbers: Floats) -> dict[str, str]:
    if name == "loan":
        return {"exact zeros": f"{(numbers == 0).mean():.1%}", "negatives": str((numbers < 0).sum())}
    if name == "credit":
        return {f"percentile {level}": f"{np.percentile(numbers, level):,.2f}" for level in (50, 99, 99.9)}
    return {f"% at {', '.join(map(str, PEAKS))}": ", ".join(f"{100 * (numbers == peak).mean():.1f}" for peak in PEAKS)}


def main(data: Path, picture: Path = harness.OUT / "paper-cases.png") -> None:
    """DATA holds loan.parquet, credit.parquet and adult.parquet."""
    figure, panels = plt.subplots(1, 3, figsize=(13, 3.6), layout="constrained")
    harness.print_header("column", "measure", "real", "synthetic")
    for panel, (name, (column, keys)) in zip(panels, CASES.items(), strict=True):
        folder, source = harness.fresh_folder(f"{name}-case"), data / f"{name}.parquet"
        harness.run(harness.write_config(folder, source, **keys))
        real, fake = (
            rows[column].to_numpy() for rows in (pq.read_table(source), harness.published(folder / "synthetic"))
        )
        for measure, value in measures(name, real).items():
            harness.print_row(f"{name} `{column}`", measure, value, measures(name, fake)[measure])
        panel.hist(real, BINS[name], log=True, color="#c4ccd6", label="real")
        panel.hist(fake, BINS[name], log=True, color="#c2410c", label="synthetic", histtype="step")
        panel.set(title=f"{name.title()}: {column}", xscale="log" if name == "credit" else "linear")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("rows")
    panels[0].legend(frameon=False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    typer.run(main)
