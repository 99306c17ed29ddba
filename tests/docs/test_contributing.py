"""Follows CONTRIBUTING.md in a copy of the checkout."""

import shutil
import subprocess
import sys

import pytest

from tests.docs.pages import CHECKOUT, blocks_of


@pytest.mark.slow
def test_the_examples_apply_and_pass_their_own_tests_and_ruff(tmp_path):
    for folder in "synthouse", "tests":
        shutil.copytree(CHECKOUT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("formats"))
    shutil.copy(CHECKOUT / "pyproject.toml", tmp_path)
    blocks = blocks_of(CHECKOUT / "CONTRIBUTING.md")
    for block in blocks:
        block.save(tmp_path)

    tests = [block.title for block in blocks if block.title.startswith("tests/") and block.language == "python"]
    assert len(tests) == 4
    for command in ["pytest", "--quiet", *tests], ["ruff", "check"], ["ruff", "format", "--diff"]:
        result = subprocess.run([sys.executable, "-m", *command], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
