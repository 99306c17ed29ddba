"""Decides whose rows a related table holds: those of which table are its subjects.

A table's subject is the topmost table on its chain of main parents that is not a lookup table. A table that names a
`privacy.subject` ends the chain.
"""

from collections.abc import Mapping

from synthouse.pipeline.tables.foreign_keys import ForeignKeys
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.table_kinds import holds_people, looks_like_lookup

MIN_PEOPLE_PER_PARENT = 10  # a parent that is not a person is no subject of the people under it if it has this many


def subject_tables(keys: ForeignKeys, rows: Mapping[str, int]) -> dict[str, str | None]:
    """Return the subject of each table: itself, an ancestor, or None for a copy and for a lookup table."""
    found: dict[str, str | None] = {}

    def is_tiny(name: str) -> bool:
        return rows[name] < 2 * Policy.of(keys.tables[name]).min_count

    def are_people(name: str) -> bool:
        return holds_people(name, keys.schemas[name])

    def is_own_subject_under(name: str, above: str) -> bool:
        """People are their own subjects under their few sales agents, or under the offices in which they work."""
        is_shared = not are_people(above) and rows[name] >= MIN_PEOPLE_PER_PARENT * rows[above]
        return are_people(name) and not keys.tables[above].privacy.subject and (is_tiny(above) or is_shared)

    for name, table in keys.tables.items():
        main = keys.main(name)
        above = found[main.parent] if main else None
        if table.privacy.subject is not None:
            found[name] = name
        elif above and not is_own_subject_under(name, above):
            found[name] = above
        else:
            is_lookup = looks_like_lookup(name, keys.schemas[name], rows[name]) or (
                is_tiny(name) and not are_people(name)
            )
            found[name] = None if table.is_copied or is_lookup else name
    return found
