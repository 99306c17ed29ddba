"""The holdout: real rows that nothing is fitted on, and with which the audit compares the synthetic rows."""

from dataclasses import dataclass

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_values
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.subjects import Subject
from synthouse.synth.seeds import derive, uniform
from synthouse.synth.settings import TableSettings

MAX_SHARE = 0.1  # of the source's rows


@dataclass(frozen=True)
class Holdout:
    """Decides by a hash which rows are held out, so every stage finds the same ones without a stored list."""

    limit: int  # the most held-out rows that the audit gets
    share: float  # the share of the source that is held out
    key: str | None = None  # the table's declared key column
    subject: Subject | None = None  # the table's main subject
    audited_share: float = 1  # the share of the held-out rows that the audit gets

    @staticmethod
    def of(rows: int, settings: TableSettings, policy: Policy) -> "Holdout":
        """Size the holdout for a table with this many rows.

        Subjects are held out whole. Their rows are then drawn at the training sample's rate, so that the holdout and
        the sample are alike.
        """
        audited_share = min(1.0, settings.sample.rows / (rows * (1 - MAX_SHARE))) if policy.subjects else 1.0
        limit = min(int(rows * audited_share * MAX_SHARE), settings.sample.holdout_rows)
        # A hash picks a random number of rows, so aim four standard deviations below the limit.
        expected = ((limit + 4) ** 0.5 - 2) ** 2
        return Holdout(
            limit, expected / (rows * audited_share), settings.key_column, policy.main_subject, audited_share
        )

    def contains(self, rows: RowBatch) -> Flags:
        """Return which rows are held out.

        The hash depends on neither seed nor date. So, at the same `share`, a row that is held out today is not trained
        on tomorrow.
        """
        return uniform(self.units(rows), derive("holdout")) < self.share

    def units(self, rows: RowBatch) -> Ints:
        """Return a number for what each row is held out with: its subject, or else its key, or else the row itself.

        A child row has the number of its topmost parent's unit, so the two are held out together.
        """
        units = rows.identities
        if self.key is not None:
            keys = values.to_plain(rows.batch[self.key])
            units[~values.nulls(keys)] = hash_values(keys.drop_null())
        return self.subject.hashes(rows.batch, units) if self.subject else units
