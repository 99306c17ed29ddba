"""Many small tables: side by side, without Spark, and tied to each other only where they must be."""

import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from tests.jobs.published import contents, manifest, published, with_stage
from tests.tables import ON_SPARK
from tests.warehouse import KEYS, REFUSED, orphans, people, shop_tables, write_branches, write_warehouse

FIRST, SECOND, THIRD = (("--date", f"2026-03-0{day}") for day in (1, 2, 3))


def dates(tmp_path, names="abc"):
    return [manifest(root)["date"][-1] if (root := tmp_path / "out" / name).exists() else None for name in names]


def test_the_rows_are_the_same_in_one_process_in_several_and_on_spark(synthouse, spark, tmp_path):
    twins = []
    for way, top, processes in ("one", {}, 1), ("several", {}, 3), ("spark", {"spark": ON_SPARK}, 2):
        (folder := tmp_path / way).mkdir()
        synthouse("run", write_warehouse(folder, shop_tables(500), KEYS, **top), *FIRST, "--processes", processes)
        twins.append({name: published(folder / "out" / name) for name in KEYS})
    assert twins[0] == twins[1] == twins[2]


def test_small_tables_need_no_java_and_an_idle_night_does_not_import_torch(tmp_path):
    code = "import sys, atexit; atexit.register(lambda: print('torch' in sys.modules)); "
    code += "from synthouse.jobs.main import main; main()"
    command = [sys.executable, "-c", code, "run", write_branches(tmp_path), *FIRST, "--processes", "2"]
    first, again = (subprocess.run(command, env={"JAVA_HOME": "nowhere"}, capture_output=True, text=True) for _ in "12")
    assert (first.returncode, dates(tmp_path)) == (0, ["1"] * 3), first.stderr
    assert first.stderr.index("b: profile: started") < first.stderr.index("a: train: done")
    assert "step" in first.stderr.partition("c: train: 100%")[2]
    assert (again.stdout.count("is up to date"), again.stdout.split()[-1]) == (4, "False")


def test_a_failure_stops_no_unrelated_table_and_a_fault_decides_the_exit_code(synthouse, tmp_path):
    config = write_warehouse(tmp_path, dict.fromkeys("abc", people(600)), {"a": REFUSED, "b": {}, "c": {}})
    content = (tmp_path / "lake/b").read_bytes()
    (tmp_path / "lake/b").write_bytes(content[:4] + bytes(500) + content[504:])
    errors = synthouse("run", config, *FIRST, "--processes", 2, code=2).stderr
    assert "a: audit failed: The audit" in errors
    assert "has damaged pages" in errors.splitlines()[-1]
    assert dates(tmp_path) == [None, None, "1"]


def test_a_lookup_ties_its_tables_together_only_when_it_loses_a_key(synthouse, tmp_path):
    def run(day, codes, code, *more):
        keys = {"b": REFUSED} if code else {}
        return synthouse("run", write_branches(tmp_path, codes=codes, keys=keys), *day, *more, code=code)

    run(FIRST, ["de", "fr", "it"], 3)
    assert dates(tmp_path) == ["1", None, "1"]
    run(FIRST, ["de", "fr", "it"], 0, "--table", "a")  # it still brings all of them along
    assert dates(tmp_path) == ["1", "1", "1"]

    run(SECOND, ["de", "es", "fr", "it"], 3)
    assert dates(tmp_path, ["countries", *"abc"]) == ["2", "2", "1", "2"]

    before = {name: contents(tmp_path / "out" / name) for name in ("countries", *"abc")}
    run(THIRD, ["de", "es", "fr"], 3)
    assert {name: contents(tmp_path / "out" / name) for name in before} == before
    assert "it is tied to b, which failed" in synthouse("status", tmp_path / "shop.yaml", "--table", "a").stdout

    run(THIRD, ["de", "es", "fr"], 0)
    assert dates(tmp_path, ["countries", *"abc"]) == ["3"] * 4
    assert [orphans(tmp_path / "out", name, "country", "countries", "code") for name in "abc"] == [0] * 3


def test_a_rollback_takes_the_lookup_back_with_its_tables_and_passes_over_one_that_is_behind(synthouse, tmp_path):
    synthouse("run", write_branches(tmp_path), *FIRST)
    config = write_branches(tmp_path, codes=["de", "es", "fr", "it"], keys={"b": REFUSED}, retention={"versions": 2})
    for day in SECOND, THIRD:
        synthouse("run", config, *day, code=3)
    synthouse("rollback", config, "--table", "a")
    assert dates(tmp_path, ["countries", *"abc"]) == ["2", "2", "1", "3"]
    synthouse("rollback", config, "--table", "a")
    assert dates(tmp_path, ["countries", *"abc"]) == ["1"] * 4


def test_a_parent_waits_for_its_child_and_the_other_tables_of_the_lookup_do_not(synthouse, tmp_path, monkeypatch):
    config = write_branches(tmp_path, "ab")
    given, ids = yaml.safe_load(config.read_text()), people(600)["id"]
    pq.write_table(pa.table({"id": ids, "cents": range(600)}), tmp_path / "lake/sales")
    pq.write_table(people(600).append_column("spent", [range(600)]), tmp_path / "lake/a")
    given["tables"]["a"]["columns"] = given["tables"]["a"]["columns"] | {"spent": {"derive": "sum(sales.cents)"}}
    given["tables"]["sales"] = given["tables"]["b"] | {"source": "lake/sales", "target": "out/sales"}
    given["tables"]["sales"]["columns"] = {"id": {"references": "a.id"}}
    config.write_text(yaml.safe_dump(given, sort_keys=False))
    with monkeypatch.context() as patch:
        with_stage(patch, "generate", lambda attempt: attempt.run.spec.table == "sales" and (tmp_path / "no").stat())
        errors = synthouse("run", config, *FIRST, code=1).stderr
    assert "a: audit" not in errors
    assert dates(tmp_path, ["a", "sales", "b"]) == [None, None, "1"]
    assert "a: generate: already done" in synthouse("run", config, *FIRST).stderr
    assert dates(tmp_path, ["a", "sales", "b"]) == ["1"] * 3


@pytest.mark.usefixtures("spark")
def test_an_assertion_holds_back_the_tables_that_it_names_and_no_others(synthouse, tmp_path):
    assertions = {"apart": "FROM a JOIN b USING (country)"}
    errors = synthouse("run", write_branches(tmp_path, assertions=assertions), *FIRST, code=3).stderr
    assert "The tables that are tied to it were not published." in errors
    assert dates(tmp_path) == [None, None, "1"]

    assertions = {"apart": "FROM a JOIN b USING (country) WHERE country = 'xx'"}
    synthouse("run", write_branches(tmp_path, keys={"b": REFUSED}, assertions=assertions), *SECOND, code=3)
    assert dates(tmp_path) == [None, None, "2"]

    synthouse("run", write_branches(tmp_path, keys={"c": REFUSED}, assertions=assertions), *THIRD, code=3)
    assert dates(tmp_path) == ["3", "3", "2"]
    report = json.loads((tmp_path / "work/report.json").read_text())
    assert (report["outcome"], report["assertions"][0]["rows"]) == ("refused", 0)
