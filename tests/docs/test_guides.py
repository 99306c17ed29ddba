"""Follows the tutorial and the how-tos, on the tutorial's real tables."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import CHECKOUT, DOCS, blocks_of
from tests.pipeline.airflow.home import Airflow

# These need servers or an earlier release. `test_pages` loads their configs, and other tests run the same keys.
NOT_FOLLOWED = {"cluster", "stores", "upgrade"}
HOW_TOS = [page for page in sorted((DOCS / "how-to").glob("*.md")) if page.stem not in NOT_FOLLOWED]


def follow(page, synthouse):
    """Do what the page's blocks say, in the current folder, and return what each command printed."""
    printed, variables = [], {}
    for block in blocks_of(page):
        if block.title:
            block.save(Path.cwd())
        elif block.language == "sh":
            printed += [(line, run(line, synthouse)) for line in block.code.splitlines()]
        elif block.language == "text":
            for line in block.code.splitlines():
                assert line in printed[-1][1]
        else:
            assert block.language == "python"
            exec(block.code, variables)
    return dict(printed)


def run(line, synthouse):
    match shlex.split(line, comments=True):
        case ["synthouse", *arguments]:
            code = re.search(r"exits with code (\d)", line)
            return synthouse(*arguments, code=int(code[1]) if code else 0).output
        case ["python", *arguments]:
            return subprocess.check_output([sys.executable, *arguments], text=True)
        case ["cd", folder]:
            os.chdir(folder)
        case words:
            # The tests already run in the installed environment, and tests/services starts `make airflow`.
            assert words[0] in ("make", "source")
    return ""


def test_the_tutorial_leads_to_a_twin_that_joins_and_to_a_dag(synthouse, spark, tmp_path):
    (tmp_path / "docs").symlink_to(DOCS)
    printed = follow(DOCS / "tutorial.md", synthouse)

    rows = re.findall(r"(?:false|true)\W+(\d+)\W+(\d+)", printed["python query.py"])
    real, synthetic = ([int(number) for row in half for number in row] for half in (rows[:2], rows[2:]))
    assert real == [8314, 728, 6941, 1403]
    assert synthetic == pytest.approx(real, rel=0.2)
    assert "up to date" in printed["synthouse run lake.yaml"]  # the second run

    airflow = Airflow(tmp_path)
    airflow.environment["AIRFLOW__CORE__DAGS_FOLDER"] = str(tmp_path / "tutorial")
    assert {"planes.train", "flights.publish"} <= set(airflow.evaluate("dags['lake'].task_ids"))


@pytest.mark.parametrize("page", HOW_TOS, ids=lambda page: page.stem)
def test_a_how_to_works(page, synthouse, spark):
    subprocess.run([sys.executable, CHECKOUT / "docs/examples/flights_lake.py", "lake"], check=True)
    assert follow(page, synthouse)
