"""Any small schema either publishes with every key intact, or is refused before any work.

Set SYNTHOUSE_TEST_SCHEMAS to try more seeds than the default.
"""

import os

import pytest
from typer.testing import CliRunner

from synthouse.jobs.cli import app
from tests.random_schemas import as_inputs, draw_warehouse, faults
from tests.warehouse import write_warehouse


@pytest.mark.parametrize("seed", range(int(os.environ.get("SYNTHOUSE_TEST_SCHEMAS", "8"))))
def test_a_schema_publishes_with_its_keys_intact_or_is_refused_before_any_work(seed, spark, tmp_path):
    tables = draw_warehouse(seed)
    config = write_warehouse(tmp_path, *as_inputs(tables))
    result = CliRunner().invoke(app, ["run", str(config)], catch_exceptions=False)
    if result.exit_code == 0:
        assert faults(tables, tmp_path / "out") == []
    else:
        assert result.exit_code == 2, result.output
        assert not list(tmp_path.glob("work/*/*/run.json")), result.output


def test_the_checks_see_an_orphan_a_repeated_key_and_a_loop(tmp_path):
    [parent] = tables = draw_warehouse(27)[:1]
    [reference] = parent.references
    keys = parent.columns["id"]
    parent.columns |= {"id": keys.take([1, *range(1, len(keys))]), reference["columns"][0]: keys}
    write_warehouse(tmp_path, *as_inputs(tables))
    assert faults(tables, tmp_path / "lake") == ["t0 repeats ['id']", "t0 has orphans in ['up_id']", "t0 has a loop"]
