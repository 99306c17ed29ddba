"""The audit's figures beside SDMetrics' and dython's, where they define the same thing."""

from pathlib import Path

import pyarrow.parquet as pq
import typer

from benchmarks import harness, peers
from synthouse.synth.api import profile_and_sample
from synthouse.synth.audit.metrics import fidelity
from synthouse.synth.audit.metrics.associations import associations
from synthouse.synth.audit.metrics.encoded_table import AuditTables, Axis, EncodedTable
from synthouse.synth.settings import TableSettings
from tests.cheats import halves, shuffled

# The audit lumps what lies beyond a pair's ten commonest categories, so these have fewer.
COLUMNS = ["workclass", "marital-status", "relationship", "race", "gender", "income", "age", "fnlwgt", "hours-per-week"]


def main(data: Path) -> None:
    """DATA holds adult.parquet. Half of it is compared with the other half, its columns shuffled."""
    real, other = halves(pq.read_table(data / "adult.parquet", columns=COLUMNS).drop_null(), 0.5)
    folder, other = harness.fresh_folder("agreement"), shuffled(other)
    pq.write_table(real, folder / "real.parquet")
    pq.write_table(other, folder / "other.parquet")

    unprotected = TableSettings.parse({"privacy": {"min_count": 1}, "sample": {"holdout_rows": 0}}, "")
    axes = Axis.all_of(profile_and_sample(real, unprotected, 0)[0])
    trio = AuditTables(*(EncodedTable.of(rows, axes) for rows in (real, real, other)))
    variations = {each.about: each.value for each in fidelity.column_figures(trio) + fidelity.pair_figures(trio)}
    pairs = (f"{one} and {other}" for one in COLUMNS for other in COLUMNS)
    matrix = dict(zip(pairs, associations(trio.real).flat, strict=True))

    harness.print_header("Measure", "Figures", "Largest difference")
    for measure, theirs in peers.measures(folder / "real.parquet", folder / "other.parquet").items():
        ours = variations if "variation" in measure else matrix
        harness.print_row(measure, len(theirs), f"{max(abs(ours[about] - theirs[about]) for about in theirs):.1e}")


if __name__ == "__main__":
    typer.run(main)
