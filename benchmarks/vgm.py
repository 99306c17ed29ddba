"""The histogram VGM beside scikit-learn's BayesianGaussianMixture, on a million values."""

import time
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import typer
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import BayesianGaussianMixture

from synthouse.synth.arrays import Floats
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.modes import CONCENTRATION, MAX_MODES, Modes, fit_modes

VALUES = 1_000_000


def from_histogram(numbers: Floats) -> Modes:
    """All that the product does between a column's values and its modes."""
    column = ColumnRelease(pa.field("x", pa.float64()), Policy(), ColumnSummary.of(pa.array(numbers)))
    return fit_modes(column.bins())


def main(data: Path) -> None:
    """DATA holds adult.parquet and flights.parquet. Their columns are resampled to a million values."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    rng = np.random.default_rng(0)
    peak = rng.choice(3, VALUES, p=[0.6, 0.3, 0.1])
    columns = {"three made-up peaks": rng.normal(np.array([0, 6, 20])[peak], np.array([1, 2, 5])[peak])}
    for table, name in ("adult", "fnlwgt"), ("flights", "air_time"):
        real = pq.read_table(data / f"{table}.parquet")[name].drop_null().to_numpy()
        columns[f"{table} `{name}`"] = rng.choice(real, VALUES).astype(float)

    print("| values | ours, s | scikit-learn, s | times faster | our mean log-likelihood | scikit-learn's |")
    print("|---|---|---|---|---|---|")
    for name, numbers in columns.items():
        started = time.perf_counter()
        modes = from_histogram(numbers)
        ours = time.perf_counter() - started
        peer = BayesianGaussianMixture(n_components=MAX_MODES, weight_concentration_prior=CONCENTRATION, random_state=0)
        started = time.perf_counter()
        peer.fit(numbers[:, None])
        theirs = time.perf_counter() - started
        fit, peer_fit = logsumexp(modes.log_densities(numbers), axis=1).mean(), peer.score(numbers[:, None])
        print(f"| {name} | {ours:.2f} | {theirs:.0f} | {theirs / ours:.0f} | {fit:.4f} | {peer_fit:.4f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
