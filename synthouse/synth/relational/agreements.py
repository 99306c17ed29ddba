"""Columns of a child's row that equal columns of its parent, in all rows or in a share of them.

There are two kinds. A *match* decides which parent a row gets: a payment's customer is the customer of its rental. A
*repeat* decides a value: an invoice's billing country is the country of its customer.
"""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.storage.documents import Record

CERTAIN_SHARE = 0.999  # an agreement that holds in this share of the source's rows holds in all of the twin's
MIN_EVIDENCE = 10  # how many rows must agree that would not have agreed by chance
MIN_MATCH_EXCESS = 0.02  # a match must hold in this much more of the rows than it would by chance
MIN_REPEAT_RATE = 0.5  # a repeat must hold in this share of the rows that would not have agreed by chance


class Agreement(Record):
    """The child's columns `own` equal the parent's columns `theirs` in `share` of the rows that have a parent."""

    own: list[str]  # they may be joined columns of another parent
    theirs: list[str]  # they may be columns of the parent's ancestors
    share: float = 1
    is_certain: bool = True  # a row that cannot agree must not be written
    is_key: bool = False  # `own` is known to hold a key of the parent, so that it needs no search

    def together_with(self, other: "Agreement") -> "Agreement":
        """Return this agreement, narrowed to the parents that also fulfil `other`."""
        return self.replace(own=self.own + other.own, theirs=self.theirs + other.theirs, is_key=False)

    def rows_to_change(self, agree: Flags, counted: Flags, draws: Floats, able: Flags | bool = True) -> Flags:
        """Choose just enough rows that do not `agree` for the `counted` rows to reach the share.

        They are those with the lowest `draws`, from 0 to 1, among the rows that are `able` to change.
        """
        wrong = counted & ~agree & able
        missing = self.share * counted.sum() - (counted & agree).sum()
        return wrong if self.is_certain else wrong & (draws * wrong.sum() < missing)


@dataclass(frozen=True)
class AgreementCounts:
    """In how many rows an agreement holds, and in how many it would if each row had a random row's parent."""

    rows: int
    agreeing: int
    by_chance: int

    @staticmethod
    def of(own: Ints, theirs: Ints) -> "AgreementCounts":
        """Count, given the hashes of both sides in the rows that have a parent."""
        shuffled = theirs[np.random.default_rng(0).permutation(len(theirs))]
        return AgreementCounts(len(own), int((own == theirs).sum()), int((own == shuffled).sum()))

    def merge(self, other: "AgreementCounts") -> "AgreementCounts":
        return AgreementCounts(self.rows + other.rows, self.agreeing + other.agreeing, self.by_chance + other.by_chance)

    @property
    def share(self) -> float:
        return self.agreeing / max(self.rows, 1)

    @property
    def excess(self) -> int:
        """The number of rows that agree beyond chance."""
        return self.agreeing - self.by_chance

    @property
    def shows_match(self) -> bool:
        """Whether the rows agree more than by chance. If all agree, then even a few rows are enough to go by."""
        noise = 4 * math.sqrt(self.agreeing + self.by_chance) * math.sqrt(1 - self.by_chance / max(self.rows, 1))
        is_small = 0 < self.rows < MIN_EVIDENCE
        is_total = self.agreeing == self.rows and (is_small or self.excess > 0)
        return is_total or self.excess > max(noise, MIN_MATCH_EXCESS * self.rows)

    @property
    def shows_repeat(self) -> bool:
        return self.excess >= max(MIN_EVIDENCE, MIN_REPEAT_RATE * (self.rows - self.by_chance))

    def fitted(self, agreement: Agreement) -> Agreement:
        is_certain = self.share >= CERTAIN_SHARE and self.excess >= MIN_EVIDENCE
        return agreement.replace(share=self.share, is_certain=is_certain)


def fit_matches(required: list[Agreement], measured: list[tuple[Agreement, AgreementCounts]]) -> list[Agreement]:
    """Return the matches that a generated row follows, in the order in which they are applied.

    `required` are those that overlapping foreign keys impose, and `measured` are the candidates. All certain matches
    become one. The others follow it, the most specific first, because they often bring about the less specific ones.
    """
    ranked = sorted(measured, key=lambda pair: pair[1].by_chance / max(pair[1].rows, 1))
    found = [counts.fitted(agreement) for agreement, counts in ranked if counts.shows_match]
    certain = [*required, *(each for each in found if each.is_certain)]
    partial = [each for each in found if not each.is_certain]
    if named := [each for each in required or certain if each.is_key]:
        return named[:1]  # it leaves no choice of parent
    if not certain:
        return partial
    whole = reduce(Agreement.together_with, certain)
    return [whole, *(each.together_with(whole) for each in partial)]
