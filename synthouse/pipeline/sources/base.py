"""The contract of every kind of source.

All stages read Parquet. A source's job is to say which Parquet files hold its rows for one run, and to tell whether
those rows have changed since an earlier run.
"""

import datetime
from abc import ABC, abstractmethod
from typing import ClassVar

from synthouse.pipeline.config.table import TableConfig, WindowConfig
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.sources.window import Window
from synthouse.synth.errors import InputError


class Source(ABC):
    needs_extract: ClassVar[bool] = False  # whether the extract stage must copy the rows before a run can begin

    def __init__(self, table: TableConfig) -> None:
        self.table = table

    @abstractmethod
    def list_rows(self, date: datetime.date) -> Dataset:
        """List all files of the table, for the run of this date."""

    @abstractmethod
    def pin_window(self, window: WindowConfig, date: datetime.date) -> Window:
        """List the row groups of one date and its look-back."""

    @abstractmethod
    def fingerprint(self, dataset: Dataset, date: datetime.date) -> str:
        """Return text that changes whenever the pinned rows do. It becomes part of the run's id."""

    def pin(self, date: datetime.date, may_be_empty: bool = False) -> Dataset:
        """List all files of the table. Raises `InputError` if it has no rows, unless it `may_be_empty`."""
        dataset = self.list_rows(date)
        if not (dataset.rows or may_be_empty):
            raise InputError(f"The source {self.table.origin} has no rows.")
        return dataset

    def release(self, date: datetime.date) -> None:  # noqa: B027 (optional)
        """Delete any copy of the real rows that was made for this date, once its run has published."""

    def release_older(self, moment: datetime.datetime) -> None:  # noqa: B027 (optional)
        """Delete any copies of the real rows that were made before this moment, for runs that never published."""
