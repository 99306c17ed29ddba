"""Beginning a run reads only footers, so these tests need no Spark."""

import datetime
import shutil

import pyarrow as pa
import pytest

from synthouse.pipeline.config.warehouse import load_config
from synthouse.pipeline.runs.run import Run, list_runs
from synthouse.pipeline.runs.starting import RunOptions, begin_group
from synthouse.synth.errors import SynthouseError
from tests.warehouse import write_warehouse

DATE = datetime.date(2026, 3, 1)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Six levels of three tables, each of which refers to all three of the level above."""
    tables, keys = {}, {}
    for level in range(6):
        parents = [f"t{level - 1}{side}" for side in "abc" if level]
        for name in (f"t{level}{side}" for side in "abc"):
            tables[name] = pa.table(dict.fromkeys(["id", "amount", *parents], range(100)))
            keys[name] = {"columns": {parent: {"references": f"{parent}.id"} for parent in parents}}
    config = load_config(write_warehouse(tmp_path_factory.mktemp("levels"), tables, keys, scale=3))
    return begin_group(config, dict.fromkeys(config.tables, DATE), RunOptions()).runs


def test_a_spec_names_its_parents_by_id_and_so_stays_small(runs):
    assert max(run.folder.spec.stat().st_size for run in runs.values()) < 100_000
    deepest = Run(runs["t5c"].folder.path)
    assert {name: deepest.relative(name).spec for name in deepest.spec.parents} == {
        name: runs[name].spec for name in ("t4a", "t4b", "t4c")
    }


def test_the_scale_of_the_root_reaches_every_descendant(runs):
    assert {run.spec.expected_rows for run in runs.values()} == {300}


def test_a_run_whose_parent_has_expired_can_be_listed_but_not_continued(runs, tmp_path):
    shutil.copytree(runs["t1a"].folder.path, tmp_path / "t1a/run")
    [run] = list_runs(tmp_path, "t1a")
    assert not run.is_published
    with pytest.raises(SynthouseError, match="t0a, which t1a needs, has expired"):
        run.builds_on()
