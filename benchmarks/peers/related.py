"""SDV's HMASynthesizer, and SDMetrics' report, on planes and their flights. Runs in the peers' environment."""

import json
import time
from pathlib import Path

import pandas as pd
import typer
from sdmetrics.reports.multi_table import QualityReport
from sdv.metadata import Metadata
from sdv.multi_table import HMASynthesizer

app = typer.Typer()


def read(folder: Path) -> dict[str, pd.DataFrame]:
    tables = {name: pd.read_parquet(next(folder.glob(f"{name}*"))) for name in ("planes", "flights")}
    tables["flights"]["time_hour"] = tables["flights"]["time_hour"].dt.tz_localize(None).astype("datetime64[ns]")
    return tables


def metadata_of(tables: dict[str, pd.DataFrame]) -> Metadata:
    """As SDV detects it, with the key and the reference that synthouse is told too."""
    metadata = Metadata.detect_from_dataframes(tables, infer_keys=None)
    for name in tables:
        metadata.update_column("tailnum", name, sdtype="id")
    metadata.set_primary_key("tailnum", "planes")
    metadata.add_relationship("planes", "flights", "tailnum", "tailnum")
    return metadata


@app.command()
def synthesize(real: Path, target: Path) -> None:
    tables, started = read(real), time.perf_counter()
    model = HMASynthesizer(metadata_of(tables))
    model.fit(tables)
    target.mkdir()
    for name, rows in model.sample_scale().items():
        rows.to_parquet(target / f"{name}.parquet", index=False)
    print(json.dumps({"seconds": time.perf_counter() - started}))


@app.command()
def score(real: Path, synthetic: Path) -> None:
    tables, report = read(real), QualityReport()
    report.generate(tables, read(synthetic), metadata_of(tables).to_dict(), verbose=False)
    print(json.dumps({**dict(report.get_properties().round(3).to_numpy()), "Overall": round(report.get_score(), 3)}))


if __name__ == "__main__":
    app()
