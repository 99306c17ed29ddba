"""The `synthouse` command."""

from synthouse.jobs.cli.commands import app

__all__ = ["app"]
