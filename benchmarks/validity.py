"""The share of synthetic rows that keep each table's rules. No rule is declared."""

import runpy
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from benchmarks import harness

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "docs/examples/students.py"))
Checks = dict[str, pd.Series]


def occurs(rows: pd.DataFrame, real: pd.DataFrame, *names: str) -> pd.Series:
    asked, known = (pd.util.hash_pandas_object(each[list(names)], index=False) for each in (rows, real))
    return asked.isin(known)


def flights(rows: pd.DataFrame, real: pd.DataFrame) -> Checks:
    hours = pd.to_datetime(rows[["year", "month", "day", "hour"]], errors="coerce")
    return {
        "sched_dep_time = 100 * hour + minute": rows["sched_dep_time"] == 100 * rows["hour"] + rows["minute"],
        "time_hour is the date and hour in New York": (
            rows["time_hour"].dt.tz_convert("America/New_York").dt.tz_localize(None) == hours
        ),
        "the date exists": hours.notna(),
        "the route and its distance occur in the source": occurs(rows, real, "origin", "dest", "distance"),
        "the pattern of nulls occurs in the source": occurs(rows.isna(), real.isna(), *real.columns),
    }


def online_retail(rows: pd.DataFrame, real: pd.DataFrame) -> Checks:
    return {
        "code and description occur together in the source": occurs(rows, real, "StockCode", "Description"),
        "CustomerID is none of the source's": ~rows["CustomerID"].dropna().isin(real["CustomerID"]),
    }


def students(rows: pd.DataFrame, real: pd.DataFrame) -> Checks:
    born = pd.to_datetime({part: rows[f"birth_{part}"] for part in ("year", "month", "day")}, errors="coerce")
    pairs = [occurs(rows, real, f"{each}_code", f"{each}_name") for each in ("department", "admission", "nationality")]
    return {
        "every code has its name": pd.concat(pairs, axis=1).all(axis=1),
        "the department is in its college": occurs(rows, real, "department_code", "college"),
        "the birthday exists": born.notna(),
        "the zodiac sign is the birthday's": rows["zodiac"]
        == EXAMPLE["zodiac"](rows["birth_month"], rows["birth_day"]),
    }


def covertype(rows: pd.DataFrame, real: pd.DataFrame) -> Checks:
    return {
        f"exactly one {group}": rows.filter(like=group).sum(axis=1) == 1 for group in ("Soil_Type", "Wilderness_Area")
    }


TABLES = {checks.__name__: checks for checks in (flights, online_retail, students, covertype)}
KEYS = {
    "online_retail": {"columns": {"StockCode": {"public": True}}},
    "covertype": {"label": "Cover_Type"},
    "flights": harness.FLIGHTS,
}


def synthesize(data: Path, name: str) -> tuple[Path, Path]:
    """The source and the target."""
    folder, source = harness.fresh_folder(f"validity/{name}"), data / f"{name}.parquet"
    if name == "students":
        EXAMPLE["students"]().to_parquet(source := folder / source.name)
    harness.run(harness.write_config(folder, source, **KEYS.get(name, {})))
    return source, folder / "synthetic"


def main(data: Path, table: Annotated[list[str] | None, typer.Option(help="Only this table.")] = None) -> None:
    """DATA holds online_retail.parquet and covertype.parquet."""
    harness.print_header("Table", "Rule", "Rows that keep it", "Of")
    for name in table or TABLES:
        source, target = synthesize(data, name)
        for rule, holds in TABLES[name](harness.published(target).to_pandas(), pd.read_parquet(source)).items():
            harness.print_row(name, rule, f"{holds.sum():,}", f"{len(holds):,}")


if __name__ == "__main__":
    typer.run(main)
