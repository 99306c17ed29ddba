"""Finds a table's subjects, by deciding which groups of repeating columns describe somebody.

repeats.py finds the groups, and defines *key*, *attribute*, *alias* and *fine*. coding.py defines *diversity*.
docs/reference/privacy.md lists the reasons for and against a subject that this module applies.
"""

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
    identifies_a_person,
    look_like_issued_ids,
    look_like_measures,
    words_of,
)
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.privacy.repeats import Group, find_groups, finest
from synthouse.synth.privacy.subjects import SUBJECT, Subject
from synthouse.synth.privacy.vocabulary import public_share
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.discovery_sample import DiscoverySample
from synthouse.synth.summaries.subject_counts import RowSubjects

MAX_SUBJECTS = 6  # the most kinds of subject in one table
# Diversities above which a key is too varied to be a category. The more other evidence there is for a subject, the
# lower the threshold that applies.
SEVERAL, MANY, VERY_MANY = 30, 75, 150
LONG_CODE = r"^(.*\d.{5,}|.{5,}\d.*)$"  # matches values that have a digit and at least six characters
CALENDAR = r"\b(year|month|week|day)( id| key| number)?$"  # matches column names
MAX_ROWS_PER_CODE = 100  # text with more rows for each value is not taken for a code
# A sample that would hold fewer pairs of rows with the same subject cannot show that a column is unique.
MIN_SAMPLED_PAIRS = 10


def find_policy(scan: Scan, flat: pa.Schema, rows: int, settings: TableSettings) -> Policy:
    """Return the config's policy with the table's subjects filled in. Finding them takes one pass over the table.

    `flat` is the schema of the table's flat columns, and `rows` is its number of rows.
    """
    schema = pa.schema(map(flat.field, columns_to_search(flat, settings)))
    if not len(schema):
        return Policy.of(settings)
    share = DiscoverySample.share(rows, len(schema))
    [policy] = scan(
        schema,
        lambda batch: [DiscoverySample.of(batch, share)],
        lambda _, sample: with_subjects(sample.shuffled(), share, settings),
    )
    return policy


def columns_to_search(flat: pa.Schema, settings: TableSettings) -> list[str]:
    """Return the columns that `with_subjects` needs: all of them, only the declared subject, or none."""
    declared = settings.privacy.subject
    if Policy.of(settings).is_off or declared is False:
        return []
    return flat.names if declared is None or declared == SUBJECT else [declared]


def with_subjects(sample: dict[str, pa.Array], share: float, settings: TableSettings) -> Policy:
    """Return the config's policy with the subjects of a discovery sample, which holds `share` of the table's rows."""
    policy = Policy.of(settings)
    if not sample:
        return policy
    search = SubjectSearch(sample, share, settings, policy)
    findings = search.findings if settings.privacy.subject in (None, SUBJECT) else search.declared
    return policy.replace(subjects=[found.subject for found in findings][:MAX_SUBJECTS])


@dataclass(frozen=True)
class Finding:
    """A kind of subject that the search found or the config declared, with the group of columns that describes it."""

    subject: Subject
    group: Group
    is_person: bool  # a column's name or values show these to be people; if False, protecting them is a precaution


@dataclass(frozen=True)
class SubjectSearch:
    """The search for subjects in one table's discovery sample."""

    sample: dict[str, pa.Array]  # the discovery sample's columns, with the rows in random order
    share: float  # the share of the table's rows that the sample holds
    settings: TableSettings
    policy: Policy

    @cached_property
    def declared(self) -> list[Finding]:
        """The subject that the config names or that a child table has from its parent, as a list of one or none."""
        name = self.settings.privacy.subject
        if not name or name not in self.sample:
            return []
        column = CodedColumn.of(name, self.sample[name])
        group = next((each for each in self._groups if each.key[0].name == name and not each.key[1:]), None)
        group = group or Group([column], column.keys, [])
        subject = self._subject(group, [column], is_person=True).replace(is_declared=name != SUBJECT)
        return [Finding(subject, group, is_person=True)]

    @cached_property
    def findings(self) -> list[Finding]:
        """The declared subject, followed by the subjects that the rows show, with the likeliest person first."""
        found: list[Finding] = []
        seen = {name for each in self.declared for name in each.subject.columns}
        for group in self._groups:
            names = {each.name for each in group.aliases}
            if not seen.isdisjoint(names):
                continue
            if finding := self._judge(group, self.declared + found):
                found.append(finding)
            seen |= names
        keys = {name for each in found for name in each.subject.columns}

        def sort_key(finding: Finding) -> tuple[bool, bool, bool, int]:
            others = {each.name for each in finding.group.attributes} - set(finding.subject.columns)
            # A group with neither an identifier nor a date of its own is only a precaution: it may be a timetable.
            is_doubtful = not (finding.subject.is_identifier or any(each.is_date for each in finding.group.fine))
            is_part = bool(others & keys)  # it belongs to another subject, as an invoice does to a customer
            return not finding.is_person, is_doubtful, is_part, -len(others)

        return self.declared + sorted(found, key=sort_key)

    def fine_pairs(self, names: list[str]) -> list[list[str]]:
        """Return the pairs of the most varied of these columns in which neither column is computed from the other.

        Calendar dates are left out, because the day on which a flight left says nothing about anybody.
        """
        own = [each for name in names if not (each := self._columns[name]).is_calendar or each.may_be_birth_date]
        columns = finest(own, np.arange(len(self.sample[names[0]])))
        return [[one.name, other.name] for one, other in combinations(columns, 2)]

    def is_unique_worldwide(self, name: str) -> bool:
        """Return whether a column's values identify a person in any table, like e-mail addresses and unlike row ids."""
        detected = self._detected_kind(name)
        return detected is not None and (detected.provider in ("email", "card") or detected.scheme not in (None, "EAN"))

    @cached_property
    def _columns(self) -> dict[str, CodedColumn]:
        return {
            name: CodedColumn.of(name, array)
            for name, array in self.sample.items()
            if name not in self.settings.joined_columns
        }

    @cached_property
    def _groups(self) -> list[Group]:
        """The groups of repeating columns, without those that the calendar explains, such as the weather of each hour.

        A column that comes from a parent is searched only if it identifies a person.
        """
        from_parents = {*self.settings.joined_columns, *self.settings.from_parents}
        names = [name for name in self.sample if name not in from_parents or self._is_person(name)]
        groups = find_groups([self._columns[name] for name in names if name in self._columns])
        calendar_columns = {
            each.name for group in groups if len(group.key) == 1 and group.key[0].is_calendar for each in group.columns
        }
        return [
            group
            for group in groups
            if not {each.name for each in group.key} <= calendar_columns
            or any(self._detected_kind(each.name) for each in group.aliases)
        ]

    def _judge(self, group: Group, known: list[Finding]) -> Finding | None:
        """Return the group as a finding if it is a subject, or else None. `known` are the subjects found so far."""
        if len(group.sizes) < 2 * self.policy.min_count or not self._repeats(group):
            return None
        is_person = any(self._is_person(each.name) for each in group.aliases)
        if not is_person and any(map(self._is_public, group.aliases)):
            return None
        identifiers = [each for each in group.aliases if self._is_identifier(each.name)]
        people = [each for each in known if each.is_person]
        if not (is_person or identifiers):
            identifiers = [each for each in group.aliases if self._may_be_identifier(each, group)]
            if not (identifiers or self._has_personal_attributes(group)) or self._is_shared(group, known):
                return None
        elif not is_person and len(group.fine) < 2 and self._is_shared(group, people):
            return None  # such as a team or a shop that many people share, and that has no fine attributes
        usable = identifiers or [each for each in group.aliases if not self._keeps_real_values(each.name)]
        key = [min(usable, key=lambda each: np.count_nonzero(each.keys < 0))] if usable else group.key
        subject = self._subject(group, key, is_person or any(each.may_be_birth_date for each in group.fine))
        return Finding(subject.replace(is_identifier=bool(identifiers)), group, is_person)

    def _repeats(self, group: Group) -> bool:
        """Return whether the group's key repeats, or is an identifier whose repeats the sample may miss."""
        # If every subject had two rows, the sample would hold about share * rows / 2 pairs of them.
        is_too_thin = self.share < 1 and self.share * group.sizes.sum() / 2 < MIN_SAMPLED_PAIRS
        is_possible = is_too_thin and any(self._is_identifier(each.name) for each in group.aliases)
        return is_possible or self._rows_per_subject(group.sizes) > 1.02 or group.sizes.max() >= self.policy.min_count

    def _has_personal_attributes(self, group: Group) -> bool:
        """Return whether several fine columns repeat together, in a way that those of a small lookup table do not."""
        fine = group.fine
        if len(fine) < 2:
            return False
        if any(each.is_date for each in fine):
            return True
        if any(re.search(PRODUCT_CODE, words_of(each.name)) for each in fine):  # such as an article with its price
            return False
        numeric_columns = sum(each.as_numbers is not None for each in fine[1:])
        may_be_coordinates = sum(each.as_numbers is not None and not each.is_whole for each in fine) >= 2
        is_spread = 2 * group.sizes.max() < group.sizes.sum()  # unlike rates, of which nearly all are 0 or 1
        has_evidence = is_spread and (numeric_columns >= 2 or may_be_coordinates)
        return group.diversity > VERY_MANY or (group.diversity > SEVERAL and has_evidence)

    def _may_be_identifier(self, column: CodedColumn, group: Group) -> bool:
        """Return whether a column behaves like an identifier, although neither its name nor its format shows that."""
        rows_per_subject = self._rows_per_subject(np.sort(group.sizes)[: -self.policy.min_count])
        if self._keeps_real_values(column.name) or self.settings.column(column.name).asks_for_numbers:
            return False
        if re.search(CALENDAR, words_of(column.name)):
            return False
        if column.is_whole:
            # The share of the range that is in use, corrected for the chance that the sample contains a given value.
            # If the sample is the whole table, that chance is practically 1.
            sampled_rows_per_subject = self.share * rows_per_subject + (10 if self.share == 1 else 0)
            fill = len(column.numbers) / (np.ptp(column.numbers) + 1) / -np.expm1(-sampled_rows_per_subject)
            is_dense = fill >= 0.8 and column.diversity >= 0.5 * len(column.numbers)
            is_counter = is_dense and bool(group.arbitrary_attributes)
            has_evidence = rows_per_subject >= 2 or bool(group.arbitrary_attributes)
            is_issued = has_evidence and look_like_issued_ids(column.name, column.numbers)
            return column.diversity > MANY and (is_counter or is_issued)
        if not column.is_text or re.search(CATEGORY, words_of(column.name)):
            return False
        texts, detected = column.distinct.drop_null(), self._detected_kind(column.name)
        if look_like_measures(texts):
            return False
        if (rows_per_subject < 2 or detected) and not group.arbitrary_attributes and not _is_json(detected):
            return False
        is_code = (
            rows_per_subject <= MAX_ROWS_PER_CODE and pc.mean(pc.match_substring_regex(texts, LONG_CODE)).as_py() >= 0.9
        )
        return column.diversity > (SEVERAL if is_code or _is_json(detected) else MANY) and public_share(texts) < 0.5

    def _is_shared(self, group: Group, known: list[Finding]) -> bool:
        """Return whether most rows have a key that many known subjects share, as they share a town.

        The group is then a category of those subjects, and not a subject itself.
        """
        if len(group.fine) > 1 and any(each.may_be_birth_date for each in group.fine):
            return False
        has_key = group.keys >= 0
        if self._rows_are_people:
            allowed = self.policy.likely_allows(group.keys[has_key], None, self.share)
            return bool(allowed[group.keys[has_key]].mean() > 0.5)
        for other in known:
            if other.is_person or len(group.fine) < 2:
                # A row without the other subject counts as a subject of its own.
                subjects = np.where(other.group.keys < 0, -np.arange(len(has_key)) - 1, other.group.keys)[has_key]
                allowed = self.policy.likely_allows(group.keys[has_key], RowSubjects(subjects[None], 0), self.share)
                if allowed[group.keys[has_key]].mean() > 0.5:
                    return True
        return False

    @cached_property
    def _rows_are_people(self) -> bool:
        """Whether each row is a different person, because an identifier of people is unique and never missing."""
        unique = (group for group in self._groups if group.sizes.max() == 1 and len(group.sizes) == len(group.keys))
        return any(self._is_person(group.key[0].name) for group in unique)

    def _subject(self, group: Group, key: list[CodedColumn], is_person: bool) -> Subject:
        """Return the `Subject` that the `key` columns identify in this group."""
        cap, largest = row_cap(group.sizes, self.policy), group.sizes.max(initial=0)
        # A best-selling product may lead by far, so a subject that may not be a person is capped less readily.
        is_capped = largest > (2 if is_person else 5) * cap and _is_one_subject(group)
        return Subject(
            columns=[each.name for each in key],
            rows_per_subject=round(self._rows_per_subject(np.minimum(group.sizes, np.ceil(cap))), 1),
            is_capped=bool(is_capped),
            zero_is_placeholder=key[0].zero_is_placeholder,
        )

    def _rows_per_subject(self, sizes: np.ndarray) -> float:
        """Estimate how many rows of the whole table share an average row's key.

        The estimate comes from the pairs of rows that share a key in the sample. `sizes` has each key's number of
        sampled rows.
        """
        return 1 + float(sizes @ (sizes - 1)) / max(float(sizes.sum()), 1) / self.share

    def _keeps_real_values(self, name: str) -> bool:
        """Return whether the config keeps the column's real values, whatever they look like."""
        configured = self.settings.column(name)
        return configured.public or configured.asks_for_categories or name in self.settings.keeps_real_values

    def _is_public(self, column: CodedColumn) -> bool:
        """Return whether the column is a code that the config keeps, or is named like a product code or a postcode."""
        is_code = column.is_text or column.name in self.settings.forced_categorical or self._recognise(column.name)
        return bool((self._keeps_real_values(column.name) and is_code) or re.search(PUBLIC_CODE, words_of(column.name)))

    def _is_identifier(self, name: str) -> bool:
        detected = self._detected_kind(name)
        return detected is not None and (detected.provider is None or identifies_a_person(name, detected))

    def _is_person(self, name: str) -> bool:
        detected = self._detected_kind(name)
        is_own = name not in self.settings.main_foreign_key
        return detected is not None and is_own and identifies_a_person(name, detected)

    def _detected_kind(self, name: str) -> DetectedKind | None:
        """Return what the column is recognised as, or None if the config keeps its real values."""
        return None if self._keeps_real_values(name) else self._recognise(name)

    def _recognise(self, name: str) -> DetectedKind | None:
        """Recognise a column by its name and the format of its values alone, and cache the result.

        How rare the values are is ignored, because any value would look rare in a sample.
        """
        if name not in self._recognised_kinds:
            array, configured = self.sample[name], self.settings.column(name)
            self._recognised_kinds[name] = None
            if values.is_text(array.type) or values.max_exact_integer(array.type):
                column = ColumnRelease(pa.field(name, array.type), NO_PROTECTION, ColumnSummary.of(array))
                self._recognised_kinds[name] = column.detect_kind(configured)
        return self._recognised_kinds[name]

    @cached_property
    def _recognised_kinds(self) -> dict[str, DetectedKind | None]:
        return {}


def _is_json(detected: DetectedKind | None) -> bool:
    return detected is not None and detected.provider == "json"


def _is_one_subject(group: Group) -> bool:
    """Return whether the commonest key has constant attributes. Those of a placeholder for unknown people vary."""
    rows = group.keys == np.bincount(group.keys[group.keys >= 0]).argmax()
    return all(np.bincount(each.codes[rows]).max() >= 0.5 * rows.sum() for each in group.attributes)
