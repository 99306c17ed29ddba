import pytest
from typer.testing import CliRunner

from synthouse.jobs.cli import app


@pytest.fixture
def synthouse(tmp_path, monkeypatch, java):
    """Calls the command line in this process, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, code=0):
        result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return call
