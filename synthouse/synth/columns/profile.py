"""The part of a table's profile that describes one column."""

import pyarrow as pa

from synthouse.synth.arrow import values
from synthouse.synth.columns import AnyColumn, Numeric
from synthouse.synth.columns.decide import decide
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.settings import TableSettings
from synthouse.synth.storage.documents import Record
from synthouse.synth.summaries.column_summary import ColumnSummary


class ColumnProfile(Record):
    """One column's counts, which leave out the holdout, and its fitted encoder."""

    rows: int
    nulls: int
    distinct: int
    cover: float = 1  # the share of non-null rows whose value may be stored
    replaced: int  # the number of rows whose category is too rare to be stored
    # The column looks like identifiers or personal data, but keeps its values as a label, partition or stratum.
    exposed: bool = False
    encoder: AnyColumn

    @staticmethod
    def of(field: pa.Field, summary: ColumnSummary, settings: TableSettings, policy: Policy) -> "ColumnProfile":
        """Profile a column from its summary. The type of a dictionary column gets a wider index if it needs one."""
        policy.check_rows(summary.rows)
        config = settings.column(field.name)
        widened = values.with_index_for(2**31 - 1 if config.derive else summary.distinct, field.type)
        column = ColumnRelease.of(field.with_type(widened), summary, policy)
        encoder = decide(column, settings)
        is_kept_for_its_role = not config.public and field.name in settings.keeps_real_values
        return ColumnProfile(
            rows=column.rows,
            nulls=column.nulls,
            distinct=column.distinct,
            cover=column.cover,
            replaced=0 if isinstance(encoder, Numeric) else round((1 - column.cover) * column.present),
            exposed=is_kept_for_its_role and column.detect_kind(config) is not None,
            encoder=encoder,
        )
