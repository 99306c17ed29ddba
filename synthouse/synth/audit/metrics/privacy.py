"""Tests whether the synthetic rows reveal more about the training rows than about the holdout's.

Chance alone decided which real subjects are in the holdout. So an honest table is no closer to one side than to the
other, whatever duplicates or clusters the source has. Each test measures the *bias* towards the training rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_column, hash_values
from synthouse.synth.audit.metrics.encoded_table import AuditTables, EncodedTable
from synthouse.synth.audit.metrics.neighbours import DuplicateGroups, Neighbourhood, Space
from synthouse.synth.audit.metrics.noise import MIN_ROWS, auc_by_subject, rate_against, rows_per_subject, unmeasured
from synthouse.synth.audit.metrics.results import Chart, Figure
from synthouse.synth.privacy.policy import Policy

# The checks for which `Privacy.figures` yields a figure.
ROW_TESTS = ("exact_copies", "near_copies", "nearest_share", "membership", "outlier_membership")
QUERIES = 10_000  # the synthetic rows whose nearest real rows are searched
TARGETS = 2500  # the training rows, and the holdout rows, on which an inference is tried
PAPER_QUERIES = 1500  # the rows of each table on which the paper's distances are measured
NEAR = 0.2  # a near copy is closer to one real row than this share of its distance to the second nearest
OUTLIERS = 0.2  # the most isolated share of the real rows counts as outliers
BINS = 30


@dataclass(frozen=True)
class Privacy:
    """The privacy tests that compare the training rows with the holdout."""

    tables: AuditTables
    sample: EncodedTable  # all training rows, of which `tables.real` is a representative part
    # For the sample's rows and then the holdout's: the chance that a row of its stratum is in the sample, and not in
    # the holdout.
    sample_chances: Floats
    policy: Policy = field(default_factory=Policy)  # says which rows are too common to identify anybody

    def figures(self) -> Iterator[Figure]:
        """Yield a figure for each of ROW_TESTS."""
        yield self._exact_copies()
        yield from self._near_copies()
        yield from self._membership()

    def attribute_inference(self, name: str) -> Figure:
        """Return how much more often a sensitive column can be guessed for training rows than for the holdout's.

        The guess is the code (the category, or the twentieth) of the synthetic row that is nearest in the other
        columns.
        """
        known, truth = self.tables.only(set(self.sample.names) - {name}), self.tables.only({name})
        space = Space(known.real)
        search = Neighbourhood(space.embed(known.synthetic))

        def hits(asked: EncodedTable, answers: EncodedTable) -> tuple[int, int]:
            groups = search.nearest(space.embed(asked[:TARGETS]), 1)[1]
            guesses = truth.synthetic.codes[0, search.groups.first[groups]]
            return (guesses == answers.codes[0, :TARGETS]).sum(), len(guesses)

        trained_on, held_out = hits(known.real, truth.real), hits(known.holdout, truth.holdout)
        design_effect = 1.0
        if self._is_cut_by_subject:
            design_effect = max(rows_per_subject(table.subjects[:TARGETS]) for table in (truth.real, truth.holdout))
        return rate_against("attribute_inference", name, *trained_on, *held_out, design_effect)

    def distances(self) -> tuple[list[Figure], Chart]:
        """Return the CTAB-GAN paper's DCR and NNDR, and a histogram of the distances to the nearest training row.

        DCR is the distance to the closest record, and NNDR is its ratio to the distance to the second closest. The
        figures are their fifth percentiles.
        """
        sample, few = Neighbourhood(self._space.embed(self.sample)), self.tables.first(PAPER_QUERIES)
        synthetic, holdout, real = map(self._space.embed, (few.synthetic, few.holdout, few.real))
        to_real, from_holdout = sample.nearest(synthetic, 2)[0], sample.nearest(holdout, 2)[0]
        within = self._synthetic.nearest(synthetic, 3)[0][:, 1:], sample.nearest(real, 3)[0][:, 1:]
        figures = [
            Figure(
                name=name, about=about, value=np.quantile(measure(one), 0.05), real=np.quantile(measure(other), 0.05)
            )
            for name, measure in (("DCR", lambda found: found[:, 0]), ("NNDR", _ratios))
            for about, (one, other) in (("to the training rows", (to_real, from_holdout)), ("within the table", within))
        ]
        top = max(float(np.quantile(found[:, 0], 0.95)) for found in (to_real, from_holdout)) or 1
        synthetic_shares, holdout_shares = (
            (np.histogram(found[:, 0].clip(max=top), BINS, (0, top))[0] / len(found)).tolist()
            for found in (to_real, from_holdout)
        )
        return figures, Chart(labels=["0", f"{top:.3g} or more"], real=holdout_shares, synthetic=synthetic_shares)

    @cached_property
    def _space(self) -> Space:
        return Space(self.tables.real)

    @cached_property
    def _real(self) -> Neighbourhood:
        """The search over all real rows: the sample's and then the holdout's."""
        return Neighbourhood(np.vstack([self._space.embed(table) for table in (self.sample, self.tables.holdout)]))

    @cached_property
    def _synthetic(self) -> Neighbourhood:
        return Neighbourhood(self._space.embed(self.tables.synthetic))

    @cached_property
    def _subjects(self) -> Ints:
        """The subject of each real row: the sample's and then the holdout's."""
        return np.r_[self.sample.subjects, self.tables.holdout.subjects]

    @cached_property
    def _is_cut_by_subject(self) -> bool:
        return is_cut_by_subject(self.sample.subjects, self.tables.holdout.subjects)

    @cached_property
    def _units(self) -> int:
        """How many independent choices divided the real rows between the sides: one per subject, or one per row."""
        return len(pd.unique(self._subjects) if self._is_cut_by_subject else self._subjects)

    @cached_property
    def _row_cap(self) -> float:
        """The most rows that one subject counts for: the mean, so that a few large subjects cannot decide a test."""
        return len(self._subjects) / self._units if self._is_cut_by_subject else np.inf

    @cached_property
    def _row_weights(self) -> Floats:
        """A weight for each real row, with a mean of 1. It is lower in subjects with more rows than the cap."""
        codes = pd.factorize(self._subjects)[0]
        weights = np.minimum(1, self._row_cap / np.bincount(codes))[codes]
        return np.asarray(weights / weights.mean())

    def _targets(self, table: EncodedTable) -> EncodedTable:
        """Return the rows on which membership is guessed, with no subject above the cap."""
        earlier_rows = pd.Series(table.subjects).groupby(table.subjects, sort=False).cumcount().to_numpy()
        return table[np.flatnonzero(earlier_rows < self._row_cap)[:TARGETS]]

    def _exact_copies(self) -> Figure:
        """Return the bias among the synthetic rows that equal a real row which few subjects have."""
        groups = DuplicateGroups(np.r_[self.sample.hashes, self.tables.holdout.hashes])
        hashes = self.tables.synthetic.hashes
        found = np.searchsorted(groups.hashes, hashes).clip(max=len(groups.hashes) - 1)
        is_copy = (groups.hashes[found] == hashes) & ~self.policy.allows(groups.count(self._subjects), None)[found]
        return self._bias("exact_copies", groups, found[is_copy], len(hashes))

    def _near_copies(self) -> Iterator[Figure]:
        """Yield the figures of `near_copies` and `nearest_share`, which share one search."""
        distances, found = self._real.nearest(self._space.embed(self.tables.synthetic[:QUERIES]), 2)
        yield self._bias("near_copies", self._real.groups, found[_ratios(distances) < NEAR], len(found))
        # If the sample and the holdout were equally large, an honest row would be nearer to each in half the cases.
        bias = self._bias("nearest_share", self._real.groups, found, len(found))
        yield bias.replace(
            value=max(0, min(1, (1 + bias.excess) / 2)), real=0.5, excess=bias.excess / 2, error=bias.error / 2
        )

    def _bias(self, name: str, groups: DuplicateGroups, hit: Ints, rows: int) -> Figure:
        """Return the figure of how much more often synthetic rows hit training rows than chance explains.

        Of `rows` synthetic rows, some matched a group of equal real rows, and `hit` lists those groups. The excess is
        the share of the synthetic rows that would have to be copies to explain the bias.
        """
        trained, row_weights = np.arange(len(self.sample_chances)) < len(self.sample), self._row_weights
        weights = (np.bincount(hit, minlength=len(groups.sizes)) / rows / groups.sizes)[groups.of_rows] * row_weights
        # The chances were counted in unweighted rows, and one side may have more of the rows that weigh little.
        chances = self.sample_chances
        chances = chances / (chances + (1 - chances) * row_weights[~trained].mean() / row_weights[trained].mean())
        value, holdout_share = min(1, weights @ trained), row_weights[~trained].sum() / len(row_weights)
        excess, spreads = weights @ (trained - chances) / holdout_share, np.sqrt(chances * (1 - chances))
        variance = np.sum((weights * spreads) ** 2)
        if self._is_cut_by_subject:
            # All of a subject's rows are on one side, which adds noise if they are all hit often, or all seldom.
            deviations = pd.Series((weights - weights.mean() * row_weights) * spreads)
            variance = max(variance, np.sum(deviations.groupby(self._subjects, sort=False).sum() ** 2))
        # One hit is added, so that finding none among few rows is not taken for certainty.
        variance += holdout_share * (1 - holdout_share) / min(rows, self._units) ** 2
        return Figure(
            name=name,
            value=value,
            real=max(0, round(value - excess, 12)),
            excess=excess,
            error=np.sqrt(variance) / holdout_share,
        )

    def _membership(self) -> Iterator[Figure]:
        """Yield the AUC of guessing which real rows were trained on, among all rows and among the outliers.

        A row is taken for a training row if a synthetic row lies close to it, compared with the nearest other real row.
        """
        members, others = self._targets(self.tables.real), self._targets(self.tables.holdout)
        points = np.vstack([self._space.embed(members), self._space.embed(others)])
        to_synthetic, isolation = self._synthetic.nearest(points, 1)[0][:, 0], self._real.nearest(points, 2)[0][:, 1]
        both = to_synthetic + isolation
        scores = np.divide(isolation, both, out=np.full(len(both), 0.5), where=both > 0)
        subjects = np.r_[members.subjects, others.subjects]
        is_member = np.arange(len(points)) < len(members)
        is_outlier = isolation >= np.quantile(isolation, 1 - OUTLIERS)
        for name, among in ("membership", np.ones(len(points), bool)), ("outlier_membership", is_outlier):
            sides = scores[among & is_member], scores[among & ~is_member]
            if min(map(len, sides)) < MIN_ROWS * OUTLIERS:
                yield from unmeasured(name)
                continue
            value, error = auc_by_subject(scores[among], is_member[among], subjects[among])
            yield Figure(name=name, value=value, real=0.5, excess=value - 0.5, error=error)


def is_cut_by_subject(training_subjects: Ints, holdout_subjects: Ints) -> bool:
    """Return whether no subject has rows on both sides, given the subject of each row.

    Another tool's holdout may have been cut by rows. Chance then chose the side of each row on its own.
    """
    return not np.isin(holdout_subjects, training_subjects).any()


def made_up_values(name: str, policy: Policy, real: pa.Table, holdout: pa.Table, synthetic: pa.Table) -> Figure | None:
    """Return how much more often the training rows' values of a made-up column come out than the holdout's.

    Only values that a single real subject has are counted. Return None if either side has too few of them.
    """
    generated = hash_values(values.to_plain(synthetic[name]).drop_null())
    real, holdout = (rows.filter(~values.nulls(values.to_plain(rows[name]))) for rows in (real, holdout))
    groups = DuplicateGroups(np.r_[hash_column(real[name]), hash_column(holdout[name])])
    real_subjects, holdout_subjects = (
        policy.main_subject_hashes(real, "real"),
        policy.main_subject_hashes(holdout, "holdout"),
    )
    if is_cut_by_subject(real_subjects, holdout_subjects):
        is_single = groups.count(np.r_[real_subjects, holdout_subjects]) == 1
    else:  # only a value that one row has was as likely to fall on either side
        is_single = groups.sizes == 1
    training_share = groups.mean((np.arange(len(groups.of_rows)) < len(real)).astype(float))
    trained_on, held_out = (np.isin(groups.hashes[is_single & (training_share == side)], generated) for side in (1, 0))
    if min(len(trained_on), len(held_out)) < MIN_ROWS:
        return None
    return rate_against("made_up_values", name, trained_on.sum(), len(trained_on), held_out.sum(), len(held_out))


def _ratios(distances: Floats) -> Floats:
    """Return the ratio of each nearest distance to the second nearest.

    It is 1 for a row that equals two real rows, which singles out neither.
    """
    return np.divide(distances[:, 0], distances[:, 1], out=np.ones(len(distances)), where=distances[:, 1] > 0)
