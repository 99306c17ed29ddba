import numpy as np
import pytest
from scipy.spatial.distance import cdist

from synthouse.synth.audit.metrics.neighbours import Neighbourhood
from synthouse.synth.audit.metrics.tree import LEAF_POINTS


@pytest.mark.parametrize("spread", [1, 1e-2, 1e-4])
def test_neighbours_are_exact_even_in_tight_clusters_far_from_the_centre(spread):
    rng = np.random.default_rng(0)
    points = (30 * rng.normal(size=(5, 20))[np.arange(1500) % 5] + spread * rng.normal(size=(1500, 20))).astype("f4")
    points = np.vstack([points, points[:100]])
    distances, _ = Neighbourhood(points).nearest(points[::3], 3)
    assert distances == pytest.approx(np.sort(cdist(points[::3], points), axis=1)[:, :3], rel=0.01)


KINDS = {
    "noise": lambda rng, rows: rng.normal(size=(rows, 30)),
    "categories": lambda rng, rows: np.c_[rng.random((rows, 12)) < 0.2, rng.normal(size=(rows, 2))],
    "long tails": lambda rng, rows: rng.lognormal(sigma=4, size=(rows, 3)),
    "a grid with ties": lambda rng, rows: rng.integers(30, size=(rows, 3)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_search_through_many_leaves_finds_what_comparing_all_pairs_does(kind):
    rng = np.random.default_rng(0)
    points, others = (KINDS[kind](rng, rows).astype("f4") for rows in (6 * LEAF_POINTS, 400))
    queries = np.vstack([others, points[:200], 5 * others[:50]])
    distances, _ = Neighbourhood(points).nearest(queries, 3)
    assert distances == pytest.approx(np.sort(cdist(queries, points), axis=1)[:, :3], rel=0.01)
