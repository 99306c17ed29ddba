"""What the search for spellings and formulas finds by chance, what it costs, and what it does for the demo."""

import statistics
import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import typer

from benchmarks import harness
from synthouse.jobs.cli.demo import set_up_demo
from tests.independent import findings, independent_columns

app = typer.Typer(add_completion=False)
# Prints the seconds of the profile's passes in a Spark session that has already run them once.
TIME_PROFILE = """
import sys, time
from pathlib import Path
from synthouse.jobs.passes.profiling import profile_source
from synthouse.pipeline.config.sections import SparkConfig
from synthouse.pipeline.parquet.footers import pin_dataset
from synthouse.pipeline.spark.session import start_spark
from synthouse.synth.settings import TableSettings
spark = start_spark(SparkConfig(), Path(sys.argv[1]).with_suffix(".spark.log"))
for source in [sys.argv[2], *sys.argv[2:]]:
    started = time.perf_counter()
    profile_source(spark, pin_dataset(Path(source)), TableSettings())
    print(time.perf_counter() - started, file=open(sys.argv[1], "a"))
"""


@app.command()
def chance(tables: int = 100) -> None:
    """Count the formulas, locations and spellings that are found in tables of independent columns."""
    found = [f"{seed}: {each}" for seed in range(tables) for each in findings(independent_columns(seed))]
    print(f"{len(found)} found in {tables} tables", *found, sep="\n")


@app.command()
def cost(checkout: Path, sources: list[Path], runs: int = 3) -> None:
    """Time the profile of each source with this code, and with the code in another CHECKOUT."""
    folder, seconds = harness.fresh_folder("profile-cost"), dict[str, list[list[float]]]()
    for run in range(runs):
        for name, code in ("other", checkout.resolve()), ("this", Path(__file__).parents[1]):
            times = folder / f"{name}-{run}.txt"
            command = [sys.executable, "-P", "-c", TIME_PROFILE, times, *(each.resolve() for each in sources)]
            harness.timed(["env", "--chdir", code, *command], folder / "log", PYTHONPATH=str(code))
            seconds.setdefault(name, []).append(list(map(float, times.read_text().split()[1:])))
    harness.print_header("Table", "Other, s", "This, s", "Ratio")
    for index, source in enumerate(sources):
        other, this = (statistics.median(run[index] for run in seconds[name]) for name in ("other", "this"))
        harness.print_row(source.stem, f"{other:.1f}", f"{this:.1f}", f"{this / other:.2f}")


@app.command()
def delays() -> None:
    """Run the demo, and count the flights whose delays are the differences of their times."""
    folder = harness.fresh_folder("delays")
    harness.run(set_up_demo(folder))
    tables = pq.read_table(folder / "flights.parquet"), harness.published(folder / "twin/flights")
    harness.print_header("Table", "dep_delay", "arr_delay")
    for name, table in zip(("source", "twin"), tables, strict=True):
        harness.print_row(name, *(f"{_follows(table.to_pandas(), each):.3%}" for each in ("dep", "arr")))


def _follows(flights: pd.DataFrame, event: str) -> float:
    clocks = flights[f"{event}_time"], flights[f"sched_{event}_time"]
    actual, scheduled = (each // 100 * 60 + each % 100 for each in clocks)
    return float(((actual - scheduled - flights[f"{event}_delay"]).dropna() % 1440 == 0).mean())


if __name__ == "__main__":
    app()
