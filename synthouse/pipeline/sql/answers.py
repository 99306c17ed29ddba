"""Compares the twin's answer to a query with the source's, and keeps only what may be shown of the difference."""

import datetime
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.pipeline.sql.outputs import Outputs
from synthouse.pipeline.sql.results import Cell, QueryResult
from synthouse.synth.arrays import Flags, Floats
from synthouse.synth.privacy.policy import Policy

MAX_GROUPS = 10_000  # a longer answer stays in Spark, and only its rows are counted
MAX_SHOWN_ROWS = 50
MAX_SHOWN_CHARACTERS = 80
ROUNDING = 1e-9  # sums of the same numbers in another order differ by less than this share


@dataclass(frozen=True)
class Disclosure:
    """The rule for which of the source's answers an error may be shown for."""

    policy: Policy
    is_public: bool  # the query reads only copied tables

    def allows(self, masks: list[pa.ChunkedArray], rows: int) -> Flags:
        """Return which rows rest on enough subjects of each kind that they rest on at all (see `subject_masks`)."""
        if self.is_public or not masks:
            return np.full(rows, self.is_public)
        subjects = np.bitwise_count(np.stack([each.fill_null(0).to_numpy() for each in masks]).view(np.uint64))
        return subjects.any(0) & ((subjects == 0) | self.policy.allows(subjects, None)).all(0)


def compare_groups(
    result: QueryResult, outputs: Outputs, twin: pa.Table, source: pa.Table, disclosure: Disclosure
) -> QueryResult | None:
    """Match the rows of both answers by their keys. Return None if the keys do not tell the rows apart.

    `source` has its masks after the columns that `twin` has.
    """
    own, theirs = (_keys(side, outputs.keys) for side in (twin, source))
    if not (own.is_unique and theirs.is_unique):
        return None
    is_allowed = disclosure.allows(source.columns[twin.num_columns :], len(source))
    matches = theirs.get_indexer(own)
    compared = np.flatnonzero(np.append(is_allowed, False)[matches])
    errors = np.full((len(twin), twin.num_columns), np.nan)
    measures = [at for at in outputs.measures if _is_number(twin.field(at).type)]
    for at in measures:
        errors[compared, at] = _relative(_numbers(twin[at])[compared], _numbers(source[at])[matches[compared]])
    is_lacking = ~theirs.isin(own)
    missing = int(np.count_nonzero(is_lacking & is_allowed))
    keys = ", ".join(result.headings[at] for at in outputs.keys)
    return _with_errors(result, np.r_[errors[~np.isnan(errors)], np.ones(missing * len(measures))]).replace(
        method=f"Its rows are matched by {keys}." if keys else "Its one row is compared.",
        cells=[
            [Cell(answer=_as_text(value), error=_percent(error)) for value, error in zip(row, own_errors, strict=True)]
            for row, own_errors in zip(_rows(twin[:MAX_SHOWN_ROWS]), errors, strict=False)
        ],
        rows=len(twin),
        compared=len(compared) if measures else 0,
        only_in_source=int(is_lacking.sum()),
        missing=missing if measures else 0,
    )


def compare_sizes(result: QueryResult, why: str, rows: int, source: pa.Table, disclosure: Disclosure) -> QueryResult:
    """Compare the numbers of rows. `source` has one row: the number of the source's, and then all their masks."""
    errors = _relative(np.array([rows], float), _numbers(source[0]))[disclosure.allows(source.columns[1:], 1)]
    method = f"Only the number of its rows is compared, because {why}."
    return _with_errors(result, errors).replace(method=method, rows=rows, by_rows=True)


def _with_errors(result: QueryResult, errors: Floats) -> QueryResult:
    if not len(errors):
        return result
    return result.replace(
        median_error=_percent(float(np.median(errors))),
        worst_error=_percent(errors.max()),
        is_beyond=bool(errors.max() > result.tolerance + ROUNDING),
    )


def _keys(answer: pa.Table, positions: list[int]) -> pd.Index:
    """Return each row's keys as one text, in which null equals null and NaN equals NaN."""
    return pd.Index(map(repr, _rows(answer.select(positions))) if positions else [""] * len(answer), dtype=object)


def _rows(answer: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in answer.columns), strict=True))


def _is_number(type: pa.DataType) -> bool:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration
    return any(is_kind(type) for is_kind in kinds)


def _numbers(column: pa.ChunkedArray) -> Floats:
    column = column.cast(pa.int64()) if pa.types.is_duration(column.type) else column
    return column.cast(pa.float64(), safe=False).to_numpy()


def _relative(twin: Floats, source: Floats) -> Floats:
    """Return the errors as shares of the source's answers. They are infinite if only one side is null or zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.nan_to_num(np.abs(twin - source) / np.abs(source), nan=np.inf, posinf=np.inf)
    return np.where((twin == source) | (np.isnan(twin) & np.isnan(source)), 0, errors)


def _percent(error: float) -> int | None:
    """Round up to a whole percent, and to at least 1, so that no error says that the source's answer is the twin's."""
    return None if np.isnan(error) else int(np.clip(np.ceil(100 * (error - ROUNDING)), 1, 100))


def _as_text(value: Any) -> str:
    if isinstance(value, float | Decimal):
        return f"{value:,.2f}" if abs(float(value)) >= 100 else f"{float(value):.4g}"
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")
    return "null" if value is None else str(value)[:MAX_SHOWN_CHARACTERS]
