"""Converts a DataFrame to an Arrow table, and generated rows to a DataFrame with the same labels and dtypes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import pandas_dtype

from synthouse.synth.arrow.nesting import is_collection
from synthouse.synth.errors import InputError
from synthouse.synth.storage.documents import Record

MAX_SCALE = 32  # an ordered categorical with up to this many categories is a scale, whose steps describe nobody


class Categories(Record):
    """What may be stored of a categorical dtype. Other categories are those that the generated rows have."""

    dtype: str  # of the categories
    ordered: bool
    scale: list[Any] = []  # the stored categories in their order; an interval is [left, right]  # noqa: RUF012

    @staticmethod
    def of(dtype: pd.CategoricalDtype, released: pa.Array | None) -> "Categories":
        """`released` are the values that the model may store, or None if the column's values are made up."""
        categories = dtype.categories
        if isinstance(categories, pd.IntervalIndex):
            scale = [list(each) for each in zip(_to_json(categories.left), _to_json(categories.right), strict=True)]
        elif released is None:
            scale = []
        else:
            is_scale = dtype.ordered and len(categories) <= MAX_SCALE
            known = released.to_pylist()  # a category of text may be modelled as the number that it spells
            is_released = categories.isin(known) | categories.astype(str).isin(list(map(str, known)))
            scale = _to_json(categories if is_scale else categories[is_released])
        return Categories(dtype=_name_of(categories.dtype), ordered=dtype.ordered, scale=scale)

    def restore(self, series: pd.Series) -> pd.Series:
        dtype, series = pandas_dtype(self.dtype), series.astype(object)
        if isinstance(dtype, pd.IntervalDtype):
            edges = (pd.Index([each[side] for each in self.scale]).astype(dtype.subtype) for side in (0, 1))
            intervals = pd.IntervalIndex.from_arrays(*edges, dtype.closed)
            return series.astype(pd.CategoricalDtype(intervals.astype(str), self.ordered)).cat.rename_categories(
                intervals
            )
        if isinstance(dtype, pd.PeriodDtype):
            series = series.astype(dtype)
        found = pd.Index(series.dropna().unique()).astype(dtype)
        known = pd.Index(self.scale).astype(dtype)
        categories = known.append(found.difference(known)) if self.scale else found.sort_values()
        return series.astype(pd.CategoricalDtype(categories, self.ordered))


class FrameColumn(Record):
    label: Any  # a list stands for the tuple of a MultiIndex
    dtype: str
    is_arrow: bool = False  # the dtype is an `ArrowDtype`, which has the column's own type
    categories: Categories | None = None

    def restore(self, column: pa.ChunkedArray) -> pd.Series:
        if self.is_arrow:
            return column.to_pandas(types_mapper=pd.ArrowDtype)
        if self.categories:
            return self.categories.restore(column.to_pandas(integer_object_nulls=True))
        dtype, series = pandas_dtype(self.dtype), to_series(column)
        if isinstance(dtype, pd.PeriodDtype):
            return series.dt.to_period(dtype.freq)
        if isinstance(dtype, pd.IntervalDtype):
            edges = column.flatten()  # they are drawn as two columns, which a rule need not have put in order
            left, right = (pick(*edges).to_pandas() for pick in (pc.min_element_wise, pc.max_element_wise))
            return pd.Series(pd.IntervalIndex.from_arrays(left, right, dtype.closed))
        # The config can give a column nulls that the source's dtype has no room for.
        has_no_room = column.null_count and isinstance(dtype, np.dtype) and dtype.kind in "biu"
        return series if has_no_room else series.astype(dtype)


class Frame(Record):
    """The labels and dtypes of a DataFrame, by the names that its columns have in Arrow."""

    columns: dict[str, FrameColumn]
    labels_dtype: str

    @staticmethod
    def of(frame: pd.DataFrame, released: Mapping[str, pa.Array | None]) -> "Frame":
        """Describe the columns that are generated. `released` has an entry for each (see `Categories.of`)."""
        columns = {
            str(label): FrameColumn(
                label=stored,
                dtype=_name_of(dtype),
                is_arrow=isinstance(dtype, pd.ArrowDtype),
                categories=Categories.of(dtype, released[str(label)])
                if isinstance(dtype, pd.CategoricalDtype)
                else None,
            )
            for label, stored, dtype in zip(frame.columns, _to_json(frame.columns), frame.dtypes, strict=True)
            if str(label) in released
        }
        return Frame(columns=columns, labels_dtype=_name_of(frame.columns.dtype))

    def restore(self, table: pa.Table) -> pd.DataFrame:
        frame = pd.DataFrame({name: self.columns[name].restore(table[name]) for name in table.column_names})
        labels = (self.columns[name].label for name in table.column_names)
        index = pd.Index([tuple(each) if isinstance(each, list) else each for each in labels])
        return frame.set_axis(index if self.labels_dtype == "object" else index.astype(self.labels_dtype), axis=1)


def to_table(frame: pd.DataFrame) -> pa.Table:
    """Convert a DataFrame without its index. Periods become their starts, and categories of intervals text."""
    try:
        plain = pd.concat([_plain(series) for _, series in frame.items()], axis=1) if len(frame.columns) else frame
        return pa.Table.from_pandas(plain.set_axis(list(map(str, frame.columns)), axis=1), preserve_index=False)
    except (pa.ArrowException, ValueError) as error:
        # pyarrow's first argument quotes a value; its last names the column.
        raise InputError(f"Arrow cannot hold this DataFrame. {error.args[-1]}") from None


def to_series(column: pa.ChunkedArray) -> pd.Series:
    """Convert a column to its usual dtype. Integers and booleans with nulls get a nullable one."""
    if is_collection(column.type):
        return pd.Series(column.to_pylist(), dtype=object)
    if column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
        return column.to_pandas(types_mapper=pd.ArrowDtype).convert_dtypes()
    return column.to_pandas()


def to_value(value: Any) -> Any:
    """Convert one value of a DataFrame as `to_table` does."""
    if isinstance(value, pd.Period):
        return value.start_time
    return None if value is pd.NA or value is pd.NaT or (isinstance(value, float) and np.isnan(value)) else value


def _plain(series: pd.Series) -> pd.Series:
    """Replace the dtypes that Arrow could only hold as extension types."""
    series, dtype = series.reset_index(drop=True), series.dtype
    if isinstance(dtype, pd.SparseDtype):
        return series.sparse.to_dense()
    if isinstance(dtype, pd.PeriodDtype):
        return series.dt.start_time
    if isinstance(dtype, pd.IntervalDtype):
        return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(series).storage))
    if isinstance(dtype, pd.CategoricalDtype) and isinstance(dtype.categories, pd.IntervalIndex | pd.PeriodIndex):
        return series.cat.rename_categories(dtype.categories.astype(str))
    return series


def _name_of(dtype: Any) -> str:
    return f"string[{dtype.storage}]" if isinstance(dtype, pd.StringDtype) else str(dtype)


def _to_json(index: pd.Index) -> list[Any]:
    def convert(value: Any) -> Any:
        if isinstance(value, tuple):
            return list(map(convert, value))
        return value if isinstance(value, str | int | float | None) else str(value)

    return list(map(convert, index.tolist()))
