"""The rule that every stored value obeys: enough different subjects must hold it."""

import math

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.subjects import SUBJECT, Subject, row_numbers
from synthouse.synth.seeds import derive, mix
from synthouse.synth.settings import TableSettings
from synthouse.synth.storage.documents import Record
from synthouse.synth.summaries.subject_counts import RowSubjects, SubjectCounter, counted_share

DEFAULT_MIN_COUNT = 5


class Policy(Record):
    """How one table is protected. Without subjects, every row counts as a subject of its own."""

    min_count: int = DEFAULT_MIN_COUNT
    public: list[str] = []  # the columns whose values are all kept  # noqa: RUF012
    subjects: list[Subject] = []  # the first chooses the holdout and the sample  # noqa: RUF012

    @staticmethod
    def of(settings: TableSettings) -> "Policy":
        """What the config alone says. `discovery.find_policy` adds what the rows show."""
        declared = settings.privacy.subject
        return Policy(
            min_count=settings.privacy.min_count or (1 if settings.model.paper else DEFAULT_MIN_COUNT),
            public=[name for name, column in settings.columns.items() if column.public],
            subjects=[Subject(columns=[declared], is_declared=declared != SUBJECT)] if declared else [],
        )

    @property
    def is_off(self) -> bool:
        return self.min_count == 1

    @property
    def main_subject(self) -> Subject | None:
        return next(iter(self.subjects), None)

    @property
    def subject_columns(self) -> list[str]:
        return [name for subject in self.subjects for name in subject.columns]

    def for_columns(self, *names: str) -> "Policy":
        """The policy for a value of one column, or for a combination of several."""
        return self.replace(min_count=1) if names and set(names) <= set(self.public) else self

    def for_audit(self) -> "Policy":
        """For telling which real rows are somebody's own. That does not depend on how much the config protects."""
        return self.replace(min_count=min(max(self.min_count, 2), DEFAULT_MIN_COUNT))

    def subjects_of(self, rows: pa.Table | pa.RecordBatch, side: str = "") -> Ints:
        """The hash of each row's main subject. A row without one gets a hash that no row of another `side` has."""
        own, subject = mix(np.arange(len(rows)), derive(side)), self.main_subject
        return subject.hashes(rows, own) if subject and set(subject.columns) <= set(rows.schema.names) else own

    def owners(self, rows: RowBatch, table_rows: int = 1) -> RowSubjects | None:
        """Whose each row is. None if counting rows gives the same answers.

        If the size of a large table is given, its subjects are counted faster and a little too low.
        """
        if self.is_off or not self.subjects:
            return None
        identities = mix(rows.identities, 0)
        hashes = np.stack([each.hashes(rows.batch, identities) for each in self.subjects])
        return RowSubjects(hashes, self.min_count, counted_share(table_rows))

    def subject_numbers(self, rows: pa.Table) -> Ints | None:
        """For each row, the number of its main subject among the different ones. None if the table has no subject."""
        if self.main_subject is None:
            return None
        return np.unique(self.main_subject.hashes(rows, row_numbers(len(rows))), return_inverse=True)[1]

    def owners_by_hash(self, hashes: Ints) -> RowSubjects:
        return RowSubjects(hashes[None], self.min_count)

    def allows(self, rows: Ints, counter: SubjectCounter | None) -> Flags:
        """Which values may be stored, given how many rows hold each and, if there are subjects, their counter."""
        has_rows = rows >= self.min_count
        return has_rows if counter is None or self.is_off else has_rows & counter.suffices

    def likely_allows(self, codes: Ints, owners: RowSubjects | None, share: float) -> Flags:
        """Which codes the whole table will probably allow, judged from a probe that has this share of its rows."""
        least, rows = min(self.min_count, max(2, math.ceil(self.min_count * share))), np.bincount(codes)
        counter = SubjectCounter.of(codes, len(rows), RowSubjects(owners.hashes, least)) if owners else None
        return self.replace(min_count=least).allows(rows, counter)

    def at_least(self, size: int) -> int:
        """The size that a group must have, where it needs this many members for other reasons."""
        return max(size, self.min_count)

    def fewest_to_learn(self, rows: int, settings: TableSettings) -> float:
        """Below how many of the table's rows the sample holds a value too seldom for an engine to learn from it."""
        return 0 if settings.model.paper else self.min_count * rows / settings.sample.rows

    @property
    def most_hidden_rows(self) -> float:
        """About how many rows a value may have had although a profile does not list it."""
        return (self.min_count - 1) * max((subject.rows_each for subject in self.subjects), default=1)

    def check_rows(self, rows: int) -> None:
        if rows < self.min_count:
            raise InputError(
                f"The source has {rows} rows to learn from, fewer than privacy.min_count "
                f"({self.min_count}), so none of its values may be reproduced."
            )

    def check_subjects(self, distinct: dict[str, int]) -> None:
        """Raise if the declared subject has too few values. `distinct` counts each column's."""
        for name in (subject.columns[0] for subject in self.subjects if subject.is_given):
            if distinct[name] < self.min_count:
                raise InputError(
                    f"privacy.subject: {name!r} has fewer subjects than privacy.min_count ({self.min_count})."
                )

    @property
    def threshold(self) -> str:
        """For messages, such as "privacy.min_count (5) subjects of customer_id"."""
        return f"privacy.min_count ({self.min_count}) {self._counted}"

    def describe(self) -> str:
        if self.is_off:
            return "off"
        text = f"values held by fewer than {self.min_count} {self._counted} are left out"
        if not self.subjects:
            return f"{text}; each row counts as one person (privacy.subject)"
        if not all(subject.is_given for subject in self.subjects):
            text += "; the subjects were found in the data (privacy.subject overrides them)"
        capped = " and of ".join(subject.name for subject in self.subjects if subject.is_capped)
        return text + f"; the largest subjects of {capped} count with only some of their rows" * bool(capped)

    @property
    def _counted(self) -> str:
        return f"subjects of {' or of '.join(each.name for each in self.subjects)}" if self.subjects else "rows"


NO_PROTECTION = Policy(min_count=1)  # for synthetic rows, and for figures that are never stored


def policy_for_preview(rows: int) -> dict[str, int]:
    """The `privacy` keys with which a table of any size can be profiled, for output that shows no value."""
    return {"min_count": min(rows, DEFAULT_MIN_COUNT)}
