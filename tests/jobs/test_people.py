"""Tables in which people repeat, through the command line."""

import json
import re

import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.cheats import halves
from tests.jobs.published import manifest, published, report_of
from tests.people import arrow, loans, pensions, real_share, with_real_people
from tests.tables import customers

pytestmark = pytest.mark.usefixtures("spark")


@pytest.mark.parametrize(
    ("table", "partition", "secrets", "together", "chance"),
    [(pensions, "maand", ["polis"], "uitkering", 0), (loans, "desk", ["polis", "rekening"], "wijk", 0.01)],
)
def test_nobody_is_in_anything_that_a_run_leaves(synthouse, tmp_path, table, partition, secrets, together, chance):
    real = table()
    pq.write_to_dataset(arrow(real), tmp_path / "lake", [partition])
    result = synthouse("run", "--verbose", "--source", "lake", "--target", "twin")
    fake = published(tmp_path / "twin").to_pandas()
    left = [path for path in tmp_path.rglob("*") if path.is_file() and path.relative_to(tmp_path).parts[0] != "lake"]
    text = result.output + fake.to_csv() + "".join(path.read_text(errors="ignore") for path in left)
    assert {"model.json", "report.html", "_manifest.json"} <= {path.name for path in left}
    assert not any(value in text for name in secrets for value in real[name].unique())
    assert real_share(real, fake, "geboren", together) <= chance
    assert 'polis. If its values are public, keep them with columns: {"polis": {public: true}}' in result.stdout
    assert "5 subjects (identified by" in result.stdout


def test_a_run_that_was_told_of_no_subject_is_refused_if_people_come_out(synthouse, shop, tmp_path):
    config = shop(arrow(pd.concat([pensions()] * 2)), privacy={"subject": False})
    refusal = synthouse("run", config, code=3).stderr
    assert "real_combinations" in refusal
    assert "privacy.subject" in refusal
    assert not (tmp_path / "out/customers").exists()


def test_the_audit_command_refuses_a_few_real_people_and_passes_strangers(synthouse, tmp_path):
    real, fresh = loans(), loans(seed=1)
    held, seen = halves(arrow(real), 0.15)
    tables = {"real": seen, "held": held, "fresh": arrow(fresh), "mixed": arrow(with_real_people(fresh, real))}
    for name, table in tables.items():
        pq.write_table(table, tmp_path / name)
    assert "real_combinations" in synthouse("audit", "real", "mixed", code=3).stderr
    assert "passed" in synthouse("audit", "real", "fresh", "--holdout", "held", "--subject", "rekening").stdout
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["verdict"]["outcome"] == "passed"
    assert "identified by rekening" in report["facts"]["This report"]
    assert "Did you mean 'polis'" in synthouse("audit", "real", "fresh", "--subject", "polls", code=2).stderr


def test_what_travels_with_the_twin_has_no_seed_no_figure_and_no_hash_of_them(synthouse, shop, tmp_path):
    def publish(workdir):
        synthouse("run", shop(top={"seed": 918_273_645, "workdir": workdir}), "--date", "2026-03-01")
        return manifest(tmp_path / "out/customers"), published(tmp_path / "out/customers")

    (first, rows), (second, same_rows) = publish("one"), publish("other")
    assert "918273645" not in str(first)
    assert not {"seed", "config_hash"} & set(first)
    assert not re.search(r"\d\.\d", str(first["verdict"] | {"report": ""}))
    assert (first["rows"], first["verdict"]["outcome"]) == (len(customers()), report_of(first)["verdict"]["outcome"])
    # The same seed gives the same rows, and yet no hash is the same, so none can be recomputed from a guessed seed.
    assert rows == same_rows
    assert first["run"] != second["run"]
    assert json.loads((tmp_path / "one/customers" / first["run"] / "run.json").read_text())["seed"] == 918_273_645
