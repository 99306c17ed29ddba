"""How a synthetic table is judged. docs/benchmarks.md defines each measure. Nothing here comes from the product."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.stats import ks_2samp
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

LEVELS = 10  # of a column in a two-column table, beside one for null or for the other categories
TREE_CATEGORIES = 250
COMPARED_ROWS = 10_000
PROBES = 4000
MOST_CLASSES = 8


def split(table: pa.Table, label: str) -> tuple[pa.Table, pa.Table]:
    """Training rows, and a holdout of every fifth row of each class."""
    shuffled = table.take(np.random.RandomState(0).permutation(len(table)))
    classes = shuffled[label].to_pandas()
    held = classes.groupby(classes).cumcount().to_numpy() % 5 == 4
    return shuffled.filter(~held), shuffled.filter(held)


@dataclass
class Judge:
    """For tables of numbers and strings. Inside, a table is a matrix in which a string is its rank by frequency."""

    real_train: pd.DataFrame
    real_holdout: pd.DataFrame
    label: str

    def __post_init__(self) -> None:
        self.is_text = (self.real_train.dtypes == "object").to_numpy()
        self.train, self.holdout = self._matrix(self.real_train), self._matrix(self.real_holdout)

    def score(self, synthetic: pd.DataFrame) -> dict[str, float]:
        fake = self._matrix(synthetic)
        return {
            "shape": 100 * self._shape(fake),
            "pairs": 100 * self._pairs(fake),
            "detect": self._detect(fake),
            "auc_gap": self._real_auc - self._auc(fake),
            "dcr_share": 100 * self._dcr_share(fake),
            "copies": 100 * (self._copied(fake) - self._copied(self.holdout)),
        }

    def copies_allowed(self) -> float:
        """0.1 points, and three standard errors of the difference between two honest tables."""
        share = self._copied(self.holdout)
        return 0.1 + 300 * (share * (1 - share) * (1 / len(self.train) + 1 / len(self.holdout))) ** 0.5

    def _matrix(self, rows: pd.DataFrame) -> np.ndarray:
        def ranks(name: str) -> np.ndarray:
            known, asked = (each[name].astype("string").fillna("\0") for each in (self.real_train, rows))
            by_frequency = known.value_counts().index
            return by_frequency.get_indexer(asked) % (len(by_frequency) + 1)  # an unknown string comes last

        names = zip(self.real_train, self.is_text, strict=True)
        return np.column_stack([ranks(name) if text else rows[name].astype(float) for name, text in names])

    def _shape(self, fake: np.ndarray) -> float:
        distances = [
            _variation(real.astype(int), made.astype(int))
            if text
            else ks_2samp(*np.nan_to_num([real, made], nan=-np.inf), method="asymp").statistic
            for real, made, text in zip(self.train.T, fake.T, self.is_text, strict=True)
        ]
        return float(np.mean(distances))

    def _pairs(self, fake: np.ndarray) -> float:
        def levels(values: np.ndarray, real: np.ndarray, text: bool) -> np.ndarray:
            if text:
                return values.clip(max=LEVELS).astype(int)
            distinct = np.unique(real[~np.isnan(real)])
            edges = distinct[:-1] if len(distinct) <= LEVELS else np.nanquantile(real, np.arange(1, LEVELS) / LEVELS)
            return np.where(np.isnan(values), LEVELS, edges.searchsorted(values))

        real, made = (list(map(levels, rows.T, self.train.T, self.is_text)) for rows in (self.train, fake))
        distances = [
            _variation(*(columns[one] * (LEVELS + 1) + columns[other] for columns in (real, made)))
            for one, other in combinations(range(len(real)), 2)
        ]
        return float(np.mean(distances))

    def _detect(self, fake: np.ndarray) -> float:
        count = min(len(self.holdout), len(fake), COMPARED_ROWS)
        rows = self._for_trees(np.vstack([_some(self.holdout, count), _some(fake, count)]))
        is_fake = np.arange(2 * count) >= count
        folds = StratifiedKFold(3, shuffle=True, random_state=0)
        guesses = cross_val_predict(_trees(self.is_text), rows, is_fake, cv=folds, method="predict_proba")
        return float(roc_auc_score(is_fake, guesses[:, 1]))

    @cached_property
    def _real_auc(self) -> float:
        return self._auc(self.train)

    def _auc(self, rows: np.ndarray) -> float:
        is_label = self.real_train.columns == self.label
        taught, tested = (self._for_trees(each)[:, ~is_label] for each in (rows, self.holdout))
        counts = pd.Series(self.holdout[:, is_label].ravel()).value_counts()

        def one_against_rest(value: float) -> float:
            answers, truth = (each[:, is_label].ravel() == value for each in (rows, self.holdout))
            if answers.all() or not answers.any():
                return 0.5
            return roc_auc_score(truth, _trees(self.is_text[~is_label]).fit(taught, answers).decision_function(tested))

        classes = counts.index[1:] if len(counts) == 2 else counts[counts >= 5].index[:MOST_CLASSES]
        return float(np.mean([one_against_rest(value) for value in classes]))

    def _dcr_share(self, fake: np.ndarray) -> float:
        centre, deviation = np.nanmedian(self.train, axis=0), np.nanstd(self.train, axis=0, ddof=1)
        unit = np.where(self.is_text | (deviation == 0), 1, deviation)

        def scaled(rows: np.ndarray) -> np.ndarray:
            return np.nan_to_num((rows - centre) / unit, nan=-1e9).astype(np.float32)

        probes = scaled(_some(fake, min(len(fake), PROBES), seed=1))

        def closest(real: np.ndarray) -> np.ndarray:
            columns = scaled(_some(real, min(len(self.holdout), COMPARED_ROWS))).T.copy()
            return np.array([np.abs(columns - probe[:, None]).clip(max=1).sum(0).min() for probe in probes])

        return float(np.mean(np.sign(closest(self.holdout) - closest(self.train)) + 1) / 2)

    def _copied(self, rows: np.ndarray) -> float:
        known, asked = (pd.util.hash_pandas_object(pd.DataFrame(each), index=False) for each in (self.train, rows))
        return float(asked.isin(known).mean())

    def _for_trees(self, rows: np.ndarray) -> np.ndarray:
        return np.where(self.is_text, rows.clip(max=TREE_CATEGORIES), rows)


def _variation(one: np.ndarray, other: np.ndarray) -> float:
    size = max(one.max(), other.max()) + 1
    first, second = (np.bincount(values, minlength=size) / len(values) for values in (one, other))
    return np.abs(first - second).sum() / 2


def _some(rows: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    return rows[np.random.RandomState(seed).permutation(len(rows))[:count]]


def _trees(is_text: np.ndarray) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(
        categorical_features=is_text, early_stopping=False, l2_regularization=1.0, random_state=0
    )
