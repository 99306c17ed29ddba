"""Prints SDMetrics' quality score of a synthetic table as JSON. Runs in the peers' environment."""

import json
from pathlib import Path

import pandas as pd
import typer
from sdmetrics.reports.single_table import QualityReport

FEW_NUMBERS = 10  # up to this many distinct numbers are categories


def main(real: Path, synthetic: Path) -> None:
    train = pd.read_parquet(real)
    fake = pd.read_parquet(synthetic)[train.columns].astype(train.dtypes)
    numbers = [name for name in train.select_dtypes("number") if train[name].nunique() > FEW_NUMBERS]
    columns = {name: {"sdtype": "numerical" if name in numbers else "categorical"} for name in train}
    report = QualityReport()
    report.generate(train, fake, {"columns": columns}, verbose=False)
    print(json.dumps({"sdmetrics": 100 * report.get_score()}))


if __name__ == "__main__":
    typer.run(main)
