"""Finds foreign keys. Names suggest them, and the less a name says, the more the values have to."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, product

from synthouse.jobs.cli.init.keys import ForeignKey, TableKeys, ancestors
from synthouse.jobs.cli.init.names import KEY_LIKE, SEQUENCE, Claim, Evidence, Strength
from synthouse.jobs.cli.init.survey import Survey
from synthouse.jobs.passes.key_counts import Key, Pair
from synthouse.synth.relational.keys import can_join

MAX_NAMED_ORPHANS = 0.25
MAX_ORPHANS = 0.1  # where the names do not settle it
MIN_CODES = 3  # the distinct values that a column needs to be tried against a key with an unrelated name
MIN_SPREAD = 0.5  # of the parent's keys, or of their range
MAX_CHANCE = 1e-6
MAX_MATCHINGS = 8  # of one table's columns with one composite key


def find_single_references(survey: Survey) -> dict[str, list[ForeignKey]]:
    """Return each table's foreign keys of one column, in the order of its columns."""
    tried = [
        each
        for table in survey.sources
        for column in survey.identifiers[table]
        for each in _guesses(survey, table, column)
    ]
    survey.counter.count(pairs=[each.pair for each in tried])
    by_column = defaultdict(list)
    for guess in filter(_Guess.holds, tried):
        by_column[guess.pair.child].append(guess)
    found: dict[str, list[ForeignKey]] = {table: [] for table in survey.sources}
    for child, guesses in by_column.items():
        best, *others = sorted(guesses, key=_Guess.rank, reverse=True)
        is_ambiguous = (
            not best.evidence.letters
            and not best.is_distinctive
            and any(each.evidence == best.evidence for each in others)
        )
        if not is_ambiguous:
            found[child.table].append(ForeignKey.of(best.pair, survey.counter))
    return _without_repeated_attributes(survey, found)


@dataclass(frozen=True)
class _Guess:
    """A column that may refer to a unique column."""

    survey: Survey
    pair: Pair
    evidence: Evidence

    @property
    def is_distinctive(self) -> bool:
        """Whether the values are texts that would not be in an unrelated key by chance, as small numbers are."""
        return self.survey.counter.counts[self.pair.child].extent.has_distinctive_text

    def is_worth_counting(self) -> bool:
        (table, (column,)), (parent, (key,)) = self.pair
        own, theirs, names = *map(self.survey.counter.counts.__getitem__, self.pair), self.survey.names[table]
        if not can_join(self.survey.type_of(parent, key), self.survey.type_of(table, column)):
            return False
        if own.identifies_rows and own.rows and not self._may_share_key():
            return False
        is_own_key = self.survey.own_keys.get(parent) == key
        is_named = self.survey.names[parent].claim(key) or names.names_table(column, self.survey.names[parent])
        if not (is_own_key or is_named or self.survey.is_surely_unique(parent, key)):
            return False
        if self.evidence.strength:
            # A column such as `rank` may be unique without being a key.
            return self.evidence.strength > Strength.HINT or is_own_key or self.is_distinctive
        if not is_own_key or not MIN_CODES <= own.distinct <= 2 * theirs.distinct:
            return False
        return self.is_distinctive or (names.matches(KEY_LIKE, column) and not names.matches(SEQUENCE, column))

    def _may_share_key(self) -> bool:
        """For a unique column, whether it may be the child's end of a one-to-one reference, and no key of its own."""
        (table, (column,)), (parent, (key,)) = self.pair
        survey, own = self.survey, self.survey.counter.counts[self.pair.child]
        claim, their_claim = survey.names[table].claim(column), survey.names[parent].claim(key)
        if table == parent:
            return False  # a hierarchy has a root, which has no parent or is its own
        if survey.own_keys.get(table) != column:
            return True
        is_counter = own.extent.width == own.rows and own.extent.lowest <= 1
        if not self.is_distinctive and (claim >= their_claim if claim else is_counter and not their_claim):
            return False
        if is_counter and claim and own.rows < survey.sources[parent].rows:
            return False
        return survey.standing(self.pair.parent) > survey.standing(self.pair.child)

    def holds(self) -> bool:
        counter, strength = self.survey.counter, self.evidence.strength
        own, theirs = counter.counts[self.pair.child], counter.counts[self.pair.parent]
        orphans, shared = counter.orphans(self.pair), counter.included[self.pair].distinct
        if not own.present:
            return strength >= Strength.ROLE
        is_own_key = self.survey.own_keys.get(self.pair.parent.table) == self.pair.parent.columns[0]
        if strength >= Strength.ROLE or (strength and self.is_distinctive and is_own_key):
            # Many rows may hold one placeholder, such as 0, for no parent.
            return min(orphans, 1 - shared / own.distinct) <= MAX_NAMED_ORPHANS
        if self.is_distinctive:
            return orphans <= MAX_ORPHANS and 2 * shared > own.distinct
        is_spread = own.distinct >= MIN_CODES and own.extent.width >= MIN_SPREAD * theirs.extent.width > 0
        if strength:
            return not orphans and (is_spread or shared >= MIN_SPREAD * theirs.distinct)
        # Without a name, numbers are evidence only if they avoid the gaps between the parent's keys.
        return not orphans and is_spread and (theirs.distinct / theirs.extent.width) ** shared < MAX_CHANCE

    def rank(self) -> tuple[object, ...]:
        """The higher, the likelier this is among the keys that hold the column's values."""
        (table, _), (parent, (key,)) = self.pair
        names, counter = self.survey.names, self.survey.counter
        return (
            self.evidence,
            names[parent].claim(key) == Claim.FULL and names[parent].squashed(key) != "id",
            -len(names[parent].words),
            len(set(names[table].words) & set(names[parent].words)),
            -counter.orphans(self.pair),
            self.survey.standing(self.pair.parent),
        )


def _guesses(survey: Survey, table: str, column: str) -> Iterator[_Guess]:
    for parent, keys in survey.unique_columns.items():
        for key in keys:
            if (parent, key) != (table, column):
                is_own_key = survey.own_keys.get(parent) == key
                evidence = survey.names[table].evidence(column, survey.names[parent], key, is_own_key)
                guess = _Guess(survey, Pair(Key(table, (column,)), Key(parent, (key,))), evidence)
                if guess.is_worth_counting():
                    yield guess


def _without_repeated_attributes(survey: Survey, found: dict[str, list[ForeignKey]]) -> dict[str, list[ForeignKey]]:
    """Leave out the columns that only repeat a unique column of an ancestor, such as an order's customer_email."""

    def is_to_own_key(each: ForeignKey) -> bool:
        return each.parent_columns == (survey.own_keys.get(each.parent),)

    parents = {table: {each.parent for each in own if is_to_own_key(each)} for table, own in found.items()}
    return {
        table: [each for each in own if is_to_own_key(each) or each.parent not in ancestors(table, parents)]
        for table, own in found.items()
    }


def add_composite_references(survey: Survey, keys: Mapping[str, TableKeys]) -> None:
    """Add the foreign keys to composite primary keys, and drop those of one column that follow from them."""
    parents = [Key(name, own.primary_key) for name, own in keys.items() if len(own.primary_key) > 1]
    tried = [pair for table in keys for parent in parents for pair in _matchings(survey, keys, table, parent)]
    survey.counter.count(pairs=tried)
    for pair in sorted(tried, key=lambda pair: survey.standing(pair.parent), reverse=True):
        own = keys[pair.child.table]
        is_new = all(set(each.columns) != set(pair.child.columns) for each in own.foreign_keys)
        if is_new and survey.counter.orphans(pair) <= MAX_ORPHANS:
            own.foreign_keys.append(ForeignKey.of(pair, survey.counter))
    implied = {
        (table, tuple(via.columns[via.parent_columns.index(name)] for name in each.columns), each.parent)
        for table, own in keys.items()
        for via in own.foreign_keys
        for each in keys[via.parent].foreign_keys
        if set(each.columns) < set(via.parent_columns) and not via.orphans and via.joined == 1
    }
    for table, own in keys.items():
        own.foreign_keys = [each for each in own.foreign_keys if (table, each.columns, each.parent) not in implied]


def _matchings(survey: Survey, keys: Mapping[str, TableKeys], table: str, parent: Key) -> Iterator[Pair]:
    """Yield the ways in which a table's columns are named as the parts of another table's composite key."""
    names, theirs = survey.names[table], survey.names[parent.table]
    choices = [
        [
            column
            for column in survey.key_columns[table]
            if names.ends_like(column, theirs, part)
            and can_join(survey.type_of(parent.table, part), survey.type_of(table, column))
        ]
        for part in parent.columns
    ]
    for columns in islice(product(*choices), MAX_MATCHINGS):
        child = Key(table, columns)
        is_own_key = set(columns) == set(keys[table].primary_key)
        if len(set(columns)) == len(columns) and not (is_own_key and survey.standing(child) >= survey.standing(parent)):
            yield Pair(child, parent)
