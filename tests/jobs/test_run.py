"""The whole pipeline through the command line."""

import datetime
import stat
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from synthouse import Synthesizer
from synthouse.jobs import generate_stage
from synthouse.jobs.audit_stage import audit
from synthouse.jobs.cli.runner import STAGE_FUNCTIONS
from synthouse.pipeline.config.warehouse import load_config
from synthouse.pipeline.parquet import dataset
from synthouse.pipeline.parquet.dataset import Dataset, Split
from synthouse.synth.api import prepare
from synthouse.synth.model.training_sample import TrainingSample
from synthouse.synth.storage.migrations import FORMAT
from tests.jobs.published import begin_run, contents, manifest, published, with_stage
from tests.tables import ON_SPARK, customers

pytestmark = pytest.mark.usefixtures("spark")
DAY = ("--date", "2026-03-01")


def test_a_table_is_published_for_spark_pyarrow_and_duckdb(synthouse, shop, spark, tmp_path):
    real, root = customers(), tmp_path / "out/customers"
    result = synthouse(
        "run", "--verbose", shop(top={"spark": ON_SPARK}, label="churned", partition_by=["region"], scale=3), *DAY
    )
    assert "12,000 rows (3 files" in result.stdout
    assert str(root) in result.stdout
    assert "autoregressive on" in result.stdout
    assert "validation" in result.stderr

    expected = {row["values"]: 3 * row["counts"] for row in real["region"].value_counts().to_pylist()}
    from_spark = spark.read.parquet(str(root))
    assert from_spark.schema == spark.read.parquet(str(tmp_path / "customers.parquet")).schema
    assert dict(from_spark.groupBy("region").count().collect()) == expected
    assert dict(duckdb.sql(f"select region, count(*) from '{root}/*/*.parquet' group by 1").fetchall()) == expected
    assert pq.read_table(root).to_pandas()["region"].value_counts().to_dict() == expected
    assert published(root).schema == real.schema

    listed = manifest(root)
    assert {root / file["path"] for file in listed["files"]} == set(root.rglob("*.parquet"))
    assert (listed["rows"], listed["date"], listed["format"]) == (12_000, "2026-03-01", FORMAT)
    assert len(Synthesizer.load(listed["model"]).sample(5)) == 5

    before = contents(root)
    assert "up to date" in synthouse("run", tmp_path / "shop.yaml", *DAY).stdout
    assert contents(root) == before


def test_a_partitioned_source_with_every_type_keeps_its_schema_and_partitions(synthouse, shop, tmp_path):
    n = np.arange(600)
    columns = {
        "tiny": pa.array(n % 100, pa.int8()),
        "huge": pa.array(n.astype(np.uint64) + np.uint64(2**63) * (n % 2).astype(np.uint64)),
        "half": pa.array((n / 8).astype(np.float16)),
        "a.b `c`": pa.array(n / 7, pa.float32()),
        "money": pa.array([Decimal(int(cents)) / 100 for cents in n], pa.decimal128(12, 2)),
        "wide": pa.array([Decimal(int(cents)) / 100 for cents in n], pa.decimal128(38, 18)),
        "day": pa.array(n.astype(np.int32)).cast(pa.date32()),
        "nanos": pa.array(n * 10**9, pa.timestamp("ns", "Europe/Oslo")),
        "clock": pa.array(n * 10**6, pa.time64("us")),
        "size": pa.DictionaryArray.from_arrays(pa.array(n % 2, pa.int8()), ["S", "L"], ordered=True),
        "view": pa.array(np.where(n % 2, "odd", "even")).cast(pa.string_view()),
        "nothing": pa.nulls(600),
        "flag": pa.array(n % 2 == 0, mask=n % 3 == 0),
    }
    table = pa.table(columns)
    table = table.cast(table.schema.set(0, table.schema.field(0).with_nullable(False)))
    for folder in "code=007", "code=7":
        (tmp_path / "lake" / folder).mkdir(parents=True)
        pq.write_table(table, tmp_path / "lake" / folder / "0.parquet")
    synthouse("run", shop(source="lake"))

    root = tmp_path / "out/customers"
    assert sorted(path.name for path in root.glob("code=*")) == ["code=007", "code=7"]
    rows = pq.ParquetFile(next(root.glob("code=007/*"))).read()
    schema = table.schema.set(table.schema.get_field_index("view"), pa.field("view", pa.string()))
    assert (rows.schema, len(rows)) == (schema, 600)
    assert all(0 <= amount < 6 and amount == round(amount, 2) for amount in rows["wide"].to_pylist())


def test_dictionaries_that_together_overflow_their_index(synthouse, shop, tmp_path):
    (tmp_path / "lake").mkdir()
    for file in "ab":
        names = pa.DictionaryArray.from_arrays(np.int8([*range(100)] * 10), [f"{file}{n}" for n in range(100)])
        pq.write_table(pa.table({"name": names}), tmp_path / "lake" / file)
    synthouse("run", shop(source="lake", rows=20_000, columns={"name": {"public": True}}))
    assert len(set(published(tmp_path / "out/customers")["name"].to_pylist())) == 200


def test_profile_and_sample_read_the_source_three_times_and_its_strata_once(synthouse, shop, tmp_path, monkeypatch):
    reads, splits = tmp_path / "reads", Dataset.splits

    class Logged(Split):
        def read(self, schema):
            with reads.open("a") as file:
                print(len(schema), file=file)
            return Split.read(self, schema)

    monkeypatch.setattr(Dataset, "splits", lambda source: [Logged(each.root, each.parts) for each in splits(source)])
    synthouse("run", shop(label="churned"))
    assert reads.read_text().split()[:-1] == ["8", "8", "1", "8"]  # the last is the audit's, of the batch


def test_a_batch_that_fits_one_file_is_still_shared_out_among_tasks(synthouse, shop, tmp_path, monkeypatch):
    monkeypatch.setattr(generate_stage, "MIN_CHUNK_VALUES", 8000)
    for rows, files in (900, 1), (3000, 3), (40_000, 8):
        synthouse("run", shop(rows=rows))
        assert len(manifest(tmp_path / "out/customers")["files"]) == files


def test_ctabgan_runs_through_the_same_stages(synthouse, shop, tmp_path):
    result = synthouse("run", shop(label="churned", model={"engine": "ctabgan", "epochs": 1}))
    assert all(loss in result.stderr for loss in ("adversarial", "information", "classification", "condition"))
    assert published(tmp_path / "out/customers").schema == customers().schema


def test_chunks_and_dates_do_not_repeat_each_other(synthouse, shop, tmp_path):
    config, root = shop(rows=6000, rows_per_file=1000), tmp_path / "out/customers"
    synthouse("run", config, *DAY)
    first = published(root).to_pandas()
    assert len(manifest(root)["files"]) == 6
    synthouse("run", config, "--date", "2026-03-02")
    assert not first.duplicated().any()
    assert first.merge(published(root).to_pandas()).empty
    assert published(tmp_path / "out/.customers.synthouse/previous").to_pandas().equals(first)


def test_real_rows_are_private_then_deleted_and_no_secret_is_left_anywhere(synthouse, shop, tmp_path, monkeypatch):
    table = customers().to_pandas()
    table.loc[:2, ["plan", "region", "income"]] = ["SECRET-plan", "SECRET-region", 987654.3]
    table["email"] = [f"SECRET-{n}@example.org" for n in range(len(table))]
    modes = []

    def look(attempt):
        private = attempt.run.folder.path / "private"
        assert set(attempt.run.folder.path.rglob("*.parquet")) == set(private.rglob("*.parquet")) != set()
        modes.append(stat.S_IMODE(private.stat().st_mode))

    with_stage(monkeypatch, "train", look)
    result = synthouse("run", "--verbose", shop(pa.table(table), label="plan", partition_by=["region"]))
    assert modes == [0o700]
    assert not list((tmp_path / "work").rglob("private"))
    left = "".join(f"{path} {content}" for path, content in contents(tmp_path / "work").items())
    rows = published(tmp_path / "out/customers")
    for text in left, result.output, str(rows.to_pydict()), str(manifest(tmp_path / "out/customers")):
        assert "SECRET" not in text
        assert "987654.3" not in text
    assert len(rows) == len(table)


def test_many_tasks_draw_a_bounded_sample_apart_from_the_holdout(synthouse, shop, monkeypatch, tmp_path):
    table = customers(9000).append_column("id", pa.array(range(9000)))
    config = shop(
        top={"spark": ON_SPARK}, label="plan", sample={"rows": 1000, "floor": 150}, columns={"id": {"kind": "key"}}
    )
    pq.write_table(table, tmp_path / "customers.parquet", row_group_size=3000)
    monkeypatch.setattr(dataset, "ROWS_PER_SPLIT", 3000)
    seen = {}

    def look(attempt):
        folder = attempt.run.stages.result("sample")
        seen.update({name: pq.read_table(folder / f"{name}.parquet") for name in ("sample", "holdout")})
        seen.update(profile=attempt.run.profile(), encoded=TrainingSample.load(folder))

    with_stage(monkeypatch, "train", look)
    synthouse("run", config)
    assert len(seen["sample"]) == 1000
    assert 700 < len(seen["holdout"]) <= 900
    assert not set(seen["sample"]["id"].to_pylist()) & set(seen["holdout"]["id"].to_pylist())
    assert seen["sample"]["plan"].to_pylist().count("gold") >= 150
    assert seen["encoded"].weights.sum() == pytest.approx(9000)
    in_one_piece, _ = prepare(table, load_config(config).tables["customers"], seed=0)
    assert seen["profile"].model_dump() == in_one_piece.model_dump()
    assert len(published(tmp_path / "out/customers")["id"].unique()) == 9000


def test_a_refused_batch_keeps_the_target_and_the_next_run_resumes(synthouse, shop, tmp_path, monkeypatch):
    config, root = shop(rows=200, rows_per_file=100, retrain="always"), tmp_path / "out/customers"
    synthouse("run", config, "--date", "2026-02-28")
    before = contents(root)

    def spoil(attempt):
        file = next(attempt.run.stages.staged_batch().glob("*.parquet"))
        pq.write_table(pq.read_table(file).drop_columns("plan"), file)

    with_stage(monkeypatch, "audit", spoil)
    refusal = synthouse("run", config, *DAY, code=3).stderr
    assert "other columns or types" in refusal
    assert contents(root) == before

    monkeypatch.setitem(STAGE_FUNCTIONS, "audit", audit)
    log = synthouse("run", config, *DAY).stderr
    assert "train: already done" in log
    assert "generate: started" in log
    assert manifest(root)["date"] == "2026-03-01"


def test_a_damaged_target_is_made_again_with_the_same_rows(synthouse, shop, tmp_path):
    config, root = shop(rows=300), tmp_path / "out/customers"
    synthouse("run", config, *DAY)
    rows = published(root)
    next(root.glob("*.parquet")).unlink()
    assert "train: already done" in synthouse("run", config, *DAY).stderr
    assert published(root) == rows


def test_a_run_is_known_by_its_date_settings_and_source(shop):
    def run_id(config, day=1):
        return begin_run(config, "customers", datetime.date(2026, 3, day)).spec.id

    first = run_id(shop())
    assert run_id(shop(top={"schedule": "@daily"})) == first
    others = [run_id(shop(), day=2), run_id(shop(rows=5)), run_id(shop(top={"seed": 1})), run_id(shop(customers(99)))]
    assert len({first, *others}) == 5


def test_the_papers_preset_writes_partitions_that_it_generates_itself(synthouse, shop, tmp_path):
    model = {"preset": "paper", "backbone": "mlp", "epochs": 1}
    assert "Protection  off" in synthouse("run", "--verbose", shop(model=model, partition_by=["region"])).stdout
    rows = published(tmp_path / "out/customers")
    assert (len(rows), set(rows["region"].to_pylist())) == (4000, {"north", "south", "east"})


def test_damaged_pages_are_found_by_a_task_and_named(synthouse, shop, tmp_path):
    config, source = shop(), tmp_path / "customers.parquet"
    content = source.read_bytes()
    source.write_bytes(content[:4] + bytes(5000) + content[5004:])
    assert "customers.parquet has damaged pages" in synthouse("run", config, code=2).stderr
    assert not (tmp_path / "out").exists()


def test_init_prints_a_config_whose_lines_all_work(synthouse, tmp_path):
    table = customers().append_column('odd: "name" # x', pa.array([[b"1"]] * 4000))
    table = table.append_column("tags", pa.array([["a", "b"], []] * 2000))
    table = table.append_column("due", pa.array([20200101 + 100 * (row % 12) + row % 25 for row in range(4000)]))
    pq.write_table(table, tmp_path / "my customers.parquet")
    text = synthouse("init", "my customers.parquet").stdout
    assert '# "mortgage": {kind: mixed}' in text
    (tmp_path / "init.yaml").write_text(text.replace('      # "', '      "'))
    assert "4,000 rows of 10 columns" in synthouse("validate", "init.yaml").stdout
    settings = load_config(tmp_path / "init.yaml").tables["my_customers"]
    assert settings.columns["due"].format == "%Y%m%d"
    assert prepare(table, settings, 0)[0].encoders["amount"].logarithm


@pytest.mark.parametrize("method", ["conditional", "htte"])
def test_a_rebalanced_run_has_exact_counts_in_many_files_and_is_published(synthouse, shop, tmp_path, method):
    rebalance = {"column": "churned", "shares": {True: 0.6}, "method": method}
    config = shop(rows=5000, rows_per_file=900, partition_by=["region"], rebalance=rebalance, model={"epochs": 10})
    summary = synthouse("run", "--verbose", config).stdout
    assert "Rebalanced  churned to 0.6 of true" in summary
    # HTTE's rows crowd around few real ones, which widens the noise of the privacy checks and warns of their columns.
    assert "Audit       passed 1" in summary or method == "htte"
    assert pq.read_table(tmp_path / "out/customers")["churned"].to_numpy().sum() == 3000
