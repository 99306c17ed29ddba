"""The HTTE oversampler, for imbalanced-learn's pipelines. It needs scikit-learn, and not imbalanced-learn itself."""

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

CONTINUOUS = "iufmM"  # the `dtype.kind` of integers, floats, durations and times


class HTTE(BaseEstimator):  # type: ignore[misc]
    """Oversample minority classes in the regions that hold no row of the majority class (Hu, Qiu and Guo, 2023).

    Each continuous column is cut into intervals of equal width. A row's *combination* is its intervals and its
    categories. New rows are drawn uniformly from the best-ranked combinations that hold rows of their class and none of
    the majority class. docs/reference/rebalancing.md describes the method.

    The original rows come back first and unchanged, and the added ones lie close to them: the result is not anonymous.

    Parameters
    ----------
    intervals : int, optional
        How many intervals each continuous column is cut into. By default it is chosen by cross-validation.
    split_num : int, optional
        A class's new rows are drawn from at most (majority rows - the class's rows) / split_num combinations, or from
        five if that is 1 or less. By default it is chosen by cross-validation.
    sampling_strategy : "auto", float or dict, default "auto"
        "auto" raises every class to the size of the majority class, and a float raises it to that share of the size.
        A dict maps classes to their final sizes.
    categorical_features : sequence of str or int, optional
        The names or positions of numeric columns to treat as categories. Columns that hold neither numbers nor times
        are always categories.
    random_state : int or numpy.random.RandomState, optional
        Seeds the search and the new rows, as in scikit-learn.

    Attributes
    ----------
    intervals_ : int
        The number of intervals that was used.
    split_num_ : int
        The `split_num` that was used.

    Examples
    --------
    >>> import numpy as np
    >>> from synthouse.htte import HTTE
    >>> y = np.repeat([0, 1], [90, 10])
    >>> X = np.random.default_rng(0).normal(3 * y[:, None], size=(100, 2))
    >>> X_resampled, y_resampled = HTTE(intervals=5, split_num=1, random_state=0).fit_resample(X, y)
    >>> np.bincount(y_resampled).tolist()
    [90, 90]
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
        """Set `intervals_` and `split_num_` as `fit_resample` does for the same arguments, and return the sampler."""
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return the rows and their classes, with new rows of the minority classes appended.

        Parameters
        ----------
        X : DataFrame or dense array of shape (rows, columns)
            The features. They may hold nulls and categories.
        y : Series, DataFrame with one column, or array of shape (rows,)
            Each row's class. There must be two classes or more, and no null.

        Returns
        -------
        X_resampled, y_resampled
            Each is a pandas object with the same types and a new index if its input was one, and otherwise an array.

        Raises
        ------
        InputError
            If a parameter or the data is invalid, or if every combination of a minority class holds a majority row.
        """
        for name, value in ("intervals", self.intervals), ("split_num", self.split_num):
            if value is not None and not (isinstance(value, Integral) and value >= 1):
                raise InputError(f"{name} must be a whole number from 1, or None to search for it.")
        frame, labels = _as_frame(X), _as_labels(y)
        if len(frame) != len(labels):
            raise InputError(f"X has {len(frame):,} rows and y has {len(labels):,}.")
        classes, names = pd.factorize(labels, sort=True)
        missing = self._missing(np.bincount(classes), names)
        continuous = self._continuous(frame)
        points = _as_points(frame, continuous)
        wanted = np.flatnonzero(missing)

        seed = check_random_state(self.random_state).randint(2**31)
        parameters = search(points, classes, wanted, self.intervals, self.split_num, seed)
        regions = Regions.of(points, classes, wanted, parameters, seed)
        rng = np.random.default_rng(seed)
        picked = regions.pick({each: missing[each] for each in wanted.tolist()}, rng)
        self.intervals_, self.split_num_ = parameters

        added = frame.iloc[picked].reset_index(drop=True)
        for index, numbers in zip(continuous, regions.draw_near(points[picked], rng).numbers, strict=True):
            added.isetitem(index, _typed(numbers, added.iloc[:, index]))
        rows = pd.concat([frame, added], ignore_index=True)
        origins = np.r_[np.arange(len(frame)), picked]  # for each row, the original row whose class it has
        return (
            rows if isinstance(X, pd.DataFrame) else rows.to_numpy(),
            y.iloc[origins].reset_index(drop=True)
            if isinstance(y, pd.Series | pd.DataFrame)
            else np.asarray(y)[origins],
        )

    def _missing(self, sizes: Ints, names: pd.Index) -> Ints:
        """Return how many rows to add to each class, given the classes' sizes and names."""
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
        """Return the positions of the continuous columns."""
        names, categorical = list(frame.columns), set()
        for feature in () if self.categorical_features is None else self.categorical_features:
            if isinstance(feature, Integral) and not isinstance(feature, bool) and 0 <= int(feature) < len(names):
                categorical.add(int(feature))
            elif isinstance(feature, str) and feature in names:
                categorical.add(names.index(feature))
            else:
                hint = suggest(str(feature), map(str, names))
                raise InputError(f"categorical_features: X has no column {feature!r}. {hint}")
        return [
            index for index, type in enumerate(frame.dtypes) if type.kind in CONTINUOUS and index not in categorical
        ]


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
    numbers = [values.to_numbers(values.to_plain(pa.array(columns[index]))) for index in continuous]
    categories = [pd.factorize(column)[0] + 1 for index, column in enumerate(columns) if index not in continuous]
    return Points(np.array(numbers).reshape(-1, len(frame)), np.array(categories, np.int64).reshape(-1, len(frame)))


def _typed(numbers: Floats, like: pd.Series) -> pd.Series:
    """Convert drawn numbers to the type of the column `like`."""
    type = pa.array(like).type
    plain = pa.array(numbers, from_pandas=True).cast(values.plain_type(type), safe=False)
    return values.from_plain(plain, type).to_pandas(types_mapper=pd.ArrowDtype).astype(like.dtype)
