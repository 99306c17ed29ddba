"""HTTE as a sampler for imbalanced-learn's pipelines. It needs scikit-learn alone."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.oversampling.grid import Points
from synthouse.synth.oversampling.regions import Regions
from synthouse.synth.oversampling.search import search

__all__ = ["HTTE"]

CONTINUOUS = "iufmM"  # NumPy's kinds of type


class HTTE(BaseEstimator):  # type: ignore[misc]
    """Adds minority rows in the combinations of intervals and categories that hold no majority row.

    The given rows come back first and unchanged, and the added ones lie close to them: the result is not anonymous.

    intervals: how many equal ones each continuous column is cut into. None searches.
    split_num: at most (majority rows - minority rows) / split_num combinations are drawn from. None searches.
    sampling_strategy: "auto" raises every class to the majority's size, a float to that share of it, and a dict gives
        classes their final sizes.
    categorical_features: names or positions of numbers that are categories. Other types always are.
    """

    def __init__(
        self,
        *,
        intervals: int | None = None,
        split_num: int | None = None,
        sampling_strategy: Literal["auto"] | float | Mapping[Hashable, int] = "auto",
        categorical_features: Sequence[str | int] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.intervals = intervals
        self.split_num = split_num
        self.sampling_strategy = sampling_strategy
        self.categorical_features = categorical_features
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """pandas gives pandas, and anything else arrays. `intervals_` and `split_num_` are the parameters used."""
        for name, value in ("intervals", self.intervals), ("split_num", self.split_num):
            if value is not None and not (isinstance(value, Integral) and value >= 1):
                raise InputError(f"{name} must be a whole number from 1, or None to search for it.")
        frame, labels = _as_frame(X), _as_labels(y)
        if len(frame) != len(labels):
            raise InputError(f"X has {len(frame):,} rows and y has {len(labels):,}.")
        classes, names = pd.factorize(labels, sort=True)
        missing, continuous = self._missing(np.bincount(classes), names), self._continuous(frame)
        points, wanted = _as_points(frame, continuous), np.flatnonzero(missing)

        seed = check_random_state(self.random_state).randint(2**31)
        parameters = search(points, classes, wanted, self.intervals, self.split_num, seed)
        regions, rng = Regions.of(points, classes, wanted, parameters, seed), np.random.default_rng(seed)
        picked = regions.pick({each: missing[each] for each in wanted.tolist()}, rng)
        self.intervals_, self.split_num_ = parameters

        added = frame.iloc[picked].reset_index(drop=True)
        for place, numbers in zip(continuous, regions.draw_beside(points[picked], rng).numbers, strict=True):
            added.isetitem(place, _typed(numbers, added.iloc[:, place]))
        rows, every = pd.concat([frame, added], ignore_index=True), np.r_[np.arange(len(frame)), picked]
        return (
            rows if isinstance(X, pd.DataFrame) else rows.to_numpy(),
            y.iloc[every].reset_index(drop=True) if isinstance(y, pd.Series | pd.DataFrame) else np.asarray(y)[every],
        )

    def _missing(self, sizes: Ints, names: pd.Index) -> Ints:
        """How many rows each class gets."""
        strategy = 1.0 if self.sampling_strategy == "auto" else self.sampling_strategy
        if isinstance(strategy, Real) and 0 < float(strategy) <= 1:
            return (round(sizes.max() * float(strategy)) - sizes).clip(min=0)
        if not isinstance(strategy, Mapping):
            raise InputError('sampling_strategy must be "auto", a share above 0 and up to 1, or a dict of sizes.')
        for name in strategy:
            if name not in names:
                raise InputError(f"sampling_strategy: y has no class {name!r}.")
        missing = np.array([strategy.get(name, size) for name, size in zip(names, sizes, strict=True)], int) - sizes
        if missing.min() < 0 or missing[sizes.argmax()]:
            raise InputError("sampling_strategy: HTTE removes no row, and adds none to the majority class.")
        return missing

    def _continuous(self, frame: pd.DataFrame) -> list[int]:
        """The positions of those columns."""
        names, listed = list(frame.columns), set()
        for feature in () if self.categorical_features is None else self.categorical_features:
            if isinstance(feature, Integral) and not isinstance(feature, bool) and 0 <= int(feature) < len(names):
                listed.add(int(feature))
            elif isinstance(feature, str) and feature in names:
                listed.add(names.index(feature))
            else:
                hint = suggest(str(feature), map(str, names))
                raise InputError(f"categorical_features: X has no column {feature!r}. {hint}")
        return [place for place, type in enumerate(frame.dtypes) if type.kind in CONTINUOUS and place not in listed]


def _as_frame(X: Any) -> pd.DataFrame:
    if issparse(X) or np.ndim(X) != 2 or not np.shape(X)[1]:
        raise InputError("X must be a DataFrame or a dense array of two dimensions, with a column or more.")
    return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).infer_objects()


def _as_labels(y: Any) -> pd.Series:
    table = pd.DataFrame(y)
    if table.shape[1] != 1 or table.isna().any(axis=None) or table.iloc[:, 0].nunique() < 2:
        raise InputError("y must be one column with two classes or more, and no null.")
    return table.iloc[:, 0]


def _as_points(frame: pd.DataFrame, continuous: list[int]) -> Points:
    columns = [column for _, column in frame.items()]
    numbers = [values.to_numbers(values.to_plain(pa.array(columns[place]))) for place in continuous]
    categories = [pd.factorize(column)[0] + 1 for place, column in enumerate(columns) if place not in continuous]
    return Points(np.array(numbers).reshape(-1, len(frame)), np.array(categories, np.int64).reshape(-1, len(frame)))


def _typed(numbers: Floats, like: pd.Series) -> pd.Series:
    type = pa.array(like).type
    plain = pa.array(numbers, from_pandas=True).cast(values.plain_type(type), safe=False)
    return values.from_plain(plain, type).to_pandas(types_mapper=pd.ArrowDtype).astype(like.dtype)
