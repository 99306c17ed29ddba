"""The whole pipeline on one core and on two: the rows must be the same, and no chunk may repeat another."""

from itertools import combinations
from pathlib import Path

import pandas as pd
import typer

from benchmarks import harness

CHUNKS = 10
CHUNK_ROWS = 100_000


def main(data: Path) -> None:
    """DATA holds adult.parquet. Needs Linux's taskset."""
    keys = {"label": "income", "model": {"epochs": 5}, "rows": CHUNKS * CHUNK_ROWS, "rows_per_file": CHUNK_ROWS}
    targets = []
    for cores in 1, 2:
        folder = harness.fresh_folder(f"cores-{cores}")
        harness.run(harness.write_config(folder, data / "adult.parquet", {"master": f"local[{cores}]"}, **keys), cores)
        targets.append(folder / "synthetic")
        print(f"{cores} core(s): generated in {harness.stage_seconds(targets[-1])['generate']:.1f} s")
    one, two = map(harness.published, targets)
    print(f"The {len(one):,} rows are {'the same' if one == two else 'different'}, in order.")

    files = sorted(targets[0].glob("*.parquet"))
    chunks = [set(pd.util.hash_pandas_object(pd.read_parquet(file), index=False)) for file in files]
    shared = max(len(first & second) for first, second in combinations(chunks, 2))
    print(f"The most alike two of {len(chunks)} chunks share {shared} of their {CHUNK_ROWS:,} rows.")


if __name__ == "__main__":
    typer.run(main)
