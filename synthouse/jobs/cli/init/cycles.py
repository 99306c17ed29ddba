"""Keeps a proposed config's cycles breakable: each needs a foreign key that can be filled in last."""

from collections.abc import Mapping

from synthouse.jobs.cli.init.keys import ForeignKey, TableKeys, ancestors, referred_keys


def leave_out_unbreakable_cycles(keys: Mapping[str, TableKeys]) -> dict[str, set[str]]:
    """Remove one foreign key from each cycle in which none can be filled in last, self-references included.

    Return the parents that each table must be generated after, whichever main parents are chosen.
    """
    earlier: dict[str, set[str]] = {table: set() for table in keys}
    for table, own in keys.items():
        for key in list(own.foreign_keys):
            if _can_be_filled_last(table, key, keys):
                continue
            if key.parent == table or table in ancestors(key.parent, earlier):
                own.foreign_keys.remove(key)
                own.add_note(
                    f"The foreign key ({', '.join(key.columns)}) to {key.parent} is left out, "
                    "because it closes a cycle and has no column that is in no other key."
                )
            else:
                earlier[table].add(key.parent)
    return earlier


def _can_be_filled_last(table: str, key: ForeignKey, keys: Mapping[str, TableKeys]) -> bool:
    shared = {column for other in keys[table].foreign_keys if other != key for column in other.columns}
    referred = {column for columns in referred_keys(table, keys) for column in columns}
    return not set(key.columns) <= {*shared, *referred, *keys[table].primary_key}
