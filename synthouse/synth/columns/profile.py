"""What was counted in one column, and how it is modelled."""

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
    """The counts leave out the holdout."""

    rows: int
    nulls: int
    distinct: int
    cover: float = 1  # the share of non-null rows whose value may be stored
    replaced: int  # rows whose category is too rare to be stored
    exposed: bool = False  # it looks like identifiers or personal data, but its role keeps its values
    spelled_with: str | None = None  # if it is stored as text: what stands between a date and its time
    plan: AnyColumn

    @staticmethod
    def of(field: pa.Field, summary: ColumnSummary, settings: TableSettings, policy: Policy) -> "ColumnProfile":
        policy.check_rows(summary.rows)
        asked = settings.column(field.name)
        roomy = values.with_room_for(2**31 - 1 if asked.derive else summary.distinct, field.type)
        column = ColumnRelease.of(field.with_type(roomy), summary, policy)
        plan = decide(column, settings)
        return ColumnProfile(
            rows=column.rows,
            nulls=column.nulls,
            distinct=column.distinct,
            cover=column.cover,
            replaced=0 if isinstance(plan, Numeric) else round((1 - column.cover) * column.present),
            exposed=not asked.public
            and field.name in settings.keeps_real_values
            and column.detect_kind(asked) is not None,
            plan=plan,
        )
