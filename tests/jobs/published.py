"""Reads what a run left."""

import json

import pyarrow.parquet as pq


def published(root):
    return pq.read_table(root, schema=pq.read_schema(root / "_common_metadata"))


def manifest(root):
    return json.loads((root / "_manifest.json").read_text())


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
