"""What the gate says of generators that cheat, of fresh real rows, and of the default engine."""

import json
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

import pyarrow.parquet as pq
import typer

from benchmarks import harness, quality
from synthouse.jobs.cli.compare import LENIENT_CHECKS
from synthouse.synth.audit.metrics.privacy import ROW_TESTS
from tests.cheats import Auditor, failed, halves, laced, noisy, shuffled
from tests.people import arrow, loans, pensions, with_real_people

FRESH = 0.25  # of a table's rows, which stand for an honest generator's
PRIVACY = [*ROW_TESTS, "real_combinations"]
OUTCOMES = "passed", "warned", "inconclusive", "refused"

app = typer.Typer(help="DATA holds flights.parquet and the quality benchmark's five tables.")


@app.command()
def cheats(data: Path) -> None:
    """Each privacy check's excess; in bold if it failed."""
    harness.print_header("Table", "Generator", "Verdict", *PRIVACY, "Other checks that failed")
    for name in "adult", "flights":
        fresh, real = halves(pq.read_table(data / f"{name}.parquet"), FRESH)
        auditor = Auditor(real)
        copies = auditor.sample
        generators = {
            "fresh real rows": fresh,
            "copies": copies,
            "copies with noise": noisy(copies),
            "5% copies": laced(fresh, copies),
            "5% copies with noise": laced(fresh, noisy(copies)),
            "shuffled columns": shuffled(fresh),
        }
        for generator, rows in generators.items():
            verdict = auditor.judge(rows)
            excess = {check.name: f"{check.figure.excess:z.3f}" for check in verdict.checks}
            cells = [f"**{excess[each]}**" if each in failed(verdict) else excess.get(each, "") for each in PRIVACY]
            harness.print_row(
                name, generator, verdict.outcome, *cells, ", ".join(sorted(failed(verdict) - set(PRIVACY)))
            )


@app.command()
def fresh(data: Path, table: str = "adult", trials: int = 100) -> None:
    """Each trial splits the table anew, and profiles it anew."""
    rows, outcomes = pq.read_table(data / f"{table}.parquet"), Counter()
    for seed in range(trials):
        unseen, real = halves(rows, FRESH, seed)
        verdict = Auditor(real, label=quality.LABELS.get(table)).judge(unseen)
        outcomes[verdict.outcome] += 1
        print(f"trial {seed}: {verdict.outcome} {' '.join(check.name for check in verdict.reasons)}", flush=True)
    print(dict(outcomes))


@app.command()
def people(trials: int = 100) -> None:
    """On made-up tables in which people repeat. Each trial has other people, and a holdout of 15% of the rows."""
    harness.print_header("Table", "Synthetic rows", "Holdout", *OUTCOMES)
    for table in pensions, loans:
        counts = defaultdict(Counter)
        for seed in range(trials):
            real, strangers = table(2 * seed), table(2 * seed + 1)
            held, seen = halves(arrow(real), 0.15, seed)
            auditors = {"cut by rows": Auditor(seen, held), "none": Auditor(seen)}
            auditors["none"].real = replace(auditors["none"].real, is_unseen=False)
            made = {"other people": strangers, "5% real people": with_real_people(strangers, real)}
            for (name, rows), (holdout, auditor) in product(made.items(), auditors.items()):
                counts[name, holdout][auditor.judge(arrow(rows), checks=LENIENT_CHECKS).outcome] += 1
        for case, outcomes in counts.items():
            harness.print_row(table.__name__, *case, *(outcomes[each] for each in OUTCOMES))


@app.command()
def engine(data: Path) -> None:
    """Through `synthouse run`, on the whole tables."""
    harness.print_header("Table", "Verdict", *PRIVACY, "detector", "Audit, s")
    for name, label in quality.LABELS.items():
        folder, source = harness.fresh_folder(f"gate/{name}"), data / f"{name}.parquet"
        harness.run(harness.write_config(folder, source, label=label, audit={"enforce": False}))
        report = Path(json.loads((folder / "synthetic/_manifest.json").read_text())["verdict"]["report"])
        verdict = json.loads(report.with_suffix(".json").read_text())["verdict"]
        excess = {check["name"]: f"{check['figure']['excess']:z.3f}" for check in verdict["checks"]}
        seconds = harness.stage_seconds(folder / "synthetic")["audit"]
        harness.print_row(name, verdict["outcome"], *map(excess.get, [*PRIVACY, "detector"]), f"{seconds:.1f}")


if __name__ == "__main__":
    app()
