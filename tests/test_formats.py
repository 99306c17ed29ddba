"""What each released format stored must open whole. The fixtures hold a run on 400 made-up customers."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from stdnum import iban

from synthouse import Synthesizer
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.report.page import Report
from synthouse.pipeline.report.warehouse import WarehouseReport
from synthouse.pipeline.runs.ids import Salt
from synthouse.pipeline.runs.provenance import Provenance
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.spec import RunSpec
from synthouse.pipeline.runs.statements import SqlRequest
from synthouse.pipeline.sql.results import SqlResults
from synthouse.pipeline.tables.stable_keys import KeyShapes
from synthouse.pipeline.targets.folder import FolderTarget
from synthouse.pipeline.targets.group_commit import GroupCommit
from synthouse.pipeline.targets.manifest import Manifest, StagedBatch
from synthouse.synth.audit.gate import Verdict
from synthouse.synth.model.batch_plan import BatchPlan
from synthouse.synth.model.card import ModelCard
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.migrations import FORMAT, MIGRATIONS
from tests.histories import most_values, running_balance

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture(params=range(1, FORMAT + 1))
def folder(request):
    return FORMATS / str(request.param)


def test_a_run_and_its_target_open(folder):
    run, target = Run(folder / "run"), FolderTarget(folder / "target")
    assert target.holds_run(run.spec.id)
    assert (run.rows, run.settings.label, run.profile().rows) == (400, "churned", 400)
    assert BatchPlan.read(run.stages.result("generate") / "plan.json").rows == 400
    assert StagedBatch.read(run.stages.result("generate") / "batch.json").files == target.manifest().files
    verdict, is_older = run.verdict(), run.spec.original_format < 4
    assert target.manifest().verdict == (verdict if is_older else verdict.replace(checks=[]))
    assert target.manifest().seed == (0 if is_older else None)
    assert target.manifest().may_hold_people == run.model.card().may_hold_people == is_older


def test_a_model_still_generates_what_it_learned(folder):
    schema = pq.read_schema(folder / "target/_common_metadata")
    then = pq.read_table(folder / "target", schema=schema).to_pandas()
    rows = Synthesizer.load(Run(folder / "run").stages.result("train")).sample_arrow(8000)
    now = rows.to_pandas()
    assert rows.schema == schema
    assert now["region"].value_counts().to_dict() == (20 * then["region"].value_counts()).to_dict()
    assert (now["mortgage"] == 0).mean() == pytest.approx(0.75, abs=0.03)
    assert now.groupby("plan")["income"].median()[["basic", "plus"]].tolist() == pytest.approx([30, 70], abs=5)


def test_an_autoregressive_model_still_generates_what_it_learned(folder):
    rows = Synthesizer.load(folder / "autoregressive").sample(8000)
    assert (rows["mortgage"] == 0).mean() == pytest.approx(0.75, abs=0.03)
    assert rows.groupby("plan")["income"].median()[["basic", "plus"]].tolist() == pytest.approx([30, 70], abs=5)


def test_format_2_keeps_keys_rules_the_rebalancing_and_the_report():
    rows = Synthesizer.load(FORMATS / "2/autoregressive").sample(1000)
    assert rows["id"].is_unique
    assert rows["email"].str.contains("@example.").all()
    assert (rows["plan_code"] == rows["plan"].str[0].str.upper()).all()
    assert (rows["renewed"] > rows["joined"]).all()
    assert rows["churned"].sum() == 200
    assert Report.read(FORMATS / "2/run/report.json").verdict == Run(FORMATS / "2/run").verdict()


@pytest.mark.parametrize("format", ["3", "5"])
def test_a_nightly_child_and_its_append_only_parent_open(format):
    folder = FORMATS / format / "family"
    child = Run(next((folder / "work/payments").glob("2026-03-01-*")))
    parent, manifests = child.relative("customers"), sorted(folder.rglob("_manifest.json"))
    customers, payments = map(Manifest.read, manifests)
    assert (customers.append_only, customers.run, payments.run) == (True, parent.spec.id, child.spec.id)
    assert payments.builds_on == {"customers": customers.batch}
    assert (child.spec.date_folder, child.settings.window.column, child.rows) == ("ds=2026-03-01", "ds", 300)
    [link] = child.model.card().profile.links
    assert (link.reference.columns, link.reference.role, link.reference.is_daily) == (["customer_id"], "main", True)
    assert link.counts.mean == pytest.approx(1, rel=0.05)
    assert Provenance.of(child.model.path).outcome == payments.verdict.outcome
    assert Synthesizer.load(parent.model.path).sample(300)["id"].is_unique


def test_format_4_keeps_subjects_check_digits_json_the_locale_and_the_salt():
    folder = FORMATS / "4"
    profile, rows = ModelCard.of(folder / "subjects").profile, Synthesizer.load(folder / "subjects").sample(1500)
    assert len(profile.policy.subjects) == 1
    assert profile.encoders["name"].locale == "nl_NL"
    assert rows["rekening"].map(iban.is_valid).all()
    assert rows["polis"].nunique() == pytest.approx(150, rel=0.1)
    assert {tuple(json.loads(text)) for text in rows["extra"]} == {("mail",)}
    assert len(Salt.read(folder / "salt.json").secret) == 32


def test_format_7_keeps_a_subjects_attributes_habits_and_balance():
    rows = Synthesizer.load(FORMATS / "7/histories").sample(3000).sort_values(["day", "entry_id"])
    assert most_values(rows, "customer_id", ["email", "born", "country"]) == 1
    assert (rows["balance"] - running_balance(rows)).abs().max() < 0.011
    salaries = rows[rows["kind"] == "salary"]
    assert salaries.duplicated(["customer_id", "amount"]).sum() > 0.7 * salaries["customer_id"].duplicated().sum()


def test_a_child_of_format_3_names_its_parents_by_id_and_keeps_what_followed_from_them():
    [path] = (FORMATS / "3/family/work/payments").glob("*/run.json")
    stored = json.loads(path.read_text())
    spec = RunSpec.model_validate(stored)
    assert (spec.parents, spec.tied_parents) == ({"customers": stored["parents"]["customers"]["id"]}, [])

    stored["parents"]["customers"]["grows"] = False
    stored["parents"]["customers"]["settings"]["scale"] = 2.0
    spec = RunSpec.model_validate(stored)
    assert (spec.tied_parents, spec.expected_rows) == (["customers"], 600)


def test_what_format_3_left_of_an_interrupted_run_opens():
    commit = GroupCommit.read(FORMATS / "3/interrupted/replacing.json")
    assert [(each.manifest.table, each.manifest.append_only, each.date_folder) for each in commit.changes] == [
        ("customers", True, None),
        ("payments", False, "ds=2026-03-01"),
    ]
    joined = Dataset.read(FORMATS / "3/interrupted/source.json")
    assert (joined.files[0].rows_in_window, joined.look_back.dates) == ([300], 1)
    assert [each.masked for each in joined.joined] == [["customer_id"]]


def test_a_model_that_is_saved_again_remembers_the_format_that_it_was_trained_under(folder, tmp_path):
    model = Synthesizer.load(folder / "autoregressive")
    model.save(tmp_path)
    card = ModelCard.of(tmp_path)
    assert (card.format, card.original_format) == (FORMAT, int(folder.name))
    assert card.profile == ModelCard.of(folder / "autoregressive").profile
    assert Synthesizer.load(tmp_path).sample_arrow(50) == model.sample_arrow(50)


def test_every_migration_belongs_to_a_document():
    kinds = {document.kind for document in Document.__subclasses__()}
    assert {kind for steps in MIGRATIONS.values() for kind in steps} == kinds - {""}


DOCUMENTS = {
    "run.json": RunSpec,
    "_manifest.json": Manifest,
    "model.json": ModelCard,
    "profile.json": Profile,
    "provenance.json": Provenance,
    "plan.json": BatchPlan,
    "batch.json": StagedBatch,
    "keys.json": KeyShapes,
    "report.json": Report,
    "verdict.json": Verdict,
    "replacing.json": GroupCommit,
    "source.json": Dataset,
    "request.json": SqlRequest,
    "results.json": SqlResults,
    "warehouse.json": WarehouseReport,
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_no_stored_field_is_lost(name):
    """A field that was renamed without a migration would be ignored on reading, and silently take its default."""
    paths = list(FORMATS.rglob(name))
    assert paths
    for path in paths:
        DOCUMENTS[name].model_validate(json.loads(path.read_text()), extra="forbid")


@pytest.mark.parametrize("format", ["3", "5"])
def test_a_profile_keeps_lookup_parents_and_the_parents_columns_that_sql_names(format):
    customers, lines = (
        Profile.read(FORMATS / format / "shop" / name / "profile.json") for name in ("customers", "lines")
    )
    roles = [(link.reference.role, link.reference.sql_columns) for link in customers.links + lines.links]
    assert roles == [("lookup", []), ("main", ["ordered"]), ("other", ["price"])]
    assert [(link.reference.columns, link.reference.key, link.line) for link in lines.links] == [
        (["order_id"], ["order_id"], "line_no"),
        (["sku"], ["sku"], None),
    ]
    assert any(rule.has_parent_bound for rule in lines.rules if rule.kind == "ordering")


def test_format_7_keeps_its_dates_and_decimals_in_text():
    rows = Synthesizer.load(FORMATS / "7/texts").sample(500)
    day, time = r"20\d\d-\d\d-\d\d", r"\d\d:\d\d:\d\d"
    patterns = {"day": day, "local": f"{day} {time}", "utc": rf"{day}T{time}\.\d{{6}}Z", "amount": r"-?\d+\.\d\d"}
    assert all(rows[name].str.fullmatch(pattern).all() for name, pattern in patterns.items())
    assert (rows["local"] >= rows["day"]).all()
    assert rows["amount"].astype(float).mean() == pytest.approx(50, abs=10)


def test_format_8_keeps_spellings_formulas_lists_locations_and_dtypes():
    rows = Synthesizer.load(FORMATS / "8/columns").sample(1000)
    assert rows["ordered"].str.fullmatch(r"[1-9]\d?/[1-9]\d?/202\d").all()
    assert (rows["shipped"] == "N/A").mean() == pytest.approx(0.1, abs=0.05)
    assert rows["total"].tolist() == [f"${each:,.2f}" for each in rows["price"] * rows["quantity"]]
    assert {tuple(each) for each in rows["tags"]} == {("new", "eco", "gift")[:count] for count in range(4)}
    assert (rows["latitude"] - rows["longitude"] - 39).abs().max() < 0.3
    assert rows["quantity"].dtype == "Int16"


def test_format_8_keeps_a_lakes_deleted_rows_and_the_results_of_statements():
    folder = FORMATS / "8/lake"
    source, report = Dataset.read(folder / "source.json"), WarehouseReport.read(folder / "warehouse.json")
    assert (source.rows, source.mapping[0].name) == (398, "region")
    assert source.files[0].live_rows()[:4].tolist() == [False, True, False, True]
    assert RunSpec.read(folder / "run.json").settings.target_format == "iceberg"
    assert [each.rows for each in (*report.assertions, *report.queries)] == [0, 3]
    assert SqlResults.read(folder / "results.json").queries == report.queries
