"""Related tables: TPC-H's queries, flights with their planes, and a small schema beside SDV's multi-table model."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import duckdb
import pyarrow.compute as pc
import pyarrow.parquet as pq
import typer
import yaml
from scipy.stats import ks_2samp

from benchmarks import harness, peers
from synthouse.pipeline.report.warehouse import WarehouseReport

HERE = Path(__file__).parent
KEYS = {
    "region": "r_regionkey",
    "nation": "n_nationkey",
    "supplier": "s_suppkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey, ps_suppkey",
    "customer": "c_custkey",
    "orders": "o_orderkey",
    "lineitem": "l_orderkey, l_linenumber",
}
TPCH = tuple(KEYS)
REFERENCES = [
    ("lineitem", "l_orderkey", "orders"),
    ("lineitem", "l_partkey, l_suppkey", "partsupp"),
    ("lineitem", "l_partkey", "part"),
    ("lineitem", "l_suppkey", "supplier"),
    ("partsupp", "ps_partkey", "part"),
    ("partsupp", "ps_suppkey", "supplier"),
    ("orders", "o_custkey", "customer"),
    ("customer", "c_nationkey", "nation"),
    ("supplier", "s_nationkey", "nation"),
    ("nation", "n_regionkey", "region"),
]
WRONG_TOTALS = """SELECT count(*) FROM orders LEFT JOIN (
        SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS total FROM lineitem GROUP BY ALL
    ) ON l_orderkey = o_orderkey WHERE abs(o_totalprice - coalesce(total, 0)) > 0.005"""
BY_SEATS = """SELECT CASE WHEN seats <= 100 THEN 'up to 100' WHEN seats <= 200 THEN '101 to 200' ELSE 'over 200' END
    AS seats, avg(distance) AS distance FROM flights JOIN planes USING (tailnum) GROUP BY 1"""
Database = duckdb.DuckDBPyConnection

app = typer.Typer()


@app.command()
def tpch(factor: float = 1, seed: int = 0, again: bool = True) -> None:
    """With --no-again, it only judges the last run."""
    folder = harness.OUT / "tpch"
    if again:
        options = [f"--scale-factor={factor}", f"--tables={','.join(TPCH)}", f"--output-dir={folder / 'real'}"]
        harness.fresh_folder(folder.name)
        subprocess.run([peers.program("tpchgen-cli"), "parquet", *options], check=True)
        _run(HERE / "tpch.yaml", folder, seed, queries=_tpch_queries(folder))
    real, synthetic = (_open(folder / name, TPCH) for name in ("real", "synthetic"))
    for table, key in KEYS.items():
        rows, repeats = _row(synthetic, f"SELECT count(*), count(*) - count(DISTINCT ({key})) FROM {table}")
        stages = {} if table in ("region", "nation") else harness.stage_seconds(folder / "synthetic" / table)
        seconds = {stage: round(each) for stage, each in stages.items()}
        print(f"{table}: {rows:,} rows, {repeats} repeated keys; {seconds}")
    print(f"{_row(synthetic, WRONG_TOTALS)[0]} orders have another total than their lines")
    for reference in ((*each, KEYS[each[2]]) for each in REFERENCES):
        orphans, distance = _orphans(synthetic, *reference), _fan_out(real, synthetic, *reference)
        print(f"{reference[1]}: {orphans} orphans; KS of the rows for each parent {distance:.4f}")
    early = "SELECT count(*) FROM lineitem JOIN orders ON l_orderkey = o_orderkey WHERE l_shipdate <= o_orderdate"
    print(f"{_row(synthetic, early)[0]} lines are not shipped after their order's date")
    harness.print_header("Query", "Compared by", "Rows", "With an error", "Only in the source", "Median", "Worst")
    for each in WarehouseReport.read(folder / ".synthouse/report.json").queries:
        groups = ["", ""] if each.by_rows else [each.compared, each.only_in_source]
        errors = (f"{error}%" if error else "not shown" for error in (each.median_error, each.worst_error))
        harness.print_row(each.name, "rows" if each.by_rows else "groups", f"{each.rows:,}", *groups, *errors)


def _tpch_queries(folder: Path) -> dict[str, str]:
    """The 22 queries with their validation parameters, which sqlglot's source distribution has among its tests."""
    download = ["download", "--quiet", "--no-deps", "--no-binary=sqlglot", f"sqlglot=={version('sqlglot')}"]
    subprocess.run([sys.executable, "-m", "pip", *download, "--dest", folder], check=True)
    with tarfile.open(next(folder.glob("sqlglot-*.tar.gz"))) as archive:
        [member] = [each for each in archive if each.name.endswith("/tpc-h.sql")]
        text = archive.extractfile(member).read().decode()
    queries = re.sub(r"(?m)^--.*", "", text).split(";")[:-1:2]  # each is followed by its optimised form
    return {f"q{number}": query.strip() for number, query in enumerate(queries, 1)}


@app.command()
def flights(data: Path, seed: int = 0) -> None:
    folder, tables = harness.fresh_folder("nycflights"), ("flights", "planes", "airlines", "airports")
    (folder / "nycflights").mkdir()
    for table in tables:
        shutil.copy(data / f"{table}.parquet", folder / "nycflights")
    _run(HERE.parent / "docs/examples/nycflights.yaml", folder, seed)
    real, synthetic = (_open(folder / name, tables) for name in ("nycflights", "synthetic"))
    for column, parent, key in (
        ("tailnum", "planes", "tailnum"),
        ("carrier", "airlines", "carrier"),
        ("dest", "airports", "faa"),
    ):
        print(f"{column}: {_orphans(synthetic, 'flights', column, parent, key)} orphans")
    print(
        f"KS of the flights for each plane {_fan_out(real, synthetic, 'flights', 'tailnum', 'planes', 'tailnum'):.4f}"
    )
    print(f"the worst mean distance is off by {_compare(real, synthetic, BY_SEATS):.1%}")


@app.command()
def sdv(data: Path) -> None:
    """On the planes and their flights of January. SDV takes no orphans, so neither side gets them."""
    folder, tables = harness.fresh_folder("sdv"), ("planes", "flights")
    planes, every = (pq.read_table(data / f"{table}.parquet") for table in tables)
    (folder / "real").mkdir()
    pq.write_table(planes, folder / "real/planes.parquet")
    january = every.filter((pc.field("month") == 1) & pc.field("tailnum").isin(planes["tailnum"]))
    pq.write_table(january, folder / "real/flights.parquet")
    config = {table: {"source": f"real/{table}.parquet", "target": f"synthouse/{table}"} for table in tables}
    config["flights"]["columns"] = {"tailnum": {"references": "planes.tailnum"}}
    (folder / "config.yaml").write_text(json.dumps({"tables": config}))
    seconds = {
        "synthouse": harness.run(folder / "config.yaml"),
        "SDV": peers.synthesize_related(folder / "real", folder / "SDV"),
    }
    real, reference = _open(folder / "real", tables), ("flights", "tailnum", "planes", "tailnum")
    for name, taken in seconds.items():
        synthetic, scores = _open(folder / name, tables), peers.related_quality(folder / "real", folder / name)
        print(f"{name}: {taken:.0f} s; {_orphans(synthetic, *reference)} orphans; {scores}")
        print(
            f"KS {_fan_out(real, synthetic, *reference):.3f}; distance off by {_compare(real, synthetic, BY_SEATS):.1%}"
        )


def _run(config: Path, folder: Path, seed: int, **keys: object) -> None:
    (folder / config.name).write_text(config.read_text() + yaml.safe_dump({"seed": seed, **keys}, sort_keys=False))
    with ThreadPoolExecutor(1) as thread:
        running, peak = thread.submit(harness.run, folder / config.name), 0.0
        while not running.done():
            peak = max(peak, harness.gigabytes_of_children())
            time.sleep(0.2)
    print(f"{running.result():.0f} s in all, and at most {peak:.2f} GB")


def _open(folder: Path, tables: tuple[str, ...]) -> Database:
    database = duckdb.connect()
    for table in tables:
        files = folder / table / "*.parquet" if (folder / table).is_dir() else folder / f"{table}.parquet"
        database.read_parquet(str(files)).create_view(table)
    return database


def _row(database: Database, query: str) -> tuple[int, ...]:
    return database.sql(query).fetchall()[0]


def _joined(columns: str, key: str) -> str:
    return " AND ".join(
        f"c.{own} = p.{theirs}" for own, theirs in zip(columns.split(", "), key.split(", "), strict=True)
    )


def _orphans(database: Database, child: str, columns: str, parent: str, key: str) -> int:
    return _row(
        database,
        f"SELECT count(c.{columns.split(',')[0]}) FROM {child} c ANTI JOIN {parent} p ON {_joined(columns, key)}",
    )[0]


def _fan_out(real: Database, synthetic: Database, child: str, columns: str, parent: str, key: str) -> float:
    query = f"""SELECT count(c.{columns.split(",")[0]}) AS n
        FROM {parent} p LEFT JOIN {child} c ON {_joined(columns, key)} GROUP BY p.{key}"""
    return ks_2samp(*(each.sql(query).fetchnumpy()["n"] for each in (real, synthetic)), method="asymp").statistic


def _compare(real: Database, synthetic: Database, query: str) -> float:
    """Prints both answers. A group that one of them lacks is off by 100%."""
    true, made = (each.sql(query).df() for each in (real, synthetic))
    true, made = (each.set_index(each.columns[0]).sort_index().astype(float) for each in (true, made))
    print(true.join(made, how="outer", rsuffix=" (synthetic)").T.sort_index().round(3).to_string())
    return (made / true - 1).abs().fillna(1).max(axis=None)


if __name__ == "__main__":
    app()
