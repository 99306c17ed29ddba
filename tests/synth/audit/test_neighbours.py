import numpy as np
import pytest
from scipy.spatial.distance import cdist

from synthouse.synth.audit.metrics.neighbours import Neighbourhood


@pytest.mark.parametrize("spread", [1, 1e-2, 1e-4])
def test_neighbours_are_exact_even_in_tight_clusters_far_from_the_centre(spread):
    rng = np.random.default_rng(0)
    points = (30 * rng.normal(size=(5, 20))[np.arange(1500) % 5] + spread * rng.normal(size=(1500, 20))).astype("f4")
    points = np.vstack([points, points[:100]])
    distances, _ = Neighbourhood(points).nearest(points[::3], 3)
    assert distances == pytest.approx(np.sort(cdist(points[::3], points), axis=1)[:, :3], rel=0.01)
