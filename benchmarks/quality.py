"""Both engines and the peers on five tables. Results are kept as they come, and a second run adds the missing ones."""

import json
import shutil
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import pyarrow.parquet as pq
import typer

from benchmarks import harness, peers
from benchmarks.measures import Judge, split

FOLDER = harness.OUT / "quality"
LABELS = {
    "adult": "income",
    "loan": "Personal Loan",
    "credit": "Class",
    "covertype": "Cover_Type",
    "intrusion": "class",
}
IDENTIFIERS = ["ID", "ZIP Code"]
ENGINES = {"autoregressive": {}, "ctabgan": {"engine": "ctabgan"}}
TRAINING_MINUTES = {"TabularARGN": 8, "ctgan": 3}
DIGITS = {"shape": 2, "pairs": 2, "detect": 3, "auc_gap": 3, "dcr_share": 1, "copies": 2, "sdmetrics": 1, "fit": 0}


def prepare(data: Path, table: str) -> Path:
    """The folder of a table's train.parquet and holdout.parquet."""
    folder = FOLDER / table
    if not (folder / "holdout.parquet").exists():
        rows = pq.read_table(data / f"{table}.parquet")
        train, holdout = split(rows.select([n for n in rows.column_names if n not in IDENTIFIERS]), LABELS[table])
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(train, folder / "train.parquet")
        pq.write_table(holdout, folder / "holdout.parquet")
    return folder


def result_path(table: str, contender: str, seed: int) -> Path:
    return FOLDER / table / f"{contender}-{seed}.json"


def run_engine(engine: str, seed: int, tables: list[str]) -> None:
    """All tables in one `synthouse run`, which saves starting Spark for each."""
    folder = harness.fresh_folder(f"quality/run-{engine}-{seed}")
    keys = {
        table: {
            "source": str(FOLDER / table / "train.parquet"),
            "target": table,
            "label": LABELS[table],
            "model": ENGINES[engine],
        }
        for table in tables
    }
    (folder / "quality.yaml").write_text(json.dumps({"seed": seed, "tables": keys}))
    harness.run(folder / "quality.yaml")
    for table in tables:
        path = result_path(table, engine, seed)
        pq.write_table(harness.published(folder / table), path.with_suffix(".parquet"))
        path.write_text(json.dumps({"fit": harness.stage_seconds(folder / table)["train"], "capped": False}))
    shutil.rmtree(folder)


def run_peer(peer: str, table: str) -> None:
    path, source = result_path(table, peer, 0), FOLDER / table / "train.parquet"
    rows = pq.read_metadata(source).num_rows
    path.write_text(
        json.dumps(peers.synthesize(peer, source, path.with_suffix(".parquet"), rows, TRAINING_MINUTES[peer]))
    )


def scored(table: str, contenders: list[str]) -> list[dict[str, Any]]:
    train, holdout = (FOLDER / table / f"{part}.parquet" for part in ("train", "holdout"))
    judge, results = Judge(pd.read_parquet(train), pd.read_parquet(holdout), LABELS[table]), []
    for contender in contenders:
        for path in sorted((FOLDER / table).glob(f"{contender}-*.json")):
            result, synthetic = json.loads(path.read_text()), path.with_suffix(".parquet")
            if "shape" not in result:
                result |= judge.score(pd.read_parquet(synthetic)) | peers.quality_score(train, synthetic)
                path.write_text(json.dumps(result))
            results.append(result | {"table": table, "contender": contender, "allowed": judge.copies_allowed()})
    return results


def main(
    data: Path,
    table: Annotated[list[str] | None, typer.Option(help="Only this table.")] = None,
    contender: Annotated[list[str] | None, typer.Option(help="Only this engine or peer.")] = None,
    seeds: int = 3,
) -> None:
    """DATA holds adult, loan, credit, covertype and intrusion, each as NAME.parquet."""
    tables, contenders = table or list(LABELS), contender or [*ENGINES, *peers.PEERS]
    for name in tables:
        prepare(data, name)
    for name in contenders:
        for seed in range(seeds if name in ENGINES else 1):
            missing = [each for each in tables if not result_path(each, name, seed).exists()]
            if missing and name in ENGINES:
                run_engine(name, seed, missing)
            elif missing:
                for each in missing:
                    run_peer(name, each)

    results = pd.DataFrame([result for name in tables for result in scored(name, contenders)])
    harness.print_header("Table", "Generator", "Runs", *DIGITS, "copies allowed")
    for (name, generator), runs in results.groupby(["table", "contender"], sort=False):
        means = [f"{runs[measure].mean():.{digits}f}" for measure, digits in DIGITS.items()]
        capped = " (capped)" * bool(runs["capped"].any())
        harness.print_row(name, generator + capped, len(runs), *means, f"{runs['allowed'].max():.2f}")


if __name__ == "__main__":
    typer.run(main)
