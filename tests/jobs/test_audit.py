"""The gate in a run and as a command."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from synthouse.jobs.passes import inspection
from synthouse.pipeline.parquet import dataset
from tests.cheats import shuffled
from tests.jobs.published import contents, manifest, report_of, with_stage
from tests.tables import ON_SPARK, customers

pytestmark = pytest.mark.usefixtures("spark")


def checks_of(report):
    return {check["name"]: check for check in json.loads(report.read_text())["verdict"]["checks"]}


def rewrite(change):
    """Stands for a faulty engine: it changes each staged file, and keeps the batch's record true."""

    def spoil(attempt):
        record = attempt.run.stages.result("generate") / "batch.json"
        batch = json.loads(record.read_text())
        for file in batch["files"]:
            path = attempt.run.stages.staged_batch() / file["path"]
            pq.write_table(change(pq.ParquetFile(path).read(), attempt.run), path)
            file["size"] = path.stat().st_size
        record.write_text(json.dumps(batch))

    return spoil


def test_copies_are_refused_with_a_report_unless_the_gate_is_not_enforced(synthouse, shop, tmp_path, monkeypatch):
    root, keys = tmp_path / "out/customers", {"rows": 3000, "retrain": "always"}
    assert "Audit       passed" in synthouse("run", "--verbose", shop(**keys), "--date", "2026-02-28").stdout
    assert manifest(root)["verdict"]["enforced"]
    before = contents(root)

    copy = rewrite(lambda rows, run: pq.read_table(run.stages.result("sample") / "sample.parquet").slice(0, len(rows)))
    with_stage(monkeypatch, "audit", copy)
    refusal = synthouse("run", tmp_path / "shop.yaml", "--date", "2026-03-01", code=3).stderr
    [report] = tmp_path.glob("work/customers/2026-03-01-*/report.html")
    assert "exact_copies: 100.00% against 0.00% for real rows, where it should be at most" in refusal
    assert str(report) in refusal
    assert "<strong>Refused</strong>" in report.read_text()
    assert contents(root) == before
    assert not list(tmp_path.glob("out/.customers.synthouse/staging/*"))
    whole = json.loads((tmp_path / "work/report.json").read_text())
    assert (whole["outcome"], whole["tables"][0]["published"]["date"]) == ("refused", "2026-02-28")
    assert not any(entry["examples"] for entry in whole["tables"][0]["inventory"])

    result = synthouse("run", "--verbose", shop(audit={"enforce": False}, **keys), "--date", "2026-03-01")
    assert "train: already done" in result.stderr
    assert "refused the batch, but audit.enforce is false" in result.stdout
    assert "Do not share this twin" in result.stdout
    verdict = manifest(root)["verdict"]
    assert (verdict["outcome"], verdict["enforced"], verdict["report"]) == ("refused", False, str(report))


def test_one_bad_row_in_any_task_is_found_and_not_quoted(synthouse, shop, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "ROWS_PER_SPLIT", 1000)
    monkeypatch.setattr(inspection, "KEYS_PER_BUCKET", 1000)
    monkeypatch.setattr(inspection, "MAX_SYNTHETIC_ROWS", 300)

    def spoil(rows, run):
        frame = rows.to_pandas()
        frame.loc[0, ["id", "plan", "income", "hours"]] = [1, "SECRET", 987654.3, 0]
        return pa.table(frame).cast(rows.schema)

    with_stage(monkeypatch, "audit", rewrite(spoil))
    table = customers().append_column("id", pa.array(range(4000)))
    refusal = synthouse(
        "run", shop(table, {"spark": ON_SPARK}, rows_per_file=1000, constraints=["hours > 0"]), code=3
    ).stderr
    [report] = tmp_path.glob("work/customers/*/report.json")
    found = {name: check["figure"] for name, check in checks_of(report).items()}
    assert [found[name]["value"] * 4000 for name in ("ranges", "protected_values", "rules", "keys")] == [4, 4, 4, 3]
    assert json.loads(report.read_text())["measurements"]["rows"]["synthetic"] < 400
    for text in refusal, report.read_text(), report.with_suffix(".html").read_text():
        assert "SECRET" not in text
        assert "987654" not in text


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (rewrite(lambda rows, _: rows.slice(1)), "199 rows of 200"),
        (
            lambda attempt: next(attempt.run.stages.staged_batch().glob("*.parquet")).write_bytes(b"PAR1"),
            "is cut short",
        ),
    ],
    ids=["short", "damaged"],
)
def test_a_short_or_damaged_batch_is_refused(synthouse, shop, monkeypatch, spoil, reason):
    with_stage(monkeypatch, "audit", spoil)
    assert reason in synthouse("run", shop(rows=200), code=3).stderr


def test_a_small_table_publishes_with_a_warning_unless_strict(synthouse, shop, tmp_path):
    assert "too few rows" in synthouse("run", shop(customers(200), audit={"strict": True}), code=3).stderr
    assert "Audit       is inconclusive" in synthouse("run", "--verbose", shop()).stdout
    assert manifest(tmp_path / "out/customers")["verdict"]["outcome"] == "inconclusive"


def test_partitions_of_any_type_and_a_dropped_subject_are_no_breach(synthouse, shop, tmp_path):
    n = np.arange(2400)
    table = {
        "code": pa.array(["", None, "007"] * 800),
        "name": pa.array(["none", "unknown", "seven"] * 800),
        "at": pa.array(n // 3 % 2 * 10**9, pa.time64("us")),
        "person": n // 2,
    }
    keys = {"privacy": {"subject": "person"}, "columns": {"person": {"kind": "drop"}}, "partition_by": ["code", "at"]}
    synthouse("run", shop(pa.table(table), **keys))
    checks = report_of(manifest(tmp_path / "out/customers"))["verdict"]["checks"]
    assert all(check["passed"] for check in checks if check["level"] == "error")


@pytest.fixture
def files(tmp_path):
    tables = {"real": customers(6000), "holdout": customers(2000, seed=1), "fresh": customers(6000, seed=2)}
    for name, table in tables.items():
        pq.write_table(table, tmp_path / f"{name}.parquet")


@pytest.mark.usefixtures("files")
def test_the_command_passes_fresh_rows_and_refuses_the_real_ones(synthouse, tmp_path):
    options = "--holdout", "holdout.parquet", "--label", "churned", "--sensitive", "plan"
    assert "The audit passed" in synthouse("audit", "real.parquet", "fresh.parquet", *options).stdout
    assert {"utility", "attribute_inference"} <= set(checks_of(tmp_path / "report.json"))
    refusal = synthouse("audit", "real.parquet", "real.parquet", *options, "--output", "a/b.html", code=3).stderr
    assert str(tmp_path / "a/b.html") in refusal
    assert checks_of(tmp_path / "a/b.json")["exact_copies"]["figure"]["value"] == pytest.approx(1)


@pytest.mark.usefixtures("files")
def test_the_command_takes_another_tools_types_and_cannot_pass_without_a_holdout(synthouse, tmp_path):
    frame = shuffled(customers(6000, seed=2)).to_pandas().drop(columns="score").astype({"hours": float, "amount": str})
    frame.assign(extra=1).astype({"plan": "category"}).to_parquet(tmp_path / "theirs.parquet")
    assert "is inconclusive" in synthouse("audit", "real.parquet", "theirs.parquet").stdout
    checks = checks_of(tmp_path / "report.json")
    assert all(name in checks["schema"]["detail"] for name in ("score", "hours is double", "amount", "extra is new"))
    assert checks["exact_copies"]["detail"] == "no holdout was given"
    assert (checks["columns"]["passed"], checks["pairs"]["passed"]) == (True, False)


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["missing.parquet"], "missing.parquet does not exist"),
        (["fresh.parquet", "--label", "churn"], "Did you mean 'churned'"),
        (["fresh.parquet", "--output", "real.parquet"], "must end in .html"),
        (["fresh.parquet", "--holdout", "real.parquet"], "--holdout repeats rows of the real table"),
    ],
)
def test_the_command_names_what_is_wrong(synthouse, tmp_path, arguments, reason):
    assert reason in synthouse("audit", "real.parquet", *arguments, code=2).stderr
    assert not (tmp_path / "report.html").exists()
