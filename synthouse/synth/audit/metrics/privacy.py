"""Whether the synthetic rows know more of the rows that were trained on than of the holdout's.

Chance alone decided which real subjects are in the holdout. So an honest table leans to neither, whatever duplicates or
clusters the source has, and each test measures that lean.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_each, hash_values
from synthouse.synth.audit.metrics.encoded_table import AuditTables, EncodedTable
from synthouse.synth.audit.metrics.neighbours import Cells, Neighbourhood, Space
from synthouse.synth.audit.metrics.noise import FEWEST_ROWS, auc_by_subject, rate_against, rows_each, unmeasured
from synthouse.synth.audit.metrics.results import Chart, Figure
from synthouse.synth.privacy.policy import Policy

ROW_TESTS = ("exact_copies", "near_copies", "nearest_share", "membership", "outlier_membership")
PROBES = 10_000  # synthetic rows, each compared with every real one
TARGETS = 2500  # real rows on each side of an inference
PAPER_PROBES = 1500
NEAR = 0.2  # of the distance to the second nearest row
OUTLIERS = 0.2
BINS = 30


@dataclass(frozen=True)
class Privacy:
    trio: AuditTables
    sample: EncodedTable  # all that was trained on, of which `trio.real` is a fair draw
    odds: Floats  # for the sample's rows and then the holdout's: the chance of being in the sample, given its stratum
    policy: Policy = field(default_factory=Policy)  # says which rows are so common that they are nobody's own

    def figures(self) -> Iterator[Figure]:
        yield self._exact_copies()
        yield from self._near_copies()
        yield from self._membership()

    def attribute_inference(self, name: str) -> Figure:
        """Knowing a row's other columns, take the nearest synthetic row's category or twentieth."""
        known, truth = self.trio.only(set(self.sample.names) - {name}), self.trio.only({name})
        space = Space(known.real)
        search = Neighbourhood(space.place(known.synthetic))

        def hits(asked: EncodedTable, answers: EncodedTable) -> tuple[int, int]:
            cells = search.nearest(space.place(asked[:TARGETS]), 1)[1]
            return (truth.synthetic.codes[0, search.cells.first[cells]] == answers.codes[0, :TARGETS]).sum(), len(cells)

        trained_on, held_out = hits(known.real, truth.real), hits(known.holdout, truth.holdout)
        design_effect = (
            max(rows_each(sheet.subjects[:TARGETS]) for sheet in truth[:2]) if self._is_cut_by_subject else 1
        )
        return rate_against("attribute_inference", name, *trained_on, *held_out, design_effect)

    def distances(self) -> tuple[list[Figure], Chart]:
        """The paper's fifth percentiles of the distance to the closest record, and of its ratio to the next."""
        sample, few = Neighbourhood(self._space.place(self.sample)), self.trio.first(PAPER_PROBES)
        made, held, real = map(self._space.place, (few.synthetic, few.holdout, few.real))
        to_real, from_holdout = sample.nearest(made, 2)[0], sample.nearest(held, 2)[0]
        within = self._synthetic.nearest(made, 3)[0][:, 1:], sample.nearest(real, 3)[0][:, 1:]
        figures = [
            Figure(
                name=name, about=about, value=np.quantile(measure(one), 0.05), real=np.quantile(measure(other), 0.05)
            )
            for name, measure in (("DCR", lambda found: found[:, 0]), ("NNDR", _ratios))
            for about, (one, other) in (("to the training rows", (to_real, from_holdout)), ("within the table", within))
        ]
        top = max(float(np.quantile(found[:, 0], 0.95)) for found in (to_real, from_holdout)) or 1
        made_shares, held_shares = (
            (np.histogram(found[:, 0].clip(max=top), BINS, (0, top))[0] / len(found)).tolist()
            for found in (to_real, from_holdout)
        )
        return figures, Chart(labels=["0", f"{top:.3g} or more"], real=held_shares, synthetic=made_shares)

    @cached_property
    def _space(self) -> Space:
        return Space(self.trio.real)

    @cached_property
    def _real(self) -> Neighbourhood:
        return Neighbourhood(np.vstack([self._space.place(sheet) for sheet in (self.sample, self.trio.holdout)]))

    @cached_property
    def _synthetic(self) -> Neighbourhood:
        return Neighbourhood(self._space.place(self.trio.synthetic))

    @cached_property
    def _subjects(self) -> Ints:
        return np.r_[self.sample.subjects, self.trio.holdout.subjects]

    @cached_property
    def _is_cut_by_subject(self) -> bool:
        """Another tool's holdout may have been cut by rows. Chance then chose each row on its own."""
        return not np.isin(self.trio.holdout.subjects, self.sample.subjects).any()

    @cached_property
    def _units(self) -> int:
        """How many times chance chose a side."""
        return len(pd.unique(self._subjects) if self._is_cut_by_subject else self._subjects)

    @cached_property
    def _usual_rows(self) -> float:
        """The mean number of a subject's rows. Counting no subject for more keeps a few large ones from deciding."""
        return len(self._subjects) / self._units if self._is_cut_by_subject else np.inf

    @cached_property
    def _balance(self) -> Floats:
        """A weight for each real row, with a mean of 1."""
        codes = pd.factorize(self._subjects)[0]
        weights = np.minimum(1, self._usual_rows / np.bincount(codes))[codes]
        return np.asarray(weights / weights.mean())

    def _targets(self, sheet: EncodedTable) -> EncodedTable:
        earlier_rows = pd.Series(sheet.subjects).groupby(sheet.subjects, sort=False).cumcount().to_numpy()
        return sheet[np.flatnonzero(earlier_rows < self._usual_rows)[:TARGETS]]

    def _exact_copies(self) -> Figure:
        cells, hashes = Cells(np.r_[self.sample.hashes, self.trio.holdout.hashes]), self.trio.synthetic.hashes
        found = np.searchsorted(cells.hashes, hashes).clip(max=len(cells.hashes) - 1)
        is_copy = (cells.hashes[found] == hashes) & ~self.policy.allows(cells.count(self._subjects), None)[found]
        return self._lean("exact_copies", cells, found[is_copy], len(hashes))

    def _near_copies(self) -> Iterator[Figure]:
        distances, found = self._real.nearest(self._space.place(self.trio.synthetic[:PROBES]), 2)
        yield self._lean("near_copies", self._real.cells, found[_ratios(distances) < NEAR], len(found))
        # Were the two tables of one size, an honest row would be nearer to either in half the cases.
        lean = self._lean("nearest_share", self._real.cells, found, len(found))
        yield lean.replace(
            value=max(0, min(1, (1 + lean.excess) / 2)), real=0.5, excess=lean.excess / 2, error=lean.error / 2
        )

    def _lean(self, name: str, cells: Cells, hit: Ints, rows: int) -> Figure:
        """Of `rows` synthetic ones, some hit these cells. The excess is the share of copies that would explain them."""
        trained, balance = np.arange(len(self.odds)) < len(self.sample), self._balance
        weights = (np.bincount(hit, minlength=len(cells.sizes)) / rows / cells.sizes)[cells.of_rows] * balance
        # The odds were counted in rows, and one side may have more of the rows that weigh little.
        odds = self.odds / (self.odds + (1 - self.odds) * balance[~trained].mean() / balance[trained].mean())
        value, held = min(1, weights @ trained), balance[~trained].sum() / len(balance)
        excess, spreads = weights @ (trained - odds) / held, np.sqrt(odds * (1 - odds))
        variance = np.sum((weights * spreads) ** 2)
        if self._is_cut_by_subject:  # a subject whose rows are all hit often, or all seldom, is on one side with them
            of_subjects = pd.Series((weights - weights.mean() * balance) * spreads).groupby(self._subjects, sort=False)
            variance = max(variance, np.sum(of_subjects.sum() ** 2))
        # One hit more, so that finding none among few rows is not taken for certainty.
        variance += held * (1 - held) / min(rows, self._units) ** 2
        return Figure(
            name=name,
            value=value,
            real=max(0, round(value - excess, 12)),
            excess=excess,
            error=np.sqrt(variance) / held,
        )

    def _membership(self) -> Iterator[Figure]:
        """A row is taken for a member if a synthetic one lies close, compared with the nearest other real one."""
        members, others = self._targets(self.trio.real), self._targets(self.trio.holdout)
        points = np.vstack([self._space.place(members), self._space.place(others)])
        to_synthetic, isolation = self._synthetic.nearest(points, 1)[0][:, 0], self._real.nearest(points, 2)[0][:, 1]
        both = to_synthetic + isolation
        scores = np.divide(isolation, both, out=np.full(len(both), 0.5), where=both > 0)
        subjects = np.r_[members.subjects, others.subjects]
        is_member = np.arange(len(points)) < len(members)
        is_outlier = isolation >= np.quantile(isolation, 1 - OUTLIERS)
        for name, among in ("membership", np.ones(len(points), bool)), ("outlier_membership", is_outlier):
            sides = scores[among & is_member], scores[among & ~is_member]
            if min(map(len, sides)) < FEWEST_ROWS * OUTLIERS:
                yield from unmeasured(name)
                continue
            value, error = auc_by_subject(scores[among], is_member[among], subjects[among])
            yield Figure(name=name, value=value, real=0.5, excess=value - 0.5, error=error)


def made_up_values(name: str, policy: Policy, real: pa.Table, holdout: pa.Table, synthetic: pa.Table) -> Figure | None:
    """Of the values that one real subject alone has: whether training rows' come out more often than the holdout's."""
    made = hash_values(values.to_plain(synthetic[name]).drop_null())
    real, holdout = (rows.filter(~values.nulls(values.to_plain(rows[name]))) for rows in (real, holdout))
    cells = Cells(np.r_[hash_each(real[name]), hash_each(holdout[name])])
    own, held = policy.subjects_of(real, "real"), policy.subjects_of(holdout, "holdout")
    # If the holdout was cut by rows, only a value that one row has was as likely to fall on either side.
    is_single = (cells.sizes if np.isin(held, own).any() else cells.count(np.r_[own, held])) == 1
    own_share = cells.mean((np.arange(len(cells.of_rows)) < len(real)).astype(float))
    trained_on, held_out = (np.isin(cells.hashes[is_single & (own_share == side)], made) for side in (1, 0))
    if min(len(trained_on), len(held_out)) < FEWEST_ROWS:
        return None
    return rate_against("made_up_values", name, trained_on.sum(), len(trained_on), held_out.sum(), len(held_out))


def _ratios(distances: Floats) -> Floats:
    """Of the nearest distance to the next. A row that equals two real ones singles out neither."""
    return np.divide(distances[:, 0], distances[:, 1], out=np.ones(len(distances)), where=distances[:, 1] > 0)
