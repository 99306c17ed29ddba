"""Strata, the holdout, the training sample, and the planning of a batch from its strata."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synthouse.synth.api import prepare
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.model.batch_plan import BatchPlan
from synthouse.synth.model.training_sample import TrainingSample
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.sampling import strata as strata_module
from synthouse.synth.sampling.holdout import Holdout
from synthouse.synth.sampling.sampler import allocate_quotas
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.settings import SampleSettings, TableSettings


def prepared(columns, **settings):
    return prepare(pa.table(columns), TableSettings.parse(settings, ""), seed=0)


def planned_bands(strata, rows):
    """Return the bands on which the engine would be conditioned in a batch of this many rows."""
    return strata.conditioning(BatchPlan.of(strata, rows, rows, seed=0).strata(0, rows), np.random.default_rng(0))


def test_a_rare_stratum_gets_its_floor_and_the_weights_undo_it():
    fraud = np.arange(100_000) % 200 == 0
    _, sample = prepared({"fraud": fraud, "x": np.arange(100_000) % 7}, label="fraud", sample={"rows": 2000})
    is_fraud = sample.conditioning[:, 0] == 1
    assert len(is_fraud) == 2000
    assert 200 <= is_fraud.sum() <= 210
    assert np.average(is_fraud, weights=sample.weights) == pytest.approx(0.005)
    assert planned_bands(sample.strata, 10_000).sum() == 50


@given(st.lists(st.integers(1, 10**9), min_size=1, max_size=60), st.integers(10, 10**6))
def test_quotas_fill_the_sample_and_never_exceed_it(rows, size):
    quotas = allocate_quotas(np.array(rows), SampleSettings(rows=size))
    assert quotas.sum() == min(size, sum(rows))
    assert (quotas <= rows).all()


def test_a_numeric_label_is_stratified_by_quantile():
    price = np.random.default_rng(0).lognormal(size=20_000)
    _, sample = prepared({"price": price}, label="price")
    assert sample.strata.rows == pytest.approx([2000] * 10, rel=0.05)


def test_a_class_of_one_row_is_no_error_and_is_not_stored():
    profile, sample = prepared({"y": ["a"] * 600 + ["b"] * 399 + ["unique"], "x": [1, 2] * 500}, label="y")
    assert "unique" not in profile.model_dump_json()
    assert np.bincount(planned_bands(sample.strata, 1000)[:, 0]) == pytest.approx([600, 400], abs=1)


def test_rare_combinations_are_pooled_and_keep_the_shares():
    """Each day has two frauds: too few for a stratum, but the table's rate and each day's rows must hold."""
    rows = np.arange(20_000)
    _, sample = prepared({"day": rows // 100, "y": rows % 50 == 0, "x": rows % 3}, partition_by=["day"], label="y")
    bands = planned_bands(sample.strata, 20_000)
    assert set(np.bincount(bands[:, 0])) == {100}
    assert bands[:, 1].sum() == 400


def test_strata_are_capped(monkeypatch):
    monkeypatch.setattr(strata_module, "MAX_STRATA", 10)
    _, sample = prepared({"shop": np.char.add("s", (np.arange(5000) % 50).astype(str))}, label="shop")
    assert len(sample.strata.rows) == 11
    assert np.bincount(planned_bands(sample.strata, 50_000)[:, 0]) == pytest.approx([1000] * 50, rel=0.12)


@pytest.mark.parametrize(("rows", "limit"), [(9, 0), (300, 30), (40_000, 4000), (2_000_000, 50_000)])
def test_the_holdout_is_at_most_a_tenth_and_capped(rows, limit):
    held = Holdout.of(rows, TableSettings(), Policy()).contains(RowBatch(pa.record_batch({"x": pa.nulls(rows)}))).sum()
    assert limit - 8 * limit**0.5 <= held <= limit


def test_the_holdout_follows_a_declared_key_wherever_its_row_moves():
    holdout = Holdout.of(5000, TableSettings.parse({"columns": {"id": {"kind": "key"}}}, ""), Policy())
    ids = np.arange(5000)
    today = holdout.contains(RowBatch(pa.record_batch({"id": ids}), "a.parquet"))
    tomorrow = holdout.contains(RowBatch(pa.record_batch({"id": ids[::-1]}), "b.parquet"))
    assert today.any()
    assert np.array_equal(today, tomorrow[::-1])


def test_nothing_is_fitted_on_the_holdout():
    held = Holdout.of(5000, TableSettings(), Policy()).contains(RowBatch(pa.record_batch({"x": pa.nulls(5000)})))
    profile, sample = prepared({"x": np.where(held, "held out", "seen")})
    assert profile.encoders["x"].categories == ["seen"]
    assert len(sample.weights) == np.count_nonzero(~held)


def test_an_encoded_sample_is_narrow_and_reads_back(tmp_path):
    _, sample = prepared({"x": np.arange(1000) % 3, "y": np.arange(1000) / 7}, label="x")
    sample.save(tmp_path)
    loaded = TrainingSample.load(tmp_path)
    assert loaded.codes.slots.dtype == np.uint8
    assert np.array_equal(loaded.codes.ranks, sample.codes.ranks)
    assert np.array_equal(loaded.conditioning, sample.conditioning)


def strata_of(rows_by_partition):
    sizes = [(p, s, rows) for p, each in enumerate(rows_by_partition) for s, rows in enumerate(each)]
    return Strata(
        columns=["partition", "label"],
        widths=[len(rows_by_partition), 3],
        partition_columns=1,
        bands=[[p, s] for p, s, _ in sizes],
        rows=[rows for *_, rows in sizes],
        pool_shares=[[1], [1]],
    )


@given(
    st.lists(st.lists(st.integers(1, 10**10), min_size=1, max_size=3), min_size=1, max_size=8),
    st.integers(1, 3000),
    st.integers(20, 4000),
)
def test_a_plan_gives_exact_counts_and_cuts_no_partition_that_fits_a_file(rows_by_partition, rows, rows_per_file):
    strata = strata_of(rows_by_partition)
    plan = BatchPlan.of(strata, rows, rows_per_file, seed=0)
    chunks = [plan.strata(*plan.chunk_edges[chunk : chunk + 2]) for chunk in plan.chunks]
    counts = np.bincount(np.concatenate(chunks), minlength=len(strata.rows))
    assert counts.sum() == rows
    assert counts == pytest.approx(np.array(strata.rows) / sum(strata.rows) * rows, abs=1)
    assert all(0 < len(chunk) <= rows_per_file for chunk in chunks)
    partition = np.array(strata.bands)[:, 0]
    files = np.bincount(
        np.concatenate([np.unique(partition[chunk]) for chunk in chunks]), minlength=partition.max() + 1
    )
    assert np.array_equal(files, np.ceil(np.bincount(partition, counts) / rows_per_file))


def test_every_file_of_a_partition_holds_a_fair_mix():
    plan = BatchPlan.of(strata_of([[900, 100]]), 100_000, 10_000, seed=0)
    assert plan.strata(0, 10_000).mean() == pytest.approx(0.1, abs=0.01)
