import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from synthouse import InputError
from synthouse.pipeline.parquet import dataset
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.parquet.footers import pin_dataset
from synthouse.pipeline.schema.changes import differences
from synthouse.synth.arrow.scan import coalesced


def write(root, files, **options):
    for name, columns in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), root / name, **options)
    return root


def read(source):
    return pa.Table.from_batches(rows.batch for split in source.splits() for rows in split.read(source.arrow_schema))


def test_files_of_different_ages_are_merged(tmp_path):
    old = {"n": pa.array([1], pa.int32()), "x": [1], "note": pa.nulls(1), "d": pa.array(["a"]).dictionary_encode()}
    new = {"n": [2**40], "x": [0.5], "note": ["hi"], "d": ["b"], "added": [True]}
    table = read(pin_dataset(write(tmp_path, {"1.parquet": old, "2.parquet": new})))
    assert table.schema.types == [pa.int64(), pa.float64(), pa.string(), pa.string(), pa.bool_()]
    assert table.to_pylist() == [
        {"n": 1, "x": 1.0, "note": None, "d": "a", "added": None},
        {"n": 2**40, "x": 0.5, "note": "hi", "d": "b", "added": True},
    ]


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["007", "7"], ["007", "7"]),
        (["-1", "7", "__HIVE_DEFAULT_PARTITION__"], [-1, 7, None]),
        (["2024-02-29"], [datetime.date(2024, 2, 29)]),
        (["a%2Fb c+", "é"], ["a/b c+", "é"]),
    ],
)
def test_partition_values(tmp_path, folders, expected):
    source = pin_dataset(write(tmp_path, {f"p={folder}/0": {"x": [1]} for folder in folders}))
    assert source.partition_by == ["p"]
    assert read(source)["p"].to_pylist() == expected


def test_markers_and_hidden_files_are_not_data(tmp_path):
    write(tmp_path, {"a.parquet": {"x": [1]}, "_temporary/b.parquet": {"x": [2]}, "e.parquet": {"x": pa.nulls(0)}})
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".a.parquet.crc").touch()
    assert read(pin_dataset(tmp_path))["x"].to_pylist() == [1]


def test_sparks_int96_is_an_instant_whatever_its_year(tmp_path):
    never = datetime.datetime(9999, 12, 31, tzinfo=datetime.UTC)
    write(tmp_path, {"a": {"t": [never]}}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(pin_dataset(tmp_path))["t"].to_pylist() == [never]


def test_a_pandas_index_without_a_name_is_no_column(tmp_path):
    pd.DataFrame({"a.b": [1, 2], "A.b": [3, 4]}, index=[5, 9]).to_parquet(tmp_path / "a.parquet")
    source = pin_dataset(tmp_path)
    assert source.arrow_schema.names == ["a.b", "A.b"]
    assert read(source).to_pydict() == {"a.b": [1, 2], "A.b": [3, 4]}


def test_splits_cover_each_row_once_and_know_its_number(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "ROWS_PER_SPLIT", 25)
    source = pin_dataset(write(tmp_path, {name: {"x": range(65)} for name in "ab"}, row_group_size=10))
    source = source.replace(file_cost=0)
    seen = [rows for split in source.splits() for rows in split.read(source.arrow_schema)]
    assert len(source.splits()) == 5
    assert all(rows.batch["x"][0].as_py() == rows.first for rows in seen)
    assert read(source)["x"].to_pylist() == [*range(65)] * 2


def test_many_small_files_are_shared_among_tasks_and_an_older_join_keeps_its_splits(tmp_path):
    one = pin_dataset(write(tmp_path, {"a": {"x": range(10)}}))
    source = one.replace(files=[one.files[0].replace(path=str(number)) for number in range(5000)])
    assert [len(split.parts) for split in source.splits()] == [991] * 5 + [45]
    huge = one.replace(files=[one.files[0].replace(row_groups=[10**6] * 2048)])
    assert len(huge.splits()) == 2048

    joined = [{"path": str(tmp_path), "added": [], "masked": []}] * 512
    older = (Dataset.model_validate(x.model_dump() | {"format": 7, "joined": joined}) for x in (source, huge))
    assert [len(each.splits()) for each in older] == [1, 512]


def test_rows_of_small_files_are_summarised_together_and_keep_their_identities(tmp_path):
    source = pin_dataset(write(tmp_path, {name: {"x": range(40)} for name in "abc"}, row_group_size=10))
    [split] = source.splits()
    apart = [rows.filter(rows.batch["x"].to_numpy() % 3 > 0) for rows in split.read(source.arrow_schema)]
    [together] = coalesced(apart)
    identities = [number for rows in apart for number in rows.identities]
    assert together.identities.tolist() == identities
    assert together.filter(np.arange(len(identities)) % 2 == 0).identities.tolist() == identities[::2]
    assert together.batch["x"].to_pylist() == [x for x in range(40) if x % 3] * 3


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no files"),
        ({"a": {"x": pa.nulls(0)}}, "has no rows"),
        ({"a": {"x": [1]}, "b": {"x": ["one"]}}, "'x' is string in .*b, but int64"),
        ({"p=1/a": {"x": [1]}, "q=1/a": {"x": [1]}}, "partitioned by different columns"),
        ({"a": {"x": [1]}, "_delta_log/0": {"x": [1]}}, "Delta table"),
    ],
)
def test_a_bad_folder_names_the_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        pin_dataset(write(tmp_path, files))


def test_a_file_that_changes_after_it_was_pinned(tmp_path):
    source = pin_dataset(write(tmp_path, {"a": {"x": [1]}}))
    write(tmp_path, {"a": {"x": [1, 2]}})
    with pytest.raises(InputError, match="changed while"):
        read(source)


def test_names_that_differ_in_case_between_files_are_refused_by_name(tmp_path):
    pq.write_table(pa.table({"Amount": [1], "a": [1], "A": [2]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"Amount": [1], "a": [1]}), tmp_path / "1.parquet")
    assert pin_dataset(tmp_path).arrow_schema.names == ["Amount", "a", "A"]
    pq.write_table(pa.table({"amount": [1]}), tmp_path / "2.parquet")
    with pytest.raises(InputError, match=r"'Amount' in .*0\.parquet and 'amount' in .*2\.parquet.*only in case"):
        pin_dataset(tmp_path)


@pytest.mark.parametrize(
    ("value", "one", "other"),
    [
        ("x", pa.string_view(), pa.string()),
        ("x", pa.large_string(), pa.string_view()),
        (b"x", pa.binary(), pa.binary_view()),
        (["x", "y"], pa.list_(pa.string_view()), pa.large_list(pa.string())),
        ({"a": [1, 2]}, pa.struct({"a": pa.list_view(pa.int64())}), pa.struct({"a": pa.list_(pa.int64())})),
        ([("a", "x")], pa.map_(pa.string(), pa.string_view()), pa.map_(pa.string_view(), pa.string())),
        (datetime.datetime(2026, 3, 1, tzinfo=datetime.UTC), pa.timestamp("us", "UTC"), pa.timestamp("us", "+00:00")),
    ],
)
def test_types_that_differ_only_in_representation_are_one(tmp_path, value, one, other):
    files = {f"{index}.parquet": {"x": pa.array([value, None, value], type)} for index, type in enumerate([one, other])}
    assert read(pin_dataset(write(tmp_path, files)))["x"].to_pylist() == [value, None, value] * 2
    assert not differences([pa.field("x", one)], [pa.field("x", other)])


def test_int96_is_an_instant_at_any_depth(tmp_path):
    never = datetime.datetime(9999, 12, 31, tzinfo=datetime.UTC)
    columns = {"top": [never], "nested": [{"n": 1, "at": never, "all": [never]}]}
    write(tmp_path, {"spark.parquet": columns}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(pin_dataset(tmp_path)).to_pydict() == columns


def test_hadoops_folder_markers_are_no_data(tmp_path):
    (write(tmp_path, {"ds=1/a.parquet": {"x": [1]}}) / "ds=1_$folder$").touch()
    assert pin_dataset(tmp_path).rows == 1
