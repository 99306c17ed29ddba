"""The pipeline's stages for a table that fits in memory, without Spark."""

import datetime
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import pyarrow as pa

from synthouse.synth.arrow.nesting import flatten
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.errors import InputError
from synthouse.synth.model.training_sample import TrainingSample
from synthouse.synth.privacy.capping import RowCaps
from synthouse.synth.privacy.discovery import find_policy
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.profiler import Profiler
from synthouse.synth.profiling.selection import ColumnSelection
from synthouse.synth.sampling.sampler import StratifiedSampler
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.seeds import derive
from synthouse.synth.settings import RebalanceSettings, TableSettings, class_text
from synthouse.synth.storage.paths import parse_path

if TYPE_CHECKING:
    from synthouse.synth.model.model import Model

Keys = dict[str, Any]


class Synthesizer:
    """A trained model, for notebooks. Get one from `fit` or `load`."""

    def __init__(self, model: "Model") -> None:
        self._model = model

    @classmethod
    def fit(cls, data: pd.DataFrame | pa.Table, *, seed: int = 0, **settings: Any) -> Self:
        """Learn from `data`. The settings are a table's keys in the config: `label`, `model`, `columns` and so on."""
        from synthouse.synth.model.model import Model  # importing the package must not import torch

        parsed = TableSettings.parse(settings, "")
        if any(column.references for column in parsed.columns.values()):
            raise InputError("references: related tables are made by `synthouse run`, from a config.")
        profile, sample = prepare(_as_arrow(data), parsed, seed)
        return cls(Model.train(profile, sample, parsed, seed, on_progress=lambda *_: None))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Open a model that `save` or a pipeline run wrote."""
        from synthouse.synth.model.model import Model

        return cls(Model.load(parse_path(str(folder))))

    def save(self, folder: str | Path) -> None:
        self._model.save(parse_path(str(folder)))

    def sample_arrow(
        self, rows: int, *, seed: int = 0, conditions: Keys | None = None, rebalance: Keys | None = None
    ) -> pa.Table:
        """`conditions` give columns one value in every row. `rebalance` replaces that of `fit`."""
        if rows < 0:
            raise InputError("rows cannot be negative.")
        self._model.card.check_has_no_parents()
        asked = self._model.card.rebalance if rebalance is None else RebalanceSettings.parse(rebalance, "rebalance")
        model = self._model.mixed(rows, asked, {name: class_text(value) for name, value in (conditions or {}).items()})
        day = datetime.datetime.now(datetime.UTC).toordinal() if model.card.profile.timeline else seed
        plan = model.plan(rows, max(rows, 1), derive(seed), day)
        batches = [batch for chunk in plan.chunks for batch in model.generate(plan, chunk)]
        return pa.Table.from_batches(batches, model.card.profile.arrow_schema)

    def sample(
        self, rows: int, *, seed: int = 0, conditions: Keys | None = None, rebalance: Keys | None = None
    ) -> pd.DataFrame:
        table = self.sample_arrow(rows, seed=seed, conditions=conditions, rebalance=rebalance)
        frame = table.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True):
            # NumPy's integers and booleans have no null, and would turn into floats and objects.
            if column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
                frame[name] = column.to_pandas(types_mapper=pd.ArrowDtype).convert_dtypes()
        return frame


def _as_arrow(data: pd.DataFrame | pa.Table) -> pa.Table:
    try:
        return data if isinstance(data, pa.Table) else pa.Table.from_pandas(data, preserve_index=False)
    except (pa.ArrowException, ValueError) as error:
        # pyarrow's first argument quotes a value; its last names the column.
        raise InputError(f"Arrow cannot hold this DataFrame. {error.args[-1]}") from None


def prepare(table: pa.Table, settings: TableSettings, seed: int) -> tuple[Profile, TrainingSample]:
    """The profile and sample stages, in one process."""
    profile, strata, sample, _ = draw(table, settings, seed)
    return profile, TrainingSample.of(sample, profile, strata, seed)


def draw(table: pa.Table, settings: TableSettings, seed: int) -> tuple[Profile, Strata, pa.Table, pa.Table]:
    """With the sample's rows and the holdout's."""
    selection = ColumnSelection.of(table.schema, settings)
    if not len(table):
        raise InputError("The table has no rows.")
    kept = table.select(selection.stored(selection.flat.names).names)
    stored = pa.concat_batches(kept.unify_dictionaries().to_batches())

    def scan(schema: pa.Schema, tally: Callable[[RowBatch], list[Any]], settle: Callable[[int, Any], Any]) -> list[Any]:
        return [settle(*part) for part in enumerate(tally(RowBatch(flatten(stored, schema))))]

    policy = find_policy(scan, selection.flat, len(table), settings)
    profiler, caps = (
        Profiler(selection, len(table), settings, policy),
        RowCaps.find(scan, selection.flat, len(table), policy),
    )
    profile = profiler.profile(caps.over(scan))
    strata, rows = profiler.strata(caps.over(scan), profile), caps.apply(RowBatch(flatten(stored, profile.flat_schema)))
    lottery = StratifiedSampler(
        profile.select(settings.strata_columns), strata, profiler.holdout, settings.sample, seed
    )
    listed, tickets, held = lottery.candidates(rows)
    return profile, strata, lottery.select(pa.table(listed), tickets), pa.table(held)
