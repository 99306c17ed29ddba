"""The rule that every stored value obeys: at least `min_count` different subjects must have it."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.errors import TooSmall
from synthouse.synth.privacy.subjects import SUBJECT, Subject, row_numbers
from synthouse.synth.seeds import derive, mix
from synthouse.synth.settings import TableSettings
from synthouse.synth.storage.documents import Record
from synthouse.synth.summaries.subject_counts import RowSubjects, SubjectCounter, counted_share

DEFAULT_MIN_COUNT = 5
SMALL_TABLE_GROUPS = 20


class Policy(Record):
    """How one table is protected. In a table without subjects, every row counts as a subject of its own."""

    min_count: int = DEFAULT_MIN_COUNT
    public: list[str] = []  # the columns whose values are all kept  # noqa: RUF012
    subjects: list[Subject] = []  # one for each kind, with the main subject first  # noqa: RUF012

    @staticmethod
    def of(settings: TableSettings) -> "Policy":
        """Return the policy that the config alone defines. `discovery.find_policy` adds the subjects in the rows."""
        declared = settings.privacy.subject
        return Policy(
            min_count=settings.privacy.min_count or (1 if settings.model.paper else DEFAULT_MIN_COUNT),
            public=[name for name, column in settings.columns.items() if column.public],
            subjects=[Subject(columns=[declared], is_declared=declared != SUBJECT)] if declared else [],
        )

    @staticmethod
    def strictest(policies: Iterable["Policy"]) -> "Policy":
        """Return the policy for an answer that is computed from the tables of all of these."""
        return Policy(min_count=max((each.min_count for each in policies), default=1))

    @property
    def is_off(self) -> bool:
        """Whether every value may be stored, however rare it is."""
        return self.min_count == 1

    @property
    def main_subject(self) -> Subject | None:
        """The kind of subject by which the holdout and the training sample are chosen, if the table has subjects."""
        return next(iter(self.subjects), None)

    @property
    def subject_columns(self) -> list[str]:
        """The columns that identify the subjects, of all kinds."""
        return [name for subject in self.subjects for name in subject.columns]

    def for_columns(self, *names: str) -> "Policy":
        """Return the policy for one column's values, or for combinations of several. It is off if all are public."""
        return self.replace(min_count=1) if names and set(names) <= set(self.public) else self

    def for_audit(self) -> "Policy":
        """Return the policy by which the audit decides which real rows are rare enough to single somebody out.

        That should not depend on how much the config protects, so `min_count` is kept between 2 and its default.
        """
        return self.replace(min_count=min(max(self.min_count, 2), DEFAULT_MIN_COUNT))

    def main_subject_hashes(self, rows: pa.Table | pa.RecordBatch, side: str = "") -> Ints:
        """Return the hash of each row's main subject.

        A row without a subject gets a hash of its own. `side` names the set of rows, such as "real" or "holdout", so
        that such rows of different sets get different hashes.
        """
        own, subject = mix(np.arange(len(rows)), derive(side)), self.main_subject
        return subject.hashes(rows, own) if subject and set(subject.columns) <= set(rows.schema.names) else own

    def row_subjects(self, rows: RowBatch, table_rows: int = 1) -> RowSubjects | None:
        """Return the subjects of each row, or None if counting rows gives the same answers as counting subjects.

        If `table_rows` gives the size of a large table, its subjects are counted faster and a little too low (see
        `counted_share`).
        """
        if self.is_off or not self.subjects:
            return None
        identities = mix(rows.identities, 0)
        hashes = np.stack([each.hashes(rows.batch, identities) for each in self.subjects])
        return RowSubjects(hashes, self.min_count, counted_share(table_rows))

    def with_owners(self, subjects: RowSubjects | None, owners: Ints) -> RowSubjects | None:
        """Add a kind of subject, for a column that shows a parent's value. `owners` are the hashes of those parents."""
        if self.is_off:
            return None
        if subjects is None:
            return self.row_subjects_from_hashes(owners)
        return replace(subjects, hashes=np.vstack([subjects.hashes.view(np.uint64), owners]))

    def subject_numbers(self, rows: pa.Table) -> Ints | None:
        """Return a code from 0 up for each row's main subject, or None if the table has no subjects."""
        if self.main_subject is None:
            return None
        return np.unique(self.main_subject.hashes(rows, row_numbers(len(rows))), return_inverse=True)[1]

    def row_subjects_from_hashes(self, hashes: Ints) -> RowSubjects:
        """Return the `RowSubjects` of rows that have one kind of subject, given each row's subject hash."""
        return RowSubjects(hashes[None], self.min_count)

    def allows(self, rows: Ints, counter: SubjectCounter | None) -> Flags:
        """Return which values may be stored, given their row counts and, if there are subjects, their counter."""
        has_rows = rows >= self.min_count
        return has_rows if counter is None or self.is_off else has_rows & counter.has_enough

    def likely_allows(self, codes: Ints, row_subjects: RowSubjects | None, share: float) -> Flags:
        """Return which values the whole table will probably allow, judged from a sample of `share` of its rows.

        `codes` numbers the value of each sampled row from 0 up, and `row_subjects` gives the subjects of those rows.
        The result has one entry for each code.
        """
        sample_min_count = min(self.min_count, max(2, math.ceil(self.min_count * share)))
        rows = np.bincount(codes)
        counter = (
            SubjectCounter.of(codes, len(rows), RowSubjects(row_subjects.hashes, sample_min_count))
            if row_subjects
            else None
        )
        return self.replace(min_count=sample_min_count).allows(rows, counter)

    def min_group_size(self, size: int) -> int:
        """Return the minimum size of a group that needs `size` members for reasons other than privacy."""
        return max(size, self.min_count)

    def min_rows_to_learn(self, rows: int, settings: TableSettings) -> float:
        """Return how many of a table's `rows` a value needs for an engine to learn from it.

        The training sample is expected to hold a rarer value fewer than `min_count` times.
        """
        return 0 if settings.model.paper else self.min_count * rows / settings.sample.rows

    @property
    def max_hidden_rows(self) -> float:
        """Roughly the most rows that a value can have while a profile still leaves it out as too rare."""
        return (self.min_count - 1) * max((subject.rows_per_subject for subject in self.subjects), default=1)

    def is_too_small(self, rows: int) -> bool:
        """Return whether a table of this many rows has no value that may be stored."""
        return rows < self.min_count

    def is_tiny(self, rows: int) -> bool:
        """Return whether this many rows cannot be split into two groups that may each be described."""
        return rows < 2 * self.min_count

    def is_small(self, rows: int) -> bool:
        """Return whether a table has so few rows that an ordinary category may have no value that can be stored."""
        return rows <= SMALL_TABLE_GROUPS * self.min_count

    def check_rows(self, rows: int) -> None:
        """Raise `TooSmall` if a source with this many rows is too small for any value to be stored."""
        if self.is_too_small(rows):
            raise TooSmall(
                f"The source has {rows} rows to learn from, fewer than privacy.min_count "
                f"({self.min_count}), so none of its values may be reproduced."
            )

    def check_subjects(self, distinct: dict[str, int]) -> None:
        """Raise `TooSmall` if a predefined subject has too few values. `distinct` counts each column's values."""
        for name in (subject.columns[0] for subject in self.subjects if subject.is_predefined):
            if distinct[name] < self.min_count:
                raise TooSmall(
                    f"privacy.subject: {name!r} has fewer subjects than privacy.min_count ({self.min_count})."
                )

    @property
    def threshold(self) -> str:
        """The threshold in words for a message, such as "privacy.min_count (5) rows"."""
        return f"privacy.min_count ({self.min_count}) {self._counted}"

    @property
    def enough_subjects(self) -> str:
        """The threshold in words for a reader who does not know the config."""
        return f"{self.min_count} or more subjects"

    def describe(self) -> str:
        """Describe the protection in one line, for summaries and reports."""
        if self.is_off:
            return "off"
        text = f"values held by fewer than {self.min_count} {self._counted} are left out"
        if not self.subjects:
            return f"{text}; each row counts as one person (privacy.subject)"
        if not all(subject.is_predefined for subject in self.subjects):
            text += "; the subjects were found in the data (privacy.subject overrides them)"
        capped = " and of ".join(subject.name for subject in self.subjects if subject.is_capped)
        if capped:
            text += f"; the largest subjects of {capped} count with only some of their rows"
        return text

    @property
    def _counted(self) -> str:
        """What the threshold counts, in words: "rows", or for example "subjects (identified by customer_id)"."""
        names = " or by ".join(each.name for each in self.subjects)
        return f"subjects (identified by {names})" if names else "rows"


NO_PROTECTION = Policy(min_count=1)  # for synthetic rows, and for results that are never stored
