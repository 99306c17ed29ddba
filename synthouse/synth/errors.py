"""Errors that a retry cannot mend. Their messages name the cause and never quote a row."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches


class SynthouseError(Exception):
    exit_code = 1


class InputError(SynthouseError):
    """The config, the source, the target or the machine needs mending."""

    exit_code = 2


class RefusedError(SynthouseError):
    """The audit refused a batch."""

    exit_code = 3


class Skipped(Exception):
    """There is nothing to do, and the config says that this is no fault."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else the first few."""
    names = list(known)
    if close := get_close_matches(wrong, names):
        nearest = max(close, key=lambda name: SequenceMatcher(None, wrong, name).quick_ratio())  # forgives a swap
        return f"Did you mean {nearest!r}?"
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."
