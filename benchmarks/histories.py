"""Subjects with histories: what two flat tables keep, how fast rows are generated, and how the cost grows."""

import json
import shutil
from pathlib import Path
from typing import Annotated

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import typer

from benchmarks import harness, peers, scale
from tests.histories import ledger

RETAIL_KEYS = {"columns": {"StockCode": {"public": True}}}
RETAIL = {
    "Customers": "SELECT count(DISTINCT CustomerID) FROM rows",
    "... with one country": """SELECT avg((n = 1)::INT)
        FROM (SELECT count(DISTINCT Country) AS n FROM rows WHERE CustomerID IS NOT NULL GROUP BY CustomerID)""",
    "Invoices with one customer": """SELECT avg((n = 1)::INT)
        FROM (SELECT count(DISTINCT [CustomerID]) AS n FROM rows GROUP BY InvoiceNo)""",
}
FLIGHTS = {
    "Planes": "SELECT count(DISTINCT tailnum) FROM rows",
    "Airlines for each plane": """SELECT avg(n)
        FROM (SELECT count(DISTINCT carrier) AS n FROM rows WHERE tailnum IS NOT NULL GROUP BY tailnum)""",
    "Pairs of airline and route": "SELECT count(DISTINCT (carrier, origin, dest)) FROM rows",
    "Standard deviation of the daily mean delay": """SELECT stddev(delay)
        FROM (SELECT avg(dep_delay) AS delay FROM rows GROUP BY month, day)""",
}
ACTIVE_MONTHS = """SELECT DISTINCT CustomerID, 12 * year(InvoiceDate) + month(InvoiceDate) AS month
    FROM rows WHERE CustomerID IS NOT NULL"""
Database = duckdb.DuckDBPyConnection

app = typer.Typer()


@app.command()
def retail(data: Path) -> None:
    """DATA holds online_retail.parquet."""
    folder, source = harness.fresh_folder("histories/retail"), data / "online_retail.parquet"
    harness.run(harness.write_config(folder, source, **RETAIL_KEYS))
    real, synthetic = map(_retention, _compare(source, folder / "synthetic", RETAIL))
    errors = (synthetic.reindex_like(real).fillna(0) - real).stack().dropna().abs()
    print(f"The monthly cohorts' retention is off by {100 * errors.mean():.1f} points on average.")


@app.command()
def flights(data: Path) -> None:
    folder, source = harness.fresh_folder("histories/flights"), data / "flights.parquet"
    print(f"The run took {harness.run(harness.write_config(folder, source, **harness.FLIGHTS)):.0f} s.")
    _compare(source, folder / "synthetic", FLIGHTS)


@app.command()
def speed(data: Path, configs: list[Path], rows: int = 3_000_000) -> None:
    """Generates about ROWS rows of Adult from DATA, and of the largest table of each config, which is in JSON.

    Each table trains in full, because a poor model has most of its rows drawn again.
    """
    harness.print_header("Table", "Columns", "Rows", "Rows/s", "Against Adult")
    folder = harness.fresh_folder("histories/speed")
    harness.run(harness.write_config(folder, data / "adult.parquet", harness.WARM_SPARK, label="income", rows=rows))
    adult = _print_rate("adult", folder / "synthetic")
    for path in configs:
        folder, tables = harness.fresh_folder("histories/speed"), json.loads(path.read_text())["tables"]
        sizes = {name: pq.read_metadata(path.parent / table["source"]).num_rows for name, table in tables.items()}
        largest = max(sizes, key=sizes.__getitem__)
        for name, table in tables.items():
            table |= {"source": str((path.parent / table["source"]).resolve()), "target": name}
            if "privacy" in table or len(tables) == 1:  # the subject's children follow its size
                table["scale"] = rows / sizes[largest]
        (folder / "config.yaml").write_text(json.dumps({"tables": tables}))
        harness.run(folder / "config.yaml")
        _print_rate(largest, folder / largest, adult)
    shutil.rmtree(folder)


@app.command()
def growth(subjects: Annotated[int, typer.Option(help="In the smaller table.")] = 30_000) -> None:
    """Runs a made-up flat ledger, and one with ten times the customers. Each has 18 rows and a balance."""
    results = {}
    for count in subjects, 10 * subjects:
        folder = harness.fresh_folder("histories/growth")
        ledger(count).to_parquet(folder / "ledger.parquet", index=False, row_group_size=100_000)
        results[f"{count:,} customers"] = scale.run_stages(folder / "ledger.parquet", folder)
        shutil.rmtree(folder)
    scale.print_stages(results)


@app.command()
def peer(folder: Path, minutes: float = 20) -> None:
    """Writes TabularARGN's twin to FOLDER/peer. FOLDER holds config.yaml, in JSON, and the sources that it names."""
    print(f"{peers.synthesize_sequences(folder, folder / 'peer', minutes):.0f} s")


def _compare(source: Path, target: Path, queries: dict[str, str]) -> tuple[Database, Database]:
    real, synthetic = duckdb.connect(), duckdb.connect()
    real.register("rows", pq.read_table(source))
    synthetic.register("rows", harness.published(target))
    harness.print_header("Measure", "Source", "Twin")
    for name, query in queries.items():
        harness.print_row(name, *(f"{each.sql(query).fetchall()[0][0]:,.4g}" for each in (real, synthetic)))
    return real, synthetic


def _retention(database: Database) -> pd.DataFrame:
    """For the customers who first bought in each month, the share who bought in each later one."""
    active = database.sql(ACTIVE_MONTHS).df()
    counts = pd.crosstab(active.groupby("CustomerID")["month"].transform("min"), active["month"])
    shares = counts.div(counts.max(axis=1), axis=0)
    return shares.where(shares.columns.to_numpy() > shares.index.to_numpy()[:, None])


def _print_rate(name: str, target: Path, adult: float | None = None) -> float:
    rows = json.loads((target / "_manifest.json").read_text())["rows"]
    rate, columns = rows / harness.stage_seconds(target)["generate"], len(pq.read_schema(target / "_common_metadata"))
    harness.print_row(name, columns, f"{rows:,}", f"{rate:,.0f}", f"{rate / (adult or rate):.2f}")
    return rate


if __name__ == "__main__":
    app()
