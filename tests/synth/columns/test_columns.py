"""The encoders: which kind a column gets, and what survives encoding, storing and decoding."""

from typing import get_args

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter
from scipy.stats import kstest

from synthouse import InputError
from synthouse.synth.arrow import values
from synthouse.synth.columns import AnyColumn, MadeUp
from synthouse.synth.columns.base import Codes
from synthouse.synth.settings import Provider
from tests.schemas import TYPES
from tests.tables import plan_for, round_trip, share, span

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(50, 10, 5000)
TWO_PEAKS = np.r_[RNG.normal(0, 1, 2500), RNG.normal(12, 1, 2500)]
LONG_TAIL = np.r_[RNG.lognormal(0, 1, 2500), RNG.lognormal(5, 1, 2500)]
ZEROS = np.where(RNG.random(5000) < 0.6, 0, TWO_PEAKS + 100)
RATINGS = RNG.binomial(16, 0.5, 5000)
WIDE = np.char.add("shelf ", (RNG.zipf(1.3, 30_000) % 900).astype(str))


def stored(column):
    """Return the encoder after a round trip through JSON."""
    return TypeAdapter(AnyColumn).validate_json(column.model_dump_json())


def draw(column, rows=20_000):
    """Return the values that a perfectly calibrated engine would generate."""
    rng = np.random.default_rng(1)
    codes = Codes(rng.choice(column.width, rows, p=column.slot_shares), rng.random(rows))
    return column.decode(codes, span(rows))


@pytest.mark.parametrize(
    ("data", "keys", "words"),
    [
        (["a", "b"] * 50, {}, ["categorical", "2 one-hot"]),
        ([1, 2, 9] * 50, {}, ["categorical", "3 one-hot"]),
        ([7] * 100, {}, ["constant"]),
        (pa.nulls(100, pa.float64()), {}, ["constant"]),
        (NORMAL, {}, ["continuous", "single peak"]),
        (RATINGS, {}, ["continuous", "single peak"]),
        (TWO_PEAKS, {}, ["continuous", "modes"]),
        (LONG_TAIL, {}, ["continuous", "modes", "long tail"]),
        (ZEROS, {}, ["mixed", "modes", "1 special value"]),
        (pa.array(NORMAL, mask=NORMAL > 80), {}, ["mixed", "single peak", "nulls"]),
        (WIDE, {}, ["categorical", "one-hot", "uniform"]),
        ([f"t{n}" for n in range(100)], {}, ["key", "fresh values"]),
        (RATINGS, {"kind": "categorical"}, ["categorical", "one-hot"]),
        ([1, 2, 9] * 50, {"kind": "continuous"}, ["continuous", "mode"]),
        (ZEROS, {"kind": "continuous"}, ["continuous", "modes"]),
        (NORMAL.round(), {"special_values": [50, 51]}, ["mixed", "mode", "2 special values"]),
        (NORMAL, {"single_peak": False}, ["continuous", "mode"]),
        (TWO_PEAKS, {"single_peak": True}, ["continuous", "single peak"]),
        (LONG_TAIL, {"long_tail": False}, ["continuous", "modes"]),
        (TWO_PEAKS, {"long_tail": True}, ["continuous", "modes", "long tail"]),
        (["a", "b"] * 50, {"encoding": "uniform"}, ["categorical", "2 uniform"]),
        (["a", "b"] * 50, {"table": {"encoding": "uniform"}}, ["categorical", "2 uniform"]),
        (["a", "b"] * 50, {"table": {"encoding": "uniform"}, "encoding": "onehot"}, ["categorical", "2 one-hot"]),
        (WIDE, {"encoding": "onehot"}, ["categorical", "one-hot"]),
        (["a", "b", "b"] * 50, {"kind": "constant"}, ["constant"]),
        (range(100), {"kind": "key"}, ["key", "fresh values"]),
        (NORMAL, {"table": {"model": {"speedups": {"min_max_peaks": False}}}}, ["continuous", "mode"]),
        (RATINGS, {"table": {"model": {"speedups": {"min_max_categories": False}}}}, ["categorical", "one-hot"]),
        (NORMAL, {"table": {"model": {"preset": "paper"}}}, ["continuous", "mode"]),
        (WIDE, {"table": {"model": {"preset": "paper"}}}, ["categorical", "one-hot"]),
    ],
)
def test_what_the_profile_decides_and_the_config_overrides(data, keys, words):
    parts = plan_for(data, **keys).describe().split(", ")
    assert len(parts) == len(words), parts
    assert all(word in part for word, part in zip(words, parts, strict=True)), parts


def test_mixed_without_any_special_value_is_refused():
    with pytest.raises(InputError, match="List its special_values"):
        plan_for(NORMAL, kind="mixed")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("type", "elements"), TYPES, ids=[str(type) for type, _ in TYPES])
@settings(max_examples=25)
@given(data=st.data())
def test_every_kind_round_trips_every_type(type, elements, data):
    """Common values come back exactly, and the others stay within the source's range."""
    common = data.draw(st.lists(elements | st.none(), min_size=1, max_size=4)) * 6
    rare = data.draw(st.lists(elements, max_size=45))
    kinds = [{}, {"kind": "categorical"}, {"encoding": "uniform"}]
    if values.is_number(type):
        kinds += [{"kind": "continuous"}, {"long_tail": True}, {"single_peak": True}]
    if values.is_text(type) or values.max_exact_integer(type):
        kinds += [{"kind": "key"}, {"kind": "surrogate"}]
    if values.is_text(type):
        kinds += [{"provider": provider} for provider in get_args(Provider)]
    array = pa.array(common + rare, type)
    column = stored(plan_for(array, **data.draw(st.sampled_from(kinds))))

    back, drawn = round_trip(column, array), draw(column, 60)
    assert back.type == drawn.type == type
    drawn.validate(full=True)
    plain = values.to_plain(array)
    if isinstance(column, MadeUp):
        assert back.is_null() == array.is_null() or array.null_count == len(array)
        return
    head = len(common)
    assert values.to_json(values.to_plain(back))[:head] == values.to_json(plain)[:head]
    if values.is_number(type):
        real, fake = (
            [x for x in each.to_pylist() if x is not None and x - x == 0] for each in (plain, values.to_plain(drawn))
        )
        assert all(min(real) <= x <= max(real) for x in fake)


@pytest.mark.parametrize("data", [NORMAL, TWO_PEAKS, LONG_TAIL, ZEROS, RATINGS], ids=lambda _: "")
def test_real_ranks_are_uniform_and_real_slots_have_their_shares(data):
    column = plan_for(data)
    slots, ranks = column.encode(pa.array(data), np.random.default_rng(0))
    assert np.bincount(slots) / len(data) == pytest.approx(column.slot_shares, abs=0.002)
    assert kstest(ranks, "uniform").statistic < 0.025


def test_alpha_is_the_distance_from_the_mode_in_four_deviations():
    column = plan_for(ZEROS)
    codes = column.encode(pa.array(ZEROS), np.random.default_rng(0))
    alphas, inner = column.to_alpha(codes), (abs(ZEROS - 100) < 2) | (abs(ZEROS - 112) < 2)
    centres, spreads = (np.array(each)[codes.slots[inner]] for each in (column.centres, column.spreads))
    assert alphas[inner] == pytest.approx(((ZEROS[inner] - centres) / spreads).clip(-0.99, 0.99), abs=1e-6)
    assert not alphas[ZEROS == 0].any()


@pytest.mark.parametrize("data", [NORMAL, LONG_TAIL, ZEROS], ids=lambda _: "")
def test_alpha_decodes_back_through_the_logarithm_too(data):
    column = plan_for(data)
    codes = column.encode(pa.array(data), np.random.default_rng(0))
    back = column.decode(column.from_alpha(codes.slots, column.to_alpha(codes)), span(5000))
    assert np.isclose(back, data, rtol=1e-4).mean() > 0.99


def test_uniform_encoding_gives_each_category_an_interval_as_wide_as_its_share():
    column = plan_for(["a"] * 20 + ["b"] * 60 + ["c"] * 20, encoding="uniform")
    ranks = np.array([-1, 0.19, 0.21, 0.79, 0.81, 2])
    assert column.width == 1
    assert column.decode(Codes(np.zeros(6, int), ranks), span(6)).to_pylist() == list("aabbcc")


def test_ordered_categories_keep_their_order():
    sizes = pa.DictionaryArray.from_arrays([2, 0, 1] * 10, ["small", "medium", "large"], ordered=True)
    column = plan_for(sizes, encoding="uniform")
    decoded = column.decode(Codes(np.zeros(3, int), np.array([0.9, 0.5, 0.1])), span(3))
    assert decoded.to_pylist() == ["large", "medium", "small"]
    assert decoded.dictionary.to_pylist() == ["small", "medium", "large"]


def test_values_scarce_in_the_sample_are_pooled_and_come_back_by_frequency():
    data = pa.array(["common"] * 9940 + ["scarce"] * 40 + ["scarcer"] * 20)
    column = plan_for(data, table={"sample": {"rows": 1000}})
    slots, ranks = column.encode(data, np.random.default_rng(0))
    assert set(slots[9940:]) == {column.pool}
    assert ranks[9980:].min() < 0.5 < ranks[9940:9980].max()  # the rank does not tell the two apart
    drawn = draw(column, 200_000)
    assert (share(drawn, "scarce"), share(drawn, "scarcer")) == pytest.approx((0.004, 0.002), rel=0.15)


def test_rare_categories_are_not_stored_and_null_keeps_its_rate():
    data = pa.array(["flu"] * 60 + [None] * 20 + [f"rare {n // 4}" for n in range(20)])
    column = plan_for(data)
    assert "rare" not in column.model_dump_json()
    assert round_trip(column, data).to_pylist() == ["flu"] * 60 + [None] * 20 + ["flu"] * 20
    assert column.shares == pytest.approx([0.8, 0.2])


def test_no_stored_bin_edge_is_a_single_rows_value():
    salaries = np.r_[np.random.default_rng(0).lognormal(10, 1, 300), 9e9]
    column = plan_for(salaries)
    assert not np.isin(column.lows + column.highs, salaries).any()
    assert np.sort(salaries)[4] < column.lows[0] < column.highs[-1] < np.sort(salaries)[-5]
    assert np.bincount(column.find(pa.array(salaries))).min() >= 5


def test_a_wide_gap_stays_empty():
    drawn = draw(plan_for(TWO_PEAKS[2347:2650])).to_numpy()
    assert not ((drawn > 3.5) & (drawn < 8.5)).any()


def test_numbers_keep_their_grain():
    seconds = np.random.default_rng(0).integers(400_000, 500_000, 3000) * 3600
    hours = draw(plan_for(pa.array(seconds * 10**9, pa.timestamp("ns")))).cast(pa.int64()).to_numpy()
    prices = draw(plan_for(LONG_TAIL.round(2))).to_numpy()
    assert not (hours % (3600 * 10**9)).any()
    assert np.array_equal(prices, prices.round(2))


def test_common_values_beyond_a_floats_digits_come_back_exactly():
    codes = [2**63 - 1, -(2**63), *np.random.default_rng(0).integers(2**60, 2**62, 60).tolist()]
    assert set(draw(stored(plan_for(codes * 10))).to_pylist()) == set(codes)


def test_nan_infinity_and_null_stay_apart():
    data = pa.array([*NORMAL[:700], *[np.nan, np.inf, None] * 100])
    drawn = draw(plan_for(data))
    numbers = drawn.drop_null().to_numpy()
    rates = np.array([drawn.null_count, np.isnan(numbers).sum(), np.isinf(numbers).sum()]) / len(drawn)
    assert rates == pytest.approx([0.1, 0.1, 0.1], abs=0.01)


@pytest.mark.parametrize(
    ("start", "span", "type"), [(2**62, 900, pa.int64()), (2**63, 2**50, pa.uint64()), (-(2**63), 700, pa.int64())]
)
def test_rare_values_beyond_a_floats_digits_keep_their_range_and_last_digits(start, span, type):
    real = [start + int(offset) for offset in np.random.default_rng(0).integers(1, span, 1500)]
    drawn = draw(stored(plan_for(pa.array(real, type)))).to_pylist()
    assert min(real) <= min(drawn) < max(drawn) <= max(real)
    assert len({number % 256 for number in drawn}) > 250
    assert np.median([number - start for number in drawn]) == pytest.approx(span / 2, rel=0.1)
