"""Runs every metric that compares synthetic rows with real ones, on a bounded number of rows from each table."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.audit.gate import AuditSettings
from synthouse.synth.audit.metrics import fidelity, learners
from synthouse.synth.audit.metrics.associations import associations
from synthouse.synth.audit.metrics.behaviour import behaviour
from synthouse.synth.audit.metrics.charts import column_charts
from synthouse.synth.audit.metrics.classes import ClassShift
from synthouse.synth.audit.metrics.combinations import Combinations
from synthouse.synth.audit.metrics.encoded_table import AuditTables, Axis, EncodedTable
from synthouse.synth.audit.metrics.exceptions import exception_rates
from synthouse.synth.audit.metrics.histories import Histories, history_copies, history_detector
from synthouse.synth.audit.metrics.noise import MIN_ROWS, unmeasured, worst
from synthouse.synth.audit.metrics.privacy import ROW_TESTS, Privacy, is_cut_by_subject, made_up_values
from synthouse.synth.audit.metrics.results import Associations, Behaviour, Chart, ColumnComparison, Figure, Measurements
from synthouse.synth.audit.metrics.row_limits import MAX_REAL_ROWS, MAX_SYNTHETIC_ROWS, row_limit
from synthouse.synth.columns import MadeUp
from synthouse.synth.history.structure import HISTORY
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.sampling.strata import NO_STRATUM, Strata, bands_of
from synthouse.synth.seeds import derive
from synthouse.synth.settings import TableSettings

PAIRED_COLUMNS = 200  # the most columns that the pairs and the learners use
PAIRED_ROWS = 40_000
WORST_PAIRS = 10  # how many pairs the report lists
# Rows are thinned against this quantile of the weights and not their maximum, because a tiny stratum's weight can be
# far off.
WEIGHT_QUANTILE = 0.9


@dataclass(frozen=True)
class RealRows:
    """The real rows that an audit compares with: the training sample and the holdout, each in random order."""

    sample: pa.Table
    holdout: pa.Table
    weights: Floats  # how many of the source's rows each sample row stands for
    sample_chances: Floats  # see `Privacy.sample_chances`
    is_unseen: bool = True  # whether the generator is known not to have seen the holdout
    histories: tuple[pa.Table, pa.Table] | None = None  # both tables as they were drawn, with their `HISTORY` column

    @staticmethod
    def of(profile: Profile, strata: Strata, sample: pa.Table, holdout: pa.Table) -> "RealRows":
        """Shuffle both tables, cut them to the audit's limits, and weigh the rows by their strata's sampling rates."""
        rng, limit = np.random.default_rng(derive("real rows")), row_limit(MAX_REAL_ROWS, profile)
        histories = (sample[:limit], holdout[:limit]) if HISTORY in sample.column_names else None
        flat = (rows.select([name for name in rows.column_names if name != HISTORY]) for rows in (sample, holdout))
        sample, holdout = (rows.take(rng.permutation(len(rows))[:limit]) for rows in flat)
        sample_strata, holdout_strata = (
            strata.find(bands_of(rows, profile.select(strata.columns))) for rows in (sample, holdout)
        )
        # Rows that belong to no stratum are never generated, so they are not compared either.
        has_stratum = holdout_strata != NO_STRATUM
        holdout, holdout_strata = holdout.filter(has_stratum), holdout_strata[has_stratum]
        rates = np.bincount(sample_strata, minlength=len(strata.rows)) / strata.rows
        weights = 1 / rates[sample_strata]
        rates = rates[np.r_[sample_strata, holdout_strata]]
        chances = rates / (rates + len(holdout_strata) / sum(strata.rows))
        return RealRows(sample, holdout, weights, chances, histories=histories)

    @property
    def together(self) -> pa.Table:
        """The sample's rows, followed by the holdout's."""
        return pa.concat_tables([self.sample, self.holdout.cast(self.sample.schema)])

    def with_holdout(
        self, external: pa.Table, profile: Profile, strata: Strata, whole: pa.Table | None = None
    ) -> "RealRows":
        """Return the real rows for auditing another tool's table, whose holdout is `external`.

        That tool learned from this sample and this holdout alike, so together they become the sample. `whole` has whole
        histories of the external holdout.
        """
        histories = (pa.concat_tables(self.histories), whole) if self.histories and whole is not None else None
        return replace(RealRows.of(profile, strata, self.together, external), histories=histories)

    def unseen_subjects(self, external: pa.Table, policy: Policy) -> pa.Table:
        """Return rows of subjects that the profile has not seen, as the baseline for the validity checks.

        That is another tool's holdout `external` if it was cut by subject. One that was cut by rows shares its subjects
        with the sample, and then this holdout is returned instead.
        """
        if is_cut_by_subject(
            policy.main_subject_hashes(self.sample, "real"), policy.main_subject_hashes(external, "holdout")
        ):
            return external
        return self.holdout

    @cached_property
    def representative(self) -> Ints:
        """The positions of sample rows that together have the source's shares of the strata."""
        return self.representative_among(np.ones(len(self.sample), bool))

    def representative_among(self, chosen: Flags) -> Ints:
        """Thin the `chosen` sample rows back to the source's shares of the strata, and return their positions."""
        weights = self.weights[chosen]
        full_weight = np.quantile(weights, WEIGHT_QUANTILE, weights=weights, method="inverted_cdf")
        is_kept = np.random.default_rng(derive("fair")).random(len(weights)) * full_weight < weights
        return np.flatnonzero(chosen)[is_kept]


@dataclass(frozen=True)
class Comparison:
    """Compares one synthetic table with the real rows. `measure` returns the results."""

    profile: Profile
    settings: TableSettings
    audit: AuditSettings
    real: RealRows
    synthetic: pa.Table  # in random order
    shift: ClassShift | None = None  # set if the batch was rebalanced
    # The privacy figures of an earlier audit, if the generator was trained on other rows than these.
    inherited: list[Figure] | None = None
    histories: pa.Table | None = None  # whole synthetic histories, with their `HISTORY` column

    def measure(self, validity: list[Figure]) -> Measurements:
        """Run the metrics, and return their results together with the `validity` figures that the caller has."""
        rows = {"synthetic": len(self.synthetic), "training": len(self.real.sample), "holdout": len(self.real.holdout)}
        if not self._axes:
            return Measurements(rows=rows, checked=[*validity, *self._privacy_figures()])
        columns, pairs = fidelity.column_figures(self._tables), fidelity.pair_figures(self._paired)
        by_column, by_pair = self._by_class(self.shift) if self.shift else ([], [])
        real_matrix, synthetic_matrix = (matrix.round(3).tolist() for matrix in self._associations)
        synthetic = self._tables.synthetic
        charts = map(column_charts, synthetic.axes, synthetic.numbers, synthetic.codes)
        return Measurements(
            rows=rows,
            checked=[
                *validity,
                *self._privacy_figures(),
                *(worst(figures) for figures in (columns + by_column, pairs + by_pair) if figures),
                *self._across_tables(),
                *self._exceptions(),
                *(learners.detector(self._paired) if self._wants("detector") else []),
                *(
                    history_detector(*self._histories)
                    if self._histories and self._wants("history_detector") and not self.shift
                    else []
                ),
                *self._utility(),
            ],
            paper=self.paper(),
            columns=[
                ColumnComparison(figure=figure, histogram=histogram, bars=bars)
                for figure, (histogram, bars) in zip(columns, charts, strict=True)
            ],
            pairs=sorted(pairs + by_pair, key=lambda figure: figure.severity, reverse=True)[:WORST_PAIRS],
            associations=Associations(columns=self._paired.real.names, real=real_matrix, synthetic=synthetic_matrix),
            distances=self._distances[1],
            behaviour=self._behaviour(),
        )

    def _behaviour(self) -> Behaviour:
        real, whole = self.real.sample.take(self.real.representative), self.real.histories
        histories = (pa.concat_tables(whole), self.histories) if whole and self.histories is not None else None
        return behaviour(self.profile, (real, self.synthetic), histories)

    def paper(self) -> list[Figure]:
        """Return the CTAB-GAN paper's measures. They are reported, and no check depends on them."""
        return [*self._similarity(), *self._distances[0], *self._paper_utility()]

    @cached_property
    def _axes(self) -> list[Axis]:
        """The table's own columns. Joined columns are left out, since a parent's values are no secret of its child."""
        return [axis for axis in Axis.all_of(self.profile) if axis.name not in self.profile.joined_columns]

    def _across_tables(self) -> list[Figure]:
        """Return the figure of the worst pair of one of the table's own columns and one joined column."""
        joined = [axis for axis in Axis.all_of(self.profile) if axis.name in self.profile.joined_columns]
        if not joined or self.shift:
            return []
        real = self.real.sample.take(self.real.representative[:PAIRED_ROWS])
        arrow_tables = real, self.real.holdout[:PAIRED_ROWS], self.synthetic[:PAIRED_ROWS]
        sides = zip(arrow_tables, AuditTables._fields, strict=True)
        tables = AuditTables(*(self._encode(rows, side, joined + self._paired.real.axes) for rows, side in sides))
        pairs = zip(combinations(tables.real.names, 2), fidelity.pair_figures(tables), strict=True)
        across = [figure for names, figure in pairs if len(self.profile.joined_columns.intersection(names)) == 1]
        return [worst(across).replace(name="associations")]

    def _exceptions(self) -> list[Figure]:
        """Return the figure of the rules with exceptions. Rebalancing changes their rates on purpose."""
        real = self.real.sample.take(self.real.representative[:MAX_SYNTHETIC_ROWS])
        return [] if self.shift else exception_rates(self.profile, real, self.synthetic)

    def _encode(self, rows: pa.Table, side: str, axes: list[Axis]) -> EncodedTable:
        return EncodedTable.of(rows, axes, self.profile.policy.main_subject_hashes(rows, side))

    @cached_property
    def _sample(self) -> EncodedTable:
        return self._encode(self.real.sample, "real", self._axes)

    @cached_property
    def _as_generated(self) -> AuditTables:
        """The encoded tables: the representative sample rows, the holdout, and the batch as it was generated."""
        holdout = self._encode(self.real.holdout, "holdout", self._axes)
        synthetic = self._encode(self.synthetic, "synthetic", self._axes)
        return AuditTables(self._sample[self.real.representative], holdout, synthetic)

    @cached_property
    def _tables(self) -> AuditTables:
        """The encoded tables, with a rebalanced batch thinned so that all three have the same shares of classes."""
        if self.shift is None:
            return self._as_generated
        in_sample, in_holdout = map(self.shift.in_batch, (self.real.sample, self.real.holdout))
        if not in_sample.any():  # the sample has none of the batch's classes, so all of it is used
            in_sample = ~in_sample
        return self._among(in_sample, in_holdout, self.shift.at_source_shares(self.synthetic))

    def _among(self, in_sample: Flags, in_holdout: Flags, in_batch: Flags) -> AuditTables:
        """Return the encoded tables, restricted to the flagged rows of the sample, the holdout and the batch."""
        return AuditTables(
            self._sample[self.real.representative_among(in_sample)],
            self._as_generated.holdout[in_holdout],
            self._as_generated.synthetic[in_batch],
        )

    def _by_class(self, shift: ClassShift) -> tuple[list[Figure], list[Figure]]:
        """Return a rebalanced batch's figures within each class: those of the columns, and those of the pairs.

        The first of the columns' figures compares the classes' shares with those that were asked for.
        """
        classes = [shift.classes(rows) for rows in (self.real.sample, self.real.holdout, self.synthetic)]
        columns = [fidelity.share_figure(shift.encoder.name, shift.wanted, shift.counts(self.synthetic))]
        pairs = []
        for each, name in shift.compared(self.real.sample, self.synthetic):
            tables = self._among(*(row_classes == each for row_classes in classes))
            where = f" where {shift.encoder.name} is {name}"
            columns += [figure.replace(about=figure.about + where) for figure in fidelity.column_figures(tables)]
            pairs += [figure.replace(about=figure.about + where) for figure in fidelity.pair_figures(self._cut(tables))]
        return columns, pairs

    @cached_property
    def _paired(self) -> AuditTables:
        """The tables on which pairs of columns are compared."""
        return self._cut(self._tables)

    def _cut(self, tables: AuditTables) -> AuditTables:
        """Cut the tables to so few rows and columns that every pair of columns can be compared. The label stays."""
        names = self._sample.names
        spread = np.linspace(0, len(names) - 1, PAIRED_COLUMNS).round().astype(int)
        return tables.first(PAIRED_ROWS).only({names[index] for index in spread} | {self._label or names[0]})

    @cached_property
    def _label(self) -> str | None:
        """The label, or None unless it is among the compared columns and there is another to predict it from."""
        return self.settings.label if self.settings.label in self._sample.names and len(self._axes) > 1 else None

    @cached_property
    def _privacy(self) -> Privacy:
        return Privacy(self._as_generated, self._sample, self.real.sample_chances, self.profile.policy.for_audit())

    @cached_property
    def _distances(self) -> tuple[list[Figure], Chart | None]:
        return self._privacy.distances() if self._can_test_privacy else ([], None)

    @property
    def _can_test_privacy(self) -> bool:
        has_rows = min(len(self.real.holdout), len(self.synthetic)) >= MIN_ROWS
        return has_rows and self.real.is_unseen and self.inherited is None

    def _wants(self, check: str) -> bool:
        return self.audit.level(check) != "off"

    def _untested(self, *checks: str) -> list[Figure]:
        """Return figures without a value for privacy checks that cannot be run, with the reason."""
        return unmeasured(*checks) if self.real.is_unseen else unmeasured(*checks, why="no holdout was given")

    def _privacy_figures(self) -> list[Figure]:
        if self.inherited is not None:
            return self.inherited
        copies = history_copies(self.profile, *self._histories) if self._histories else []
        return [*self._copying(), *copies, *self._made_up(), *self._real_people()]

    @cached_property
    def _histories(self) -> list[Histories]:
        """The whole histories of the sample, the holdout and the batch, or nothing if the table has none."""
        if self.real.histories is None or self.histories is None or not self._axes:
            return []
        tables = zip((*self.real.histories, self.histories), AuditTables._fields, strict=True)
        return [Histories.of(rows, self.profile, side) for rows, side in tables]

    def _real_people(self) -> list[Figure]:
        """Return the figure of `real_combinations`, unless that check is off."""
        if not self._wants("real_combinations"):
            return []
        unseen = len(self.real.holdout) if self.real.is_unseen else 0
        return Combinations(self.profile, self.settings, self.real.together, self.synthetic, unseen).figures()

    def _copying(self) -> list[Figure]:
        """Return the figures that test for copies of training rows. A table of public columns has none."""
        if all(self.settings.column(axis.name).public for axis in self._axes):
            return []
        can_infer = len(self._axes) > 1  # a value is inferred from the row's other columns
        sensitive = [name for name in self._sample.names if can_infer and self.settings.column(name).sensitive]
        if not self._can_test_privacy:
            return self._untested(*ROW_TESTS, "attribute_inference") if sensitive else self._untested(*ROW_TESTS)
        return [*self._privacy.figures(), *map(self._privacy.attribute_inference, sensitive)]

    def _made_up(self) -> list[Figure]:
        """Return the figure of the made-up column in which real values come out most, if there is such a column."""
        names = [name for name, encoder in self.profile.encoders.items() if isinstance(encoder, MadeUp)]
        names = [name for name in names if name not in self.profile.from_parents]
        if not (names and self._can_test_privacy):
            return self._untested("made_up_values") if names else []
        tables = self.real.sample.take(self.real.representative), self.real.holdout, self.synthetic
        figures = [figure for name in names if (figure := made_up_values(name, self.profile.policy, *tables))]
        return [worst(figures)] if figures else []

    @cached_property
    def _associations(self) -> tuple[Floats, Floats]:
        """The association matrices of the real rows and of the synthetic rows."""
        return associations(self._paired.real), associations(self._paired.synthetic)

    def _similarity(self) -> list[Figure]:
        """Return the paper's three distances from the real rows, each with the holdout's distance as its baseline."""
        real, holdout, synthetic = self._tables.first(PAIRED_ROWS)
        pairs = {
            name: (measure(real, synthetic), measure(real, holdout) if len(holdout) else None)
            for name, measure in (("JSD", fidelity.jensen_shannon), ("WD", fidelity.wasserstein))
        }
        real_matrix, synthetic_matrix = self._associations
        baseline = float(np.linalg.norm(associations(self._paired.holdout) - real_matrix)) if len(holdout) else None
        pairs["association distance"] = float(np.linalg.norm(synthetic_matrix - real_matrix)), baseline
        return [Figure(name=name, value=value, real=real) for name, (value, real) in pairs.items() if value is not None]

    def _utility(self) -> list[Figure]:
        """Return the utility figure. A rebalanced batch keeps its own shares here, as its users will train on it."""
        if not (self._label and self._wants("utility")):
            return []
        return learners.utility(self._cut(self._as_generated), self._label)

    def _paper_utility(self) -> list[Figure]:
        if not (self._label and self.audit.paper_classifiers):
            return []
        return list(learners.paper_utility(self._paired, self._label))
