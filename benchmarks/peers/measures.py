"""Prints SDMetrics' and dython's figures for two tables without nulls as JSON. Runs in the peers' environment."""

import json
from itertools import combinations
from pathlib import Path

import pandas as pd
import typer
from dython.nominal import correlation_ratio, theils_u
from sdmetrics.column_pairs import ContingencySimilarity
from sdmetrics.single_column import TVComplement


def main(real: Path, synthetic: Path) -> None:
    train, fake = pd.read_parquet(real), pd.read_parquet(synthetic)
    texts, numbers = list(train.select_dtypes("object")), list(train.select_dtypes("number"))
    figures = {
        "total variation of a column": {name: 1 - TVComplement.compute(train[name], fake[name]) for name in texts},
        "total variation of a pair": {
            " and ".join(pair): 1 - ContingencySimilarity.compute(train[list(pair)], fake[list(pair)])
            for pair in combinations(texts, 2)
        },
        "Theil's U": {f"{one} and {other}": theils_u(train[one], train[other]) for one in texts for other in texts},
        "correlation ratio": {
            f"{text} and {number}": correlation_ratio(train[text], train[number])
            for text in texts
            for number in numbers
        },
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    typer.run(main)
