from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from synthouse import InputError, Synthesizer
from tests.tables import QUICK, profile_of, valid

ROWS = 1200
RNG = np.random.default_rng(0)
TAGS = ["sale", "new", "gift", "eco", "bulky", "fragile"]
ITEM = pa.struct([pa.field("colour", pa.string(), nullable=False), ("sizes", pa.list_(pa.int8()))])


def some(choices, most):
    return RNG.choice(choices, RNG.integers(most + 1), replace=False).tolist()


def cells(make, type, nulls=0.1):
    return pa.array([None if RNG.random() < nulls else make() for _ in range(ROWS)], type)


@pytest.fixture(scope="module")
def real():
    def items():
        return [{"colour": colour, "sizes": some([1, 2, 3], 2)} for colour in some(["red", "blue"], 2)]

    def attributes():
        return [(key, "cotton" if key == "cloth" else f"{RNG.gamma(9):.2f} kg") for key in some(["cloth", "weight"], 2)]

    return pa.table(
        {
            "tags": cells(lambda: some(TAGS, 4), pa.list_(pa.string())),
            "readings": cells(lambda: RNG.normal(size=RNG.geometric(0.1)), pa.large_list(pa.float32())),
            "point": cells(lambda: RNG.normal([0, 100]), pa.list_(pa.float64(), 2)),
            "items": cells(items, pa.list_(ITEM)),
            "attributes": cells(attributes, pa.map_(pa.string(), pa.string())),
            "ratings": cells(lambda: {f"p{RNG.integers(10**6)}@corp.com": 5}, pa.map_(pa.string(), pa.int8())),
            "box": pa.StructArray.from_arrays([cells(lambda: [], pa.list_(pa.int64()))], ["empty"]),
        }
    )


@pytest.fixture(scope="module")
def folder(real, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    valid(Synthesizer.fit(real, model=QUICK)).save(folder)
    return folder


@pytest.fixture(scope="module")
def twin(folder):
    return Synthesizer.load(folder).sample_arrow(4000)


@pytest.mark.parametrize("name", ["tags", "readings", "point", "items", "ratings"])
def test_types_nulls_and_lengths_are_kept(real, twin, name):
    assert twin.schema == real.schema
    was, now = ([len(cell) for cell in table[name].drop_null().to_pylist()] for table in (real, twin))
    assert twin[name].null_count / len(twin) == pytest.approx(real[name].null_count / len(real), abs=0.03)
    assert np.mean(now) == pytest.approx(np.mean(was), rel=0.1)


def test_a_set_repeats_no_element_and_keeps_their_shares(twin):
    lists = twin["tags"].drop_null().to_pylist()
    assert all(len(set(each)) == len(each) for each in lists)
    counts = Counter(tag for each in lists for tag in each)
    assert [counts[tag] / counts.total() for tag in TAGS] == pytest.approx([1 / 6] * 6, abs=0.03)


def test_positions_and_keys_keep_their_own_values(twin):
    assert np.mean(twin["point"].drop_null().to_pylist(), axis=0) == pytest.approx([0, 100], abs=0.3)
    entries = [entry for cell in twin["attributes"].drop_null().to_pylist() for entry in cell]
    assert {value for key, value in entries if key == "cloth"} == {"cotton"}
    weights = [float(value.removesuffix(" kg")) for key, value in entries if key == "weight"]
    assert np.mean(weights) == pytest.approx(9, abs=0.5)


def test_people_in_a_collection_are_made_up(twin, folder):
    assert all("@example." in key for cell in twin["ratings"].drop_null().to_pylist() for key, _ in cell)
    assert "corp.com" not in (folder / "model.json").read_text()


@pytest.mark.parametrize("rows", [0, 1])
def test_a_tiny_sample_has_the_schema(real, folder, rows):
    assert Synthesizer.load(folder).sample_arrow(rows).schema == real.schema


def test_a_collection_passes_its_settings_to_its_elements():
    table = pa.table({"skus": [[f"SKU-{each:05}"] for each in range(ROWS)]})
    assert profile_of(table).encoders["skus[1]"].kind == "key"
    assert len(profile_of(table, columns={"skus": {"public": True}}).encoders["skus[1]"].categories) > 1000


@pytest.mark.parametrize(
    ("column", "settings", "message"),
    [
        ([[b"a"]], {}, "not modelled"),
        ([["a"]], {"label": "x"}, "a list or a map"),
        ([["a"]], {"columns": {"x": {"derive": "1"}}}, "takes no SQL"),
    ],
)
def test_what_a_collection_cannot_do_is_refused(column, settings, message):
    with pytest.raises(InputError, match=message):
        profile_of(pa.table({"x": column * 50, "y": range(50)}), **settings)
