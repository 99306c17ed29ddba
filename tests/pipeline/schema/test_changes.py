import pyarrow as pa
import pytest

from synthouse import InputError
from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.tables.evolution import allowed_fields

BEFORE = [pa.field("id", pa.int32()), pa.field("name", pa.string())]
ADDED = [*BEFORE, pa.field("ssn", pa.string())]


def admit(after, **keys):
    return allowed_fields(BEFORE, after, TableConfig.parse({"source": "in", "target": "out", **keys}, ""))


def test_the_error_lists_every_difference():
    with pytest.raises(InputError, match=r"'ssn' is new \(string\); 'name' is gone; 'id' was int32 and is int64\."):
        admit([pa.field("id", pa.int64()), ADDED[2]])


@pytest.mark.parametrize("type", [pa.large_string(), pa.dictionary(pa.int8(), pa.string()), pa.null()])
def test_another_writer_is_no_change(type):
    after = [pa.field("name", type), BEFORE[0]]
    assert admit(after) == after


def test_a_new_column_is_dropped_ignored_or_taken_as_asked():
    assert admit(ADDED, columns={"ssn": {"kind": "drop"}}) == admit(ADDED, on_schema_change="evolve") == ADDED
    assert admit(ADDED, on_schema_change="ignore_new") == BEFORE
    with pytest.raises(InputError, match="'id' is gone"):
        admit(ADDED[1:], on_schema_change="ignore_new")
