"""Proposes keys for `synthouse init`. Column names suggest them, and a pass over all rows confirms them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from pyspark.sql import SparkSession

from synthouse.jobs.passes.inspection import count_repeats
from synthouse.jobs.passes.relational.joining import Join
from synthouse.jobs.passes.relational.reading import ParentTable
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.synth.arrow import values
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.privacy.recognition import words_of
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.keys import can_join
from synthouse.synth.relational.link import Link, Reference

NEARLY_UNIQUE = 0.9  # a profile only estimates how many values are distinct
MAX_ORPHAN_SHARE = {True: 0.25, False: 0.1}  # by whether the names of the two columns agree
MIN_CODES = 3  # distinct values that a text column needs to be tried against a key with an unrelated name
KEY_WORDS = r"\b(id|code|no|num|number|uuid)$|key$"
LINE_WORDS = r"line ?(n|num|no|nr|number|id|index)?$|\b(seq|sequence|position|item (no|number))$"


@dataclass
class Proposal:
    """The primary key of one table, and its foreign keys by column."""

    key: list[str] = field(default_factory=list)
    references: dict[str, tuple[str, str, float]] = field(default_factory=dict)  # parent, key, share of orphans


def propose(
    spark: SparkSession, sources: Mapping[str, Dataset], profiles: Mapping[str, Profile]
) -> dict[str, Proposal]:
    columns = {name: _key_candidates(sources[name], profiles[name]) for name in sources}
    keys = {name: _unique_columns(spark, sources[name], columns[name]) for name in sources}
    proposals = {name: Proposal() for name in sources}
    found = [each for name in sources for each in _references(spark, name, sources, columns, keys)]
    for _, name, column, parent, key, orphans in sorted(found):
        if column not in proposals[name].references and name not in _with_ancestors(parent, proposals):
            proposals[name].references[column] = parent, key, orphans
    referred = {parent: key for each in proposals.values() for parent, key, _ in each.references.values()}
    for name, proposal in proposals.items():
        # The first reference becomes the main one, and the largest parent says most about a row.
        proposal.references = dict(sorted(proposal.references.items(), key=lambda each: -sources[each[1][0]].rows))
        main = list(proposal.references)[:1]
        own = [
            key
            for key in keys[name]
            if re.search(KEY_WORDS, words_of(key)) and key not in list(proposal.references)[1:]
        ]
        proposal.key = (
            [referred[name]]
            if name in referred
            else own[:1] or _composite_key(spark, sources[name], main, columns[name])
        )
    return proposals


def _key_candidates(source: Dataset, profile: Profile) -> dict[str, ColumnProfile]:
    """Return the columns whose type a key can have."""
    own = {each.encoder.name: each for each in profile.columns if each.encoder.name in source.arrow_schema.names}
    return {
        name: each
        for name, each in own.items()
        if values.is_text(each.encoder.field.type) or values.max_exact_integer(each.encoder.field.type)
    }


def _unique_columns(spark: SparkSession, source: Dataset, columns: dict[str, ColumnProfile]) -> list[str]:
    """Return the columns that are unique and never null."""
    likely = [name for name, each in columns.items() if not each.nulls and each.distinct >= NEARLY_UNIQUE * each.rows]
    repeats = count_repeats(spark, [source], [[name] for name in likely]) if likely else []
    return [name for name, count in zip(likely, repeats, strict=True) if not count]


def _references(
    spark: SparkSession,
    name: str,
    sources: Mapping[str, Dataset],
    columns: Mapping[str, dict[str, ColumnProfile]],
    keys: Mapping[str, list[str]],
) -> Iterator[tuple[tuple[bool, float, int], str, str, str, str, float]]:
    """Yield one table's likely foreign keys as (rank, table, column, parent, key, share of orphans), best if lowest.

    Small integers match almost any key, so an integer column is tried only if its name agrees with the key's.
    """
    tried = {}
    for column, own in columns[name].items():
        for parent, key in ((other, key) for other in keys if other != name for key in keys[other]):
            agree, type = _names_agree(name, column, parent, key), own.encoder.field.type
            may_be_code = (
                values.is_text(type)
                and column not in keys[name]
                and MIN_CODES <= own.distinct <= 2 * sources[parent].rows
            )
            if (agree or may_be_code) and can_join(columns[parent][key].encoder.field.type, type):
                tried[column, parent, key] = agree
    references = [
        Reference(column=column, table=parent, key=key, role="lookup", may_be_null=True, parent_fields=[])
        for column, parent, key in tried
    ]
    links = [(Link(reference=each), ParentTable([sources[each.table]])) for each in references]
    for ((column, parent, key), agree), found in zip(
        tried.items(), Join(spark, sources[name], links).stats() if links else [], strict=True
    ):
        if found.children and (orphans := found.orphans / (found.orphans + found.children)) <= MAX_ORPHAN_SHARE[agree]:
            yield (not agree, orphans, -sources[parent].rows), name, column, parent, key, orphans


def _names_agree(table: str, column: str, parent: str, key: str) -> bool:
    """Whether the names suggest a reference, as in customer_id to customers.id or o_custkey to customer.c_custkey."""
    own, theirs = _words_without_prefix(column, table), _words_without_prefix(key, parent)
    stems = {
        words_of(parent),
        re.sub(r"ies$", "y", words_of(parent)),
        *(words_of(parent).removesuffix(end) for end in ("s", "es")),
    }
    if re.fullmatch(KEY_WORDS, theirs):  # every table may have an id
        return any(f" {own}".endswith((f" {stem} {theirs}", f" {stem}{theirs}", f" {stem}")) for stem in stems)
    return f" {own}".endswith(f" {theirs}") and (own != "name" or own in stems)


def _words_without_prefix(column: str, table: str) -> str:
    """Return the words of a column's name, without a prefix of its table's initials."""
    first, _, rest = words_of(column).partition(" ")
    return rest if rest and len(first) <= 2 and first[0] == table[0].lower() else words_of(column)


def _with_ancestors(name: str, proposals: Mapping[str, Proposal]) -> set[str]:
    return {name}.union(*(_with_ancestors(parent, proposals) for parent, *_ in proposals[name].references.values()))


def _composite_key(
    spark: SparkSession, source: Dataset, main: list[str], columns: dict[str, ColumnProfile]
) -> list[str]:
    """Return the main foreign key and a line number, if they are unique together."""
    lines = [
        name
        for name, each in columns.items()
        if re.search(LINE_WORDS, words_of(name)) and values.max_exact_integer(each.encoder.field.type)
    ]
    key = main + lines[:1]
    return key if len(key) == 2 and count_repeats(spark, [source], [key]) == [0] else []
