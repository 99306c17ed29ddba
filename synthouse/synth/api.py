"""The pipeline's stages for a table that fits in memory, without Spark."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import pyarrow as pa

from synthouse.synth.errors import InputError
from synthouse.synth.holdout import Holdout, Rows
from synthouse.synth.profile import ColumnProfile, Profile, summarise
from synthouse.synth.sampling import EncodedSample, Lottery
from synthouse.synth.seeds import derive
from synthouse.synth.settings import TableSettings
from synthouse.synth.strata import Census, Strata

if TYPE_CHECKING:
    from synthouse.synth.model import Model


class Synthesizer:
    """A trained model, for notebooks. Get one from `fit` or `load`."""

    def __init__(self, model: "Model") -> None:
        self._model = model

    @classmethod
    def fit(cls, data: pd.DataFrame | pa.Table, *, seed: int = 0, **settings: Any) -> Self:
        """Learn from `data`. The settings are a table's keys in the config: `label`, `model`, `columns` and so on."""
        from synthouse.synth.model import Model  # importing the package must not import torch

        parsed = TableSettings.parse(settings, "")
        profile, sample = prepare(_as_arrow(data), parsed, seed)
        return cls(Model.train(profile, sample, parsed, seed, on_progress=lambda *_: None))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Open a model that `save` or a pipeline run wrote."""
        from synthouse.synth.model import Model

        return cls(Model.load(Path(folder)))

    def save(self, folder: str | Path) -> None:
        self._model.save(Path(folder))

    def sample_arrow(self, rows: int, *, seed: int = 0) -> pa.Table:
        if rows < 0:
            raise InputError("rows cannot be negative.")
        plan = self._model.plan(rows, max(rows, 1), derive(seed))
        batches = [batch for chunk in plan.chunks for batch in self._model.generate(plan, chunk)]
        return pa.Table.from_batches(batches, self._model.card.profile.arrow_schema)

    def sample(self, rows: int, *, seed: int = 0) -> pd.DataFrame:
        table = self.sample_arrow(rows, seed=seed)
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


def prepare(table: pa.Table, settings: TableSettings, seed: int) -> tuple[Profile, EncodedSample]:
    """The profile and sample stages, in one process."""
    schema = settings.select(table.schema)
    if not len(table):
        raise InputError("The table has no rows.")
    rows = Rows(pa.concat_batches(table.select(schema.names).cast(schema).unify_dictionaries().to_batches()))
    holdout = Holdout.of(len(table), settings)
    summaries = zip(schema, summarise(holdout.rest(rows), settings), strict=True)
    profile = Profile(rows=len(table), columns=[ColumnProfile.of(*each, settings) for each in summaries])

    given = profile.select(settings.given)
    strata = Strata.of(Census.of(rows.batch, given), given, settings)
    lottery = Lottery(given, strata, holdout, settings.sample, seed)
    listed, tickets, _ = lottery.shortlist(rows)
    sample = lottery.winners(pa.table(listed), tickets)
    return profile, EncodedSample.of(sample, profile, strata, seed)
