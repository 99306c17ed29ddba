"""Decides which of the groups of repeating columns are subjects. docs/privacy.md lists the same reasons."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrow import values
from synthouse.synth.arrow.scan import Scan
from synthouse.synth.privacy.capping import row_cap
from synthouse.synth.privacy.coding import CodedColumn
from synthouse.synth.privacy.policy import NO_PROTECTION, Policy
from synthouse.synth.privacy.recognition import (
    CATEGORY,
    PRODUCT_CODE,
    PUBLIC_CODE,
    DetectedKind,
    looks_issued,
    names_a_person,
    spells_measures,
    words_of,
)
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.privacy.repeats import Group, find_groups, finest
from synthouse.synth.privacy.subjects import SUBJECT, Subject
from synthouse.synth.privacy.vocabulary import public_share
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.discovery_sample import DiscoverySample
from synthouse.synth.summaries.spelling import parse
from synthouse.synth.summaries.subject_counts import RowSubjects

MOST_SUBJECTS = 6
# The breadth from which a key is too varied for a category, by how much else speaks for a subject.
SEVERAL, MANY, VERY_MANY = 30, 75, 150
LONG_CODE = r"^(.*\d.{5,}|.{5,}\d.*)$"
CALENDAR = r"\b(year|month|week|day)( id| key| number)?$"
FEW_ROWS = 100  # for each value of a code
PAIRS_TO_TELL = 10  # a probe that would hold fewer pairs of a subject's rows cannot show that a column is unique


def find_policy(scan: Scan, flat: pa.Schema, rows: int, settings: TableSettings) -> Policy:
    """The config's policy with the table's subjects, which one pass finds."""
    policy, declared = Policy.of(settings), settings.privacy.subject
    if policy.is_off or declared is False:
        return policy
    is_searched = declared in (None, SUBJECT)
    schema = flat if is_searched else pa.schema([flat.field(declared)])
    share = DiscoverySample.share(rows, len(schema))

    def settle(_: int, probe: DiscoverySample) -> list[Subject]:
        search = SubjectSearch(probe.shuffled(), share, settings, policy)
        return [found.subject for found in (search.findings if is_searched else search.declared)]

    [subjects] = scan(schema, lambda batch: [DiscoverySample.of(batch, share)], settle)
    return policy.replace(subjects=subjects[:MOST_SUBJECTS])


@dataclass(frozen=True)
class Finding:
    subject: Subject
    group: Group
    is_person: bool  # by a name or by values, and not only in doubt


@dataclass(frozen=True)
class SubjectSearch:
    probe: dict[str, pa.Array]  # in random order
    share: float  # of the table's rows
    settings: TableSettings
    policy: Policy

    @cached_property
    def declared(self) -> list[Finding]:
        """The subject that the config names, or that a child table has from its parent."""
        name = self.settings.privacy.subject
        if not name or name not in self.probe:
            return []
        column = CodedColumn.of(name, self.probe[name])
        group = next((each for each in self._groups if each.key[0].name == name and not each.key[1:]), None)
        group = group or Group([column], column.keys, [])
        return [
            Finding(self._subject(group, [column], is_person=True).replace(is_declared=name != SUBJECT), group, True)
        ]

    @cached_property
    def findings(self) -> list[Finding]:
        """The declared subject, and then those that the rows show, with the likeliest person first."""
        found: list[Finding] = []
        seen = {name for each in self.declared for name in each.subject.columns}
        for group in self._groups:
            names = {each.name for each in group.aliases}
            if not seen.isdisjoint(names):
                continue
            if finding := self._judged(group, self.declared + found):
                found.append(finding)
            seen |= names
        keys = {name for each in found for name in each.subject.columns}

        def rank(finding: Finding) -> tuple[bool, bool, bool, int]:
            others = {each.name for each in finding.group.attributes} - set(finding.subject.columns)
            # What has neither an identifier nor a date of its own is protected in doubt, and may be a timetable.
            is_doubtful = not (finding.subject.is_identifier or any(each.is_date for each in finding.group.fine))
            is_part = bool(others & keys)  # as an invoice is of a customer
            return not finding.is_person, is_doubtful, is_part, -len(others)

        return self.declared + sorted(found, key=rank)

    def fine_pairs(self, names: list[str]) -> list[list[str]]:
        """Pairs of the most varied of these columns, of which neither is computed from the other.

        The calendar is left out: that a flight left on some day says nothing about anybody.
        """
        own = [each for name in names if not (each := self._columns[name]).is_calendar or each.may_be_birth_date]
        columns = finest(own, np.arange(len(self.probe[names[0]])))
        return [[one.name, other.name] for one, other in combinations(columns, 2)]

    def is_unique_worldwide(self, name: str) -> bool:
        """Whether a value is one person's in every table, as an e-mail address is and a row number is not."""
        reading = self._reading(name)
        return reading is not None and (reading.provider in ("email", "card") or reading.scheme not in (None, "EAN"))

    @cached_property
    def _columns(self) -> dict[str, CodedColumn]:
        return {
            name: CodedColumn.of(name, array)
            for name, array in self.probe.items()
            if name not in self.settings.joined_columns
        }

    @cached_property
    def _groups(self) -> list[Group]:
        """Without those that the calendar explains, such as the weather of each hour."""
        from_parents = {*self.settings.joined_columns, *self.settings.from_parents}
        names = [name for name in self.probe if name not in from_parents or self._is_person(name)]
        groups = find_groups([self._columns[name] for name in names if name in self._columns])
        dated = {
            each.name for group in groups if len(group.key) == 1 and group.key[0].is_calendar for each in group.columns
        }
        return [
            group
            for group in groups
            if not {each.name for each in group.key} <= dated or any(self._reading(each.name) for each in group.aliases)
        ]

    def _judged(self, group: Group, finer: list[Finding]) -> Finding | None:
        if len(group.sizes) < 2 * self.policy.min_count or not self._repeats(group):
            return None
        is_person = any(self._is_person(each.name) for each in group.aliases)
        if not is_person and any(map(self._is_public, group.aliases)):
            return None
        identifiers = [each for each in group.aliases if self._is_identifier(each.name)]
        if not (is_person or identifiers):
            identifiers = [each for each in group.aliases if self._may_be_identifier(each, group)]
            if not (identifiers or self._has_personal_attributes(group)) or self._is_shared(group, finer):
                return None
        elif (
            not is_person and len(group.fine) < 2 and self._is_shared(group, [each for each in finer if each.is_person])
        ):
            return None  # a team or a shop, of which nothing more is known
        usable = identifiers or [each for each in group.aliases if not self._is_kept(each.name)]
        key = [min(usable, key=lambda each: np.count_nonzero(each.keys < 0))] if usable else group.key
        subject = self._subject(group, key, is_person or any(each.may_be_birth_date for each in group.fine))
        return Finding(subject.replace(is_identifier=bool(identifiers)), group, is_person)

    def _repeats(self, group: Group) -> bool:
        is_too_thin = self.share < 1 and self.share * group.sizes.sum() / 2 < PAIRS_TO_TELL
        is_possible = is_too_thin and any(self._is_identifier(each.name) for each in group.aliases)
        return is_possible or self._rows_each(group.sizes) > 1.02 or group.sizes.max() >= self.policy.min_count

    def _has_personal_attributes(self, group: Group) -> bool:
        """Whether several fine columns repeat together, in a way that a small lookup table's do not."""
        fine = group.fine
        if len(fine) < 2:
            return False
        if any(each.is_date for each in fine):
            return True
        if any(re.search(PRODUCT_CODE, words_of(each.name)) for each in fine):  # such as a price and its article
            return False
        numbers = sum(each.line is not None for each in fine[1:])
        may_be_place = sum(each.line is not None and not each.is_whole for each in fine) >= 2
        is_spread = 2 * group.sizes.max() < group.sizes.sum()  # unlike rates, of which nearly all are 0 or 1
        return group.breadth > VERY_MANY or (group.breadth > SEVERAL and is_spread and (numbers >= 2 or may_be_place))

    def _may_be_identifier(self, column: CodedColumn, group: Group) -> bool:
        """For a column that neither its name nor the form of its values gives away."""
        rows_each = self._rows_each(np.sort(group.sizes)[: -self.policy.min_count])
        if self._is_kept(column.name) or self.settings.column(column.name).asks_for_numbers:
            return False
        if re.search(CALENDAR, words_of(column.name)):
            return False
        if column.is_whole:
            fill = (
                len(column.numbers)
                / (np.ptp(column.numbers) + 1)
                / -np.expm1(-self.share * rows_each - 10 * (self.share == 1))
            )
            is_counter = fill >= 0.8 and column.breadth >= 0.5 * len(column.numbers) and bool(group.arbitrary)
            is_issued = (rows_each >= 2 or bool(group.arbitrary)) and looks_issued(column.name, column.numbers)
            return column.breadth > MANY and (is_counter or is_issued)
        if not column.is_text or re.search(CATEGORY, words_of(column.name)):
            return False
        texts, reading = column.distinct.drop_null(), self._reading(column.name)
        if spells_measures(texts) or ((rows_each < 2 or reading) and not group.arbitrary and not _is_json(reading)):
            return False
        is_code = rows_each <= FEW_ROWS and pc.mean(pc.match_substring_regex(texts, LONG_CODE)).as_py() >= 0.9
        return column.breadth > (SEVERAL if is_code or _is_json(reading) else MANY) and public_share(texts) < 0.5

    def _is_shared(self, group: Group, finer: list[Finding]) -> bool:
        """Whether many known subjects share each key, as they do a town. That makes it a category of theirs."""
        if len(group.fine) > 1 and any(each.may_be_birth_date for each in group.fine):
            return False
        has_key = group.keys >= 0
        if self._rows_are_people:
            return bool(
                self.policy.likely_allows(group.keys[has_key], None, self.share)[group.keys[has_key]].mean() > 0.5
            )
        for other in finer:
            if other.is_person or len(group.fine) < 2:
                owners = np.where(other.group.keys < 0, -np.arange(len(has_key)) - 1, other.group.keys)[has_key]
                allowed = self.policy.likely_allows(group.keys[has_key], RowSubjects(owners[None], 0), self.share)
                if allowed[group.keys[has_key]].mean() > 0.5:
                    return True
        return False

    @cached_property
    def _rows_are_people(self) -> bool:
        unique = (group for group in self._groups if group.sizes.max() == 1 and len(group.sizes) == len(group.keys))
        return any(self._is_person(group.key[0].name) for group in unique)

    def _subject(self, group: Group, key: list[CodedColumn], is_person: bool) -> Subject:
        cap, largest = row_cap(group.sizes, self.policy), group.sizes.max(initial=0)
        # The bestseller among products may lead by far, and so it takes more to cap what may be no person.
        is_capped = largest > (2 if is_person else 5) * cap and _is_one_subject(group)
        parsed = {
            each.name: parse(each.distinct) for each in key if values.is_text(each.distinct.type) and not each.is_text
        }
        return Subject(
            columns=[each.name for each in key],
            rows_each=round(self._rows_each(np.minimum(group.sizes, np.ceil(cap))), 1),
            is_capped=bool(is_capped),
            zero_is_nobody=key[0].zero_is_nobody,
            spelled_with={name: found[0].separator for name, found in parsed.items() if found},
        )

    def _rows_each(self, sizes: np.ndarray) -> float:
        """In the whole table, from the pairs of rows that share a key in the probe."""
        return 1 + float(sizes @ (sizes - 1)) / max(float(sizes.sum()), 1) / self.share

    def _is_kept(self, name: str) -> bool:
        asked = self.settings.column(name)
        return asked.public or asked.asks_for_categories or name in self.settings.keeps_real_values

    def _is_public(self, column: CodedColumn) -> bool:
        """Whether it is a code that the config keeps, or that names a product or a place."""
        is_code = column.is_text or column.name in self.settings.forced_categorical or self._recognised(column.name)
        return bool((self._is_kept(column.name) and is_code) or re.search(PUBLIC_CODE, words_of(column.name)))

    def _is_identifier(self, name: str) -> bool:
        reading = self._reading(name)
        return reading is not None and (reading.provider is None or names_a_person(name, reading))

    def _is_person(self, name: str) -> bool:
        reading = self._reading(name)
        return reading is not None and name != self.settings.main_reference and names_a_person(name, reading)

    def _reading(self, name: str) -> DetectedKind | None:
        return None if self._is_kept(name) else self._recognised(name)

    def _recognised(self, name: str) -> DetectedKind | None:
        """By its name and the form of its values alone. In a probe, any value would look rare."""
        if name not in self._readings:
            array, asked = self.probe[name], self.settings.column(name)
            self._readings[name] = None
            if values.is_text(array.type) or values.largest_whole(array.type):
                column = ColumnRelease(pa.field(name, array.type), NO_PROTECTION, ColumnSummary.of(array))
                self._readings[name] = column.detect_kind(asked)
        return self._readings[name]

    @cached_property
    def _readings(self) -> dict[str, DetectedKind | None]:
        return {}


def _is_json(reading: DetectedKind | None) -> bool:
    return reading is not None and reading.provider == "json"


def _is_one_subject(group: Group) -> bool:
    """Whether the commonest key has constant attributes. Those of a placeholder for unknown people vary."""
    rows = group.keys == np.bincount(group.keys[group.keys >= 0]).argmax()
    return all(np.bincount(each.codes[rows]).max() >= 0.5 * rows.sum() for each in group.attributes)
