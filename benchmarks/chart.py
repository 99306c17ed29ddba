"""Draws the README's chart from the quality table of docs/benchmarks.md, so that the two agree."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import typer

from benchmarks import quality

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
CONTENDERS = {
    "autoregressive": ("synthouse", "#1f5fbf"),
    "TabularARGN": ("MOSTLY AI TabularARGN", "#e08a1e"),
    "ctgan": ("SDV's ctgan", "#9a9a9a"),
}
BAR_STEP = 0.81 / len(CONTENDERS)  # leaves a gap between one table's bars and the next's
PANELS = {
    "detect": ("Can boosted trees tell it from real rows?", "AUC (0.5: they cannot)", 0.5),
    "pairs": ("How far off are two-column tables?", "total variation distance, %", 0),
}


def documented() -> pd.DataFrame:
    """Each cell's first word, which leaves out targets and remarks."""
    table = re.findall(r"^\| Table \| Generator \| shape .*?\n\n", PAGE.read_text(), re.MULTILINE | re.DOTALL)[0]
    header, _, *rows = (re.findall(r"\|[ *]+([\w.-]+)", line) for line in table.strip().splitlines())
    return pd.DataFrame(rows, columns=header).astype(dict.fromkeys(PANELS, float))


def main(picture: Path) -> None:
    tables, results = list(quality.LABELS), documented()
    figure, panels = plt.subplots(1, len(PANELS), figsize=(11, 4), layout="constrained")
    for panel, (measure, (title, unit, best)) in zip(panels, PANELS.items(), strict=True):
        means = results.pivot_table(measure, "Table", "Generator").loc[tables]
        for place, (contender, (name, colour)) in enumerate(CONTENDERS.items()):
            positions = np.arange(len(tables)) + BAR_STEP * (place - (len(CONTENDERS) - 1) / 2)
            bars = panel.bar(positions, means[contender] - best, BAR_STEP - 0.01, bottom=best, color=colour, label=name)
            panel.bar_label(bars, [f"{mean:.{2 if best else 1}f}" for mean in means[contender]], fontsize=8)
        panel.set(title=title, ylabel=unit, xticks=range(len(tables)), xticklabels=tables)
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(CONTENDERS), frameon=False
    )
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    typer.run(main)
