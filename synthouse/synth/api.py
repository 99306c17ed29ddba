"""The Python API: the pipeline's stages for a table that fits in memory, without Spark."""

import datetime
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import pyarrow as pa

from synthouse.synth.arrow.nesting import flatten
from synthouse.synth.arrow.scan import RowBatch, scan_in_memory
from synthouse.synth.columns import Categorical, MadeUp
from synthouse.synth.conversion.frames import Frame, to_series, to_table, to_value
from synthouse.synth.errors import InputError
from synthouse.synth.model.training_sample import AnySample, sample_of
from synthouse.synth.privacy.capping import RowCaps
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.profiler import Profiler
from synthouse.synth.profiling.selection import ColumnSelection
from synthouse.synth.profiling.survey import Survey
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.seeds import derive
from synthouse.synth.settings import RebalanceSettings, TableSettings
from synthouse.synth.storage.paths import parse_path

if TYPE_CHECKING:
    from synthouse.synth.model.model import Model

Keys = dict[Any, Any]


class Synthesizer:
    """A model of one table, which generates synthetic rows with the same columns and types.

    Get one from `fit` or `load`, and not from the constructor. It needs neither Spark nor Airflow. Unlike the rows of a
    pipeline run, its rows are not audited. See docs/reference/python.md.

    Examples
    --------
    >>> import pandas as pd
    >>> from synthouse import Synthesizer
    >>> real = pd.read_parquet("orders.parquet")
    >>> model = Synthesizer.fit(real, label="is_fraud")
    >>> synthetic = model.sample(100_000)
    >>> model.save("orders-model")
    """

    def __init__(self, model: "Model") -> None:
        self._model = model

    @classmethod
    def fit(cls, data: pd.DataFrame | pa.Table, *, seed: int = 0, **settings: Any) -> Self:
        """Profile a table, and train a model on a sample of its rows.

        Parameters
        ----------
        data : pandas.DataFrame or pyarrow.Table
            The real rows. A DataFrame's index is ignored.
        seed : int, default 0
            Seeds the sampling and the training.
        **settings
            A table's keys in the config (see docs/reference/config.md): `label`, `partition_by`, `order_by`,
            `encoding`, `privacy`, `sample`, `model`, `columns`, `constraints`, `combinations`, `rules`, `rebalance`
            and `locale`.

        Returns
        -------
        Synthesizer
            The trained model.

        Raises
        ------
        InputError
            If a setting is invalid, the data is unusable, or a column has `references` to another table.

        Examples
        --------
        >>> model = Synthesizer.fit(real, label="is_fraud", model={"max_minutes": 5}, columns={"id": {"kind": "key"}})
        """
        from synthouse.synth.model.model import Model  # importing the package must not import torch

        parsed = TableSettings.parse(settings, "")
        if any(column.references for column in parsed.columns.values()):
            raise InputError("references: related tables are made by `synthouse run`, from a config.")
        profile, sample = prepare(data if isinstance(data, pa.Table) else to_table(data), parsed, seed)
        for warning in profile.conversions.warnings():
            warnings.warn(warning, stacklevel=2)
        model = Model.train(profile, sample, parsed, seed, on_progress=lambda *_: None)
        frame = None if isinstance(data, pa.Table) else Frame.of(data, _released_categories(profile))
        return cls(replace(model, card=model.card.replace(frame=frame)))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Open a model that `save` or a pipeline run wrote.

        Parameters
        ----------
        folder : str or pathlib.Path
            The folder that holds `model.json` and `weights.safetensors`.

        Returns
        -------
        Synthesizer
            The stored model.

        Raises
        ------
        InputError
            If the model is missing, is damaged or comes from a later release.

        Examples
        --------
        >>> model = Synthesizer.load("orders-model")
        """
        from synthouse.synth.model.model import Model

        return cls(Model.load(parse_path(str(folder))))

    def save(self, folder: str | Path) -> None:
        """Write the model as `model.json` and `weights.safetensors`, for `load` to open.

        Parameters
        ----------
        folder : str or pathlib.Path
            The folder to write to. It is created if need be, and a model that is already there is replaced.

        Examples
        --------
        >>> model.save("orders-model")
        """
        self._model.save(parse_path(str(folder)))

    def sample_arrow(
        self, rows: int, *, seed: int = 0, conditions: Keys | None = None, rebalance: Keys | None = None
    ) -> pa.Table:
        """Generate rows as an Arrow table.

        Parameters
        ----------
        rows, seed, conditions, rebalance
            As for `sample`.

        Returns
        -------
        pyarrow.Table
            The synthetic rows, with the source's schema.

        Examples
        --------
        >>> model.sample_arrow(1000, seed=1).num_rows
        1000
        """
        from synthouse.synth.model.conditions import Conditions

        if rows < 0:
            raise InputError("rows cannot be negative.")
        self._model.card.check_has_no_parents()
        asked = self._model.card.rebalance if rebalance is None else RebalanceSettings.parse(rebalance, "rebalance")
        day = datetime.datetime.now(datetime.UTC).toordinal() if self._model.card.profile.timeline else seed
        wanted = {str(name): to_value(value) for name, value in (conditions or {}).items()}
        return Conditions.of(self._model, wanted).generate(self._model, rows, asked, derive(seed), day)

    def sample(
        self, rows: int, *, seed: int = 0, conditions: Keys | None = None, rebalance: Keys | None = None
    ) -> pd.DataFrame:
        """Generate rows as a DataFrame.

        `conditions` works on any column that is modelled. `rebalance` works on the categorical columns that the model
        is conditioned on: the label, and the columns that `partition_by`, `sample.stratify_by` and `rebalance` named in
        `fit`.

        Parameters
        ----------
        rows : int
            How many rows to generate.
        seed : int, default 0
            The same seed gives the same rows. The model of a windowed table gives rows for today's date in UTC.
        conditions : dict, optional
            Maps columns to the one value that each has in every row.
        rebalance : dict, optional
            Gives the classes of one column other shares than the source's, with the config's keys (see
            docs/reference/rebalancing.md). It replaces the `rebalance` that was passed to `fit`.

        Returns
        -------
        pandas.DataFrame
            The synthetic rows, with the labels and dtypes of the DataFrame that the model was fitted to. Otherwise an
            integer or boolean column with nulls has one of pandas' nullable types.

        Raises
        ------
        InputError
            If a column or a value cannot be asked for, a key's type is too narrow for so many rows, or the model is
            that of a child table, which needs its parents' rows.

        Examples
        --------
        >>> frauds = model.sample(1000, conditions={"is_fraud": True})
        >>> even = model.sample(1000, rebalance={"column": "is_fraud", "shares": "balanced"})
        """
        table = self.sample_arrow(rows, seed=seed, conditions=conditions, rebalance=rebalance)
        if frame := self._model.card.frame:
            return frame.restore(table)
        return pd.DataFrame({name: to_series(table[name]) for name in table.column_names})


def _released_categories(profile: Profile) -> dict[str, pa.Array | None]:
    """Return the categories that the model stores of each written column, or None if its values are not learned."""
    found: dict[str, pa.Array | None] = dict.fromkeys(profile.arrow_schema.names)
    for name in found.keys() & profile.encoders.keys():
        if not isinstance(encoder := profile.encoders[name], MadeUp):
            found[name] = encoder.typed if isinstance(encoder, Categorical) else pa.nulls(0)
    return found


def prepare(table: pa.Table, settings: TableSettings, seed: int) -> tuple[Profile, AnySample]:
    """Run the profile and sample stages in this process, and return what `Model.train` needs."""
    profile, strata, sample, _ = profile_and_sample(table, settings, seed)
    return profile, sample_of(sample, profile, strata, seed)


def profile_and_sample(
    table: pa.Table, settings: TableSettings, seed: int
) -> tuple[Profile, Strata, pa.Table, pa.Table]:
    """Profile a table and draw its sample. Return the profile, the strata, the sample's rows and the holdout's."""
    selection = ColumnSelection.of(table.schema, settings)
    if not len(table):
        raise InputError("The table has no rows.")
    kept = table.select(selection.source_fields(list(selection.top_level_names)).names)
    stored = pa.concat_batches(kept.unify_dictionaries().to_batches())
    conversions, policy = Survey(selection, len(table), settings).run(scan_in_memory(RowBatch(stored)))
    selection = ColumnSelection.of(table.schema, settings, conversions)
    flat = RowBatch(conversions.read(stored, selection.flat))
    scan, profiler = scan_in_memory(flat), Profiler.of(selection, len(table), settings, policy)
    caps = RowCaps.find(scan, selection.flat, len(table), policy)
    profile = profiler.profile(caps.over(scan))
    strata = profiler.strata(caps.over(scan), profile)
    rows = caps.apply(RowBatch(flatten(flat.batch, profile.flat_schema)))
    sampler = profiler.sampler(profile, strata, seed)
    candidates, priorities, holdout = sampler.candidates(rows)
    return profile, strata, sampler.select(pa.table(candidates), priorities), pa.table(holdout)
