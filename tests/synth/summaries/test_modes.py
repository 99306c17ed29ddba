import numpy as np
import pyarrow as pa
import pytest
from scipy.special import logsumexp
from sklearn.mixture import BayesianGaussianMixture

from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.modes import fit_modes
from tests.tables import released


def modes_of(numbers):
    return fit_modes(released(ColumnSummary.of(pa.array(numbers)), pa.float64()).bins())


def test_two_peaks_are_found_and_the_other_modes_fade():
    rng = np.random.default_rng(0)
    modes = modes_of(np.r_[rng.normal(0, 1, 700), rng.normal(20, 2, 300)]).heavier_than(0.005)
    assert modes.weights == pytest.approx([0.7, 0.3], abs=0.01)
    assert modes.means == pytest.approx([0, 20], abs=0.3)
    assert modes.deviations == pytest.approx([1, 2], abs=0.3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shape", ["gamma", "weibull", "standard_t"])
def test_the_fit_is_as_good_as_scikit_learns_on_the_rows(shape):
    numbers = getattr(np.random.default_rng(0), shape)(4, size=8000)
    peer = BayesianGaussianMixture(n_components=10, weight_concentration_prior=1e-3, random_state=0)
    ours = logsumexp(modes_of(numbers).log_densities(numbers), axis=1).mean()
    assert ours > peer.fit(numbers[:, None]).score(numbers[:, None]) - 0.01
