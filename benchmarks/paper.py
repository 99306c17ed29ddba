"""`preset: paper` and its four ablations, by the paper's measures and beside its figures."""

import json
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import typer

from benchmarks import harness, quality
from synthouse import Synthesizer
from synthouse.synth.api import profile_and_sample
from synthouse.synth.audit.comparison import Comparison, RealRows
from synthouse.synth.audit.gate import AuditSettings
from synthouse.synth.columns import Numeric
from synthouse.synth.engines.ctabgan.recipe import PAPER_EPOCHS
from synthouse.synth.settings import TableSettings

NOTEBOOK = "adult"  # without `education-num`, as in the authors' notebook
DEFAULT = "default engine"
EPOCHS = {"loan": 300}  # never fewer: that is only as many steps as 30 epochs of the other tables
UNCUT = {"privacy": {"min_count": 1}, "sample": {"holdout_rows": 0}}  # the benchmark has a holdout of its own
# Each gives keys for the model, and for every numeric column.
VARIANTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "paper": ({}, {}),
    "no classifier": ({"losses": {"classification": False}}, {}),
    "no information loss": ({"losses": {"information": False}}, {}),
    "no mode-specific normalisation": ({}, {"single_peak": True}),
    "no long-tail step": ({}, {"long_tail": False}),
}
DIGITS = {"accuracy": 2, "F1": 3, "AUC": 3, "JSD": 3, "WD": 4, "association distance": 2, "DCR": 3, "NNDR": 3}
PUBLISHED = [  # Zhao, Kunar, Birke and Chen: arXiv 2102.08369, and the notebook of their code
    ("mean of five", "published CTAB-GAN", "9.83", "0.127", "0.094", "0.070", "", "2.10"),
    ("mean of five", "published CTGAN", "21.51", "0.274", "0.253", "0.070", "", "2.73"),
    (NOTEBOOK, "published CTAB-GAN", "3.12", "0.085", "0.033", "0.120", "0.0094", "0.76"),
]


def trial(data: Path, table: str, variant: str, seed: int, model: dict[str, Any]) -> dict[str, float]:
    folder, label = quality.prepare(data, table), quality.LABELS[table]
    train, holdout = (pq.read_table(folder / f"{part}.parquet") for part in ("train", "holdout"))
    if table == NOTEBOOK:
        train, holdout = (rows.drop_columns("education-num") for rows in (train, holdout))
    settings = TableSettings.parse({"label": label, "model": {"preset": "paper"}, **UNCUT}, "")
    profile, strata, sample, _ = profile_and_sample(train, settings, 0)

    keys: dict[str, Any] = {}
    if variant != DEFAULT:
        of_model, of_numbers = VARIANTS[variant]
        columns = {name: of_numbers for name, plan in profile.encoders.items() if isinstance(plan, Numeric)}
        keys = {"model": {"preset": "paper", **model, **of_model}, "columns": columns, **UNCUT}
    synthetic: pa.Table = Synthesizer.fit(train, seed=seed, label=label, **keys).sample_arrow(len(train), seed=seed)

    audit = AuditSettings.parse({"paper_classifiers": True}, "")
    figures = Comparison(profile, settings, audit, RealRows.of(profile, strata, sample, holdout), synthetic).paper()
    measures = pd.DataFrame([figure.model_dump() for figure in figures if figure.about != "within the table"])
    means = measures.groupby("name")[["value", "excess"]].mean()
    gaps = means.loc[["accuracy", "F1", "AUC"], "excess"] * [100, 1, 1]
    return means["value"].to_dict() | gaps.to_dict()


def main(
    data: Path,
    backbone: str = "cnn",
    epochs: Annotated[int, typer.Option(help="Loan keeps its 300.")] = PAPER_EPOCHS,
    seeds: Annotated[int, typer.Option(help=f"For {NOTEBOOK}; the other tables get one.")] = 3,
    table: Annotated[list[str] | None, typer.Option(help="Only this table.")] = None,
    variant: Annotated[list[str] | None, typer.Option(help="Only this variant.")] = None,
    threads: int = 2,
) -> None:
    """DATA holds the quality benchmark's five tables. The defaults need a GPU. Results are kept as they come."""
    folder, results = harness.OUT / "paper" / f"{backbone}-{epochs}", []
    folder.mkdir(parents=True, exist_ok=True)
    for each in variant or [DEFAULT, *VARIANTS]:
        for name in table or quality.LABELS:
            model = {"backbone": backbone, "epochs": EPOCHS.get(name, epochs), "threads": threads}
            for seed in range(seeds if (name, each) == (NOTEBOOK, "paper") else 1):
                if not (kept := folder / f"{name}-{each}-{seed}.json").exists():
                    kept.write_text(json.dumps(trial(data, name, each, seed, model)))
                results.append(json.loads(kept.read_text()) | {"table": name, "variant": each})

    frame = pd.DataFrame(results)
    five = frame.groupby(["table", "variant"], sort=False, as_index=False).mean()
    five = five[five.groupby("variant")["table"].transform("size") == len(quality.LABELS)]
    print(f"Backbone {backbone}, {epochs} epochs. The first three measures are real less synthetic.\n")
    harness.print_header("Table", "Generator", *DIGITS)
    for (name, each), runs in pd.concat([frame, five.assign(table="mean of five")]).groupby(
        ["table", "variant"], sort=False
    ):
        cells = [f"{runs[measure].mean():z.{digits}f}" for measure, digits in DIGITS.items()]
        if name == NOTEBOOK and len(runs) > 1:
            cells = [f"{cell} ± {runs[each].std():.{DIGITS[each]}f}" for cell, each in zip(cells, DIGITS, strict=True)]
        harness.print_row(name, each, *cells)
    for row in PUBLISHED:
        harness.print_row(*row, "", "")


if __name__ == "__main__":
    typer.run(main)
