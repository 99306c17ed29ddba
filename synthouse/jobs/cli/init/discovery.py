"""Finds the keys of a folder's tables in their names and rows. It takes at most seven Spark jobs for all of them."""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations

from synthouse.jobs.cli.init.keys import Columns, TableKeys, referred_keys
from synthouse.jobs.cli.init.names import KEY_LIKE, PERIOD, SEQUENCE, Claim
from synthouse.jobs.cli.init.references import add_composite_references, find_single_references
from synthouse.jobs.cli.init.survey import Survey
from synthouse.jobs.passes.key_counts import Key, KeyCounter
from synthouse.pipeline.parquet.dataset import Dataset

MIN_EXPECTED_REPEATS = 5  # if chance would give this many, it gives none less than once in a hundred times
MAX_KEY_PARTS = 4
MAX_CANDIDATE_PARTS = 6
LEADING_COLUMNS = 3  # a composite key usually comes first, whatever its columns are called
MAX_LINK_ATTRIBUTES = 2  # the columns that a link table has besides its keys, unless its name shows what it is


def discover_keys(sources: Mapping[str, Dataset], counter: KeyCounter) -> dict[str, TableKeys]:
    survey = Survey(sources, counter)
    keys = {table: TableKeys(foreign_keys=found) for table, found in find_single_references(survey).items()}
    for table, own in keys.items():
        referred = referred_keys(table, keys)
        own.primary_key = _single_key(survey, table, own, referred)
        own.unique = [columns for columns in dict.fromkeys(referred) if columns != own.primary_key]
    if len(sources) > 1:  # a table on its own needs a key only if it refers to itself
        _add_composite_keys(survey, keys)
        add_composite_references(survey, keys)
        _add_unique(survey, keys)
    return keys


def _single_key(survey: Survey, table: str, keys: TableKeys, referred: list[Columns]) -> Columns:
    column, names = survey.own_keys.get(table), survey.names[table]
    if referred and (column is None or not names.claim(column)):
        return max(referred, key=referred.count)
    if column is None or (len(survey.sources) == 1 and not referred):
        return ()
    if (column,) in referred:
        return (column,)
    if column not in keys.referring_columns:
        is_first = column == survey.sources[table].fields[0].name
        is_named = names.matches(KEY_LIKE, column) and (is_first or survey.is_surely_unique(table, column))
        return (column,) if names.claim(column) == Claim.FULL or is_named else ()
    [parent] = [each.parent for each in keys.foreign_keys if each.columns == (column,)]
    rows, parent_rows = survey.sources[table].rows, survey.sources[parent].rows
    is_one_to_one = _is_one_to_one(rows, parent_rows) or rows == parent_rows > 0
    return (column,) if is_one_to_one and not _linked_columns(survey, table, keys) else ()


def _is_one_to_one(children: int, parents: int) -> bool:
    """Whether this many children, who all have different parents, would have shared some if they chose at random."""
    return math.comb(children, 2) >= MIN_EXPECTED_REPEATS * max(parents, 1)


def _linked_columns(survey: Survey, table: str, keys: TableKeys) -> Columns:
    """For a table that is named after two of its parents, as film_actor is, return its columns that refer to them."""
    names = survey.names
    linked = [each for each in keys.foreign_keys if each.parent != table and names[table].mentions(names[each.parent])]
    return (
        tuple(each.columns[0] for each in linked) if len({each.parent for each in linked}) == len(linked) == 2 else ()
    )


def _expected_repeats(survey: Survey, parts: list[Key]) -> float:
    """Return how many pairs of rows would agree in all these parts, if the parts were independent."""
    counts = [survey.counter.counts[part] for part in parts]
    return math.comb(min(each.present for each in counts), 2) * math.prod(each.chance_of_equality for each in counts)


def _add_composite_keys(survey: Survey, keys: Mapping[str, TableKeys]) -> None:
    """Give each table without a key the shortest combination of columns that identifies its rows."""
    for size in range(2, MAX_KEY_PARTS + 1):
        tried = [
            key for table, own in keys.items() if not own.primary_key for key in _combinations(survey, table, own, size)
        ]
        survey.counter.count(tried)
        for key in tried:
            if not keys[key.table].primary_key and survey.counter.counts[key].identifies_rows:
                keys[key.table].primary_key = key.columns


def _combinations(survey: Survey, table: str, keys: TableKeys, size: int) -> Iterator[Key]:
    """Yield the combinations of `size` columns that would be a key if they were unique, the likeliest first."""
    names, source, counter = survey.names[table], survey.sources[table], survey.counter
    if size == 2 and (linked := _linked_columns(survey, table, keys)):
        yield Key(table, linked)
    filled = [column for column in survey.key_columns[table] if counter.of(table, column).present == source.rows]
    numbering = [
        column for column in filled if names.matches(SEQUENCE, column) and column not in keys.referring_columns
    ]
    named = [
        column for column in filled if column in keys.referring_columns or names.matches(f"{KEY_LIKE}|{PERIOD}", column)
    ]
    leading = [column for column in filled if column in source.arrow_schema.names[:LEADING_COLUMNS]]
    candidates = list(dict.fromkeys(numbering[:1] + leading + named))[:MAX_CANDIDATE_PARTS]
    in_order = sorted(candidates, key=lambda column: (column in numbering, filled.index(column)))
    for columns in sorted(combinations(in_order, size), key=lambda columns: columns[-1] not in numbering):
        parts = [Key(table, (column,)) for column in columns]
        if math.prod(counter.counts[part].distinct for part in parts) < source.rows:
            continue
        # A table of a few rows shows nothing beyond chance, so there the names and the order of the columns decide.
        is_evident = set(columns) <= {*named, *numbering} and set(columns) == set(source.arrow_schema.names[:size])
        is_evident &= source.rows > 0 and not any(counter.counts[part].is_unique for part in parts)
        if is_evident or _expected_repeats(survey, parts) >= MIN_EXPECTED_REPEATS:
            yield Key(table, columns)


def _add_unique(survey: Survey, keys: Mapping[str, TableKeys]) -> None:
    """Add the one-to-one foreign keys, and the pairs of link tables, where chance would have made them repeat."""
    counter, pairs = survey.counter, []
    for table, own in keys.items():
        references = {Key(table, each.columns): each for each in own.foreign_keys}
        for key, each in references.items():
            counts = counter.counts[key]
            if counts.is_unique and _is_one_to_one(counts.present, survey.sources[each.parent].rows):
                own.add_unique(key.columns)
                # A parent's composite key is a better key than one that was found by trying combinations.
                is_open = len(own.primary_key) != 1 and not referred_keys(table, keys)
                if is_open and len(key.columns) > 1 and counts.identifies_rows:
                    own.set_primary_key(key.columns)
        attributes = set(survey.sources[table].arrow_schema.names) - {*own.primary_key, *own.referring_columns}
        if len(references) == 2 and (len(attributes) <= MAX_LINK_ATTRIBUTES or _linked_columns(survey, table, own)):
            one, other = references
            columns = tuple(dict.fromkeys(one.columns + other.columns))
            is_implied = bool(own.primary_key) and set(own.primary_key) <= set(columns)
            if not is_implied and _expected_repeats(survey, [one, other]) >= MIN_EXPECTED_REPEATS:
                pairs.append(Key(table, columns))
    counter.count(pairs)
    for key in pairs:
        if counter.counts[key].is_unique:
            keys[key.table].add_unique(key.columns)
