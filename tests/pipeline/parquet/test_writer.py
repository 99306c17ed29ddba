import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from synthouse import InputError
from synthouse.pipeline.parquet.footers import pin_dataset
from synthouse.pipeline.parquet.writer import write_chunk

AWKWARD = ["a/b", "../..", "50%", "x=y", "é ü", "a+b", "it's", "a:b*?", "line\nbreak", "日本", None]


def test_every_reader_gets_awkward_partition_values_back(tmp_path, spark):
    root, expected = tmp_path / "t", dict(enumerate(AWKWARD))
    files = write_chunk([pa.record_batch({"the key": AWKWARD, "n": range(len(AWKWARD))})], root, ["the key"], 0)
    assert {(root / file.path).resolve().parent.parent for file in files} == {root}

    ours = pin_dataset(root)
    tables = {
        "pyarrow": ds.dataset(root, partitioning="hive").to_table(),
        "spark": spark.read.parquet(str(root)).toArrow(),
        "duckdb": pa.table(duckdb.read_parquet(f"{root}/*/*.parquet", hive_partitioning=True)),
        "ours": pa.Table.from_batches(rows.batch for rows in ours.splits()[0].read(ours.arrow_schema)),
    }
    for reader, table in tables.items():
        assert {row["n"]: row["the key"] for row in table.to_pylist()} == expected, reader


def test_a_partition_that_spans_batches_is_one_file(tmp_path):
    batches = [pa.record_batch({"p": part, "n": [0, 0]}) for part in ([1, 1], [1, 2], [3, 3])]
    files = write_chunk(batches, tmp_path, ["p"], 0)
    assert [(file.path[:3], file.rows) for file in files] == [("p=1", 3), ("p=2", 1), ("p=3", 2)]


def test_a_value_too_long_for_a_folder(tmp_path):
    with pytest.raises(InputError, match="'p' is too long"):
        write_chunk([pa.record_batch({"p": ["x" * 300], "n": [0]})], tmp_path, ["p"], 0)
