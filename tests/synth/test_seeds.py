import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest

from synthouse.synth.seeds import derive, permute, uniform


@given(st.integers(1, 3000), st.integers(0, 2**62))
def test_permute_is_a_permutation(size, seed):
    assert sorted(permute(np.arange(size), size, seed)) == list(range(size))


def test_permute_shuffles_and_needs_no_other_rows():
    whole = permute(np.arange(10_000), 10_000, seed=1)
    assert abs(np.corrcoef(whole, np.arange(10_000))[0, 1]) < 0.04
    assert np.array_equal(permute(np.arange(500, 600), 10_000, seed=1), whole[500:600])
    assert (permute(np.arange(10_000), 10_000, seed=2) != whole).mean() > 0.99


def test_permute_handles_a_trillion_rows():
    permuted = permute(np.arange(10**12 - 1000, 10**12), 10**12, seed=0)
    assert len(set(permuted)) == 1000
    assert permuted.max() < 10**12


def test_uniform_is_uniform():
    assert kstest(uniform(np.arange(100_000), seed=3), "uniform").statistic < 0.006


def test_derive_keeps_parts_apart():
    assert len({derive("ab", "c"), derive("a", "bc"), derive(1, 2), derive(12), derive("12")}) == 5
