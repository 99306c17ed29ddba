"""Helpers that hook into the stages of a run, and read what it published."""

import json
from pathlib import Path

import pyarrow.parquet as pq

from synthouse.jobs.cli import executor
from synthouse.jobs.cli.runner import STAGE_FUNCTIONS
from synthouse.pipeline.config.warehouse import load_config
from synthouse.pipeline.runs.starting import RunOptions, begin_group


def published(root):
    return pq.read_table(root, schema=pq.read_schema(root / "_common_metadata"))


def manifest(root):
    return json.loads((root / "_manifest.json").read_text())


def report_of(listed):
    """The report that a manifest points to."""
    return json.loads(Path(listed["verdict"]["report"]).with_suffix(".json").read_text())


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def with_stage(monkeypatch, name, before):
    """Calls `before` ahead of a stage, which then stays in this process."""
    monkeypatch.setattr(executor, "cpu_count", lambda: 1)
    original = STAGE_FUNCTIONS[name]

    def stage(attempt):
        before(attempt)
        original(attempt)

    stage.__name__ = name
    monkeypatch.setitem(STAGE_FUNCTIONS, name, stage)


def begin_run(config, name, date):
    return begin_group(load_config(config), {name: date}, RunOptions()).runs[name]
