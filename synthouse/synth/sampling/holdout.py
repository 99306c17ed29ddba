"""The real rows that nothing is fitted on. Every stage tells them apart by the same hash."""

from dataclasses import dataclass

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_values
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.subjects import Subject
from synthouse.synth.seeds import derive, uniform
from synthouse.synth.settings import TableSettings

MAX_SHARE = 0.1


@dataclass(frozen=True)
class Holdout:
    limit: int
    share: float  # of the source that is set aside
    key: str | None = None
    subject: Subject | None = None
    drawn: float = 1  # the share of those rows that the audit gets

    @staticmethod
    def of(rows: int, settings: TableSettings, policy: Policy) -> "Holdout":
        """Subjects are held out whole, and their rows are then drawn at the sample's rate, so that both are alike."""
        drawn = min(1.0, settings.sample.rows / (rows * (1 - MAX_SHARE))) if policy.subjects else 1.0
        limit = min(int(rows * drawn * MAX_SHARE), settings.sample.holdout_rows)
        # A hash picks a random number of rows, so aim four standard deviations below the limit.
        expected = ((limit + 4) ** 0.5 - 2) ** 2
        return Holdout(limit, expected / (rows * drawn), settings.key, policy.main_subject, drawn)

    def holds(self, rows: RowBatch) -> Flags:
        """Neither seed nor date enters, so a row that is held out today is not trained on tomorrow."""
        return uniform(self.units(rows), derive("holdout")) < self.share

    def units(self, rows: RowBatch) -> Ints:
        """What each row is held out with: its subject, or else its key, or else itself.

        A child has the hash of its topmost parent's unit, so both are held out together.
        """
        units = rows.identities
        if self.key is not None:
            keys = values.to_plain(rows.batch[self.key])
            units[~values.nulls(keys)] = hash_values(keys.drop_null())
        return self.subject.hashes(rows.batch, units) if self.subject else units
