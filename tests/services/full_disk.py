"""Runs in a mount namespace of its own, where the workdir and the target each have a small disk."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from typer.testing import CliRunner

from synthouse.jobs.cli import app
from tests.jobs.published import contents, published

config = Path(sys.argv[1])
root = config.parent / "out/customers"
for disk in "work", "out":
    (config.parent / disk).mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", config.parent / disk], check=True)


def run(day, code):
    result = CliRunner().invoke(app, ["run", str(config), "--date", f"2026-03-0{day}"], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stderr


run(1, 0)
for day, disk in (2, "out"), (3, "work"):
    before, ballast = contents(root), config.parent / disk / "ballast"
    with suppress(OSError):
        ballast.write_bytes(bytes(2**24))
    with ballast.open("r+b") as file:
        file.truncate(ballast.stat().st_size - 200_000)  # enough to begin
    error = run(day, 1).splitlines()[-1]
    assert error.startswith(f"Error: No space is left on the disk of {config.parent / disk}"), error
    assert contents(root) == before
    ballast.unlink()
    run(day, 0)
    rows = published(root).to_pandas()
    assert len(rows) == rows["id"].nunique() == 40_000
