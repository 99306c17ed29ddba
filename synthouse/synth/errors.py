"""Errors that a retry cannot fix. Their messages name the cause and never quote a row."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches


class SynthouseError(Exception):
    """The base class of expected failures. The command line prints the message and exits with `exit_code`."""

    exit_code = 1


class InputError(SynthouseError):
    """The user has to fix something in the config, the source, the target or the machine."""

    exit_code = 2


class TooSmall(InputError):
    """A table has so few rows or subjects that nothing may be learned from it."""


class NothingCommon(InputError):
    """A column, or a declared combination, must keep its values, and none is common enough to be stored."""


class RefusedError(SynthouseError):
    """The audit refused a batch of synthetic rows."""

    exit_code = 3


class HeldBack(SynthouseError):
    """A batch is not published, because a table that it is tied to has failed."""


class Skipped(Exception):
    """A table has nothing to do in this run, and the config says that this is not an error."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the known name closest to `wrong`, or else lists the first few known names."""
    names = list(known)
    if close := get_close_matches(wrong, names):
        # quick_ratio ignores the order of characters, so a name with two swapped letters is a perfect match.
        nearest = max(close, key=lambda name: SequenceMatcher(None, wrong, name).quick_ratio())
        return f"Did you mean {nearest!r}?"
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
