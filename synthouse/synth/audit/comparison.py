"""Every metric that needs real rows, on a bounded draw from each table."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.audit.gate import AuditSettings
from synthouse.synth.audit.metrics import fidelity, learners
from synthouse.synth.audit.metrics.associations import associations
from synthouse.synth.audit.metrics.charts import column_charts
from synthouse.synth.audit.metrics.classes import ClassShift
from synthouse.synth.audit.metrics.combinations import Combinations
from synthouse.synth.audit.metrics.encoded_table import AuditTables, Axis, EncodedTable
from synthouse.synth.audit.metrics.noise import FEWEST_ROWS, unmeasured, worst
from synthouse.synth.audit.metrics.privacy import ROW_TESTS, Privacy, made_up_values
from synthouse.synth.audit.metrics.results import Associations, Chart, ColumnComparison, Figure, Measurements
from synthouse.synth.audit.metrics.row_limits import MOST_REAL_ROWS, most_rows
from synthouse.synth.columns import MadeUp
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.sampling.strata import NO_STRATUM, Strata, bands_of
from synthouse.synth.seeds import derive
from synthouse.synth.settings import TableSettings

PAIRED_COLUMNS = 200  # of a wider table, pairs and learners see this many
PAIRED_ROWS = 40_000
WORST_PAIRS = 10
USUAL_WEIGHT = 0.9  # a quantile, because a tiny stratum's weight can be far off


@dataclass(frozen=True)
class RealRows:
    """Both tables are in random order."""

    sample: pa.Table
    holdout: pa.Table
    weights: Floats  # how many of the source's rows each of the sample's stands for
    odds: Floats  # see Privacy
    is_unseen: bool = True  # whether the generator is known not to have seen the holdout

    @staticmethod
    def of(profile: Profile, strata: Strata, sample: pa.Table, holdout: pa.Table) -> "RealRows":
        rng, most = np.random.default_rng(derive("real rows")), most_rows(MOST_REAL_ROWS, profile)
        sample, holdout = (rows.take(rng.permutation(len(rows))[:most]) for rows in (sample, holdout))
        own, held = (strata.find(bands_of(rows, profile.select(strata.columns))) for rows in (sample, holdout))
        holdout, held = holdout.filter(held != NO_STRATUM), held[held != NO_STRATUM]  # such rows are not generated
        rates = np.bincount(own, minlength=len(strata.rows)) / strata.rows
        weights, rates = 1 / rates[own], rates[np.r_[own, held]]
        return RealRows(sample, holdout, weights, rates / (rates + len(held) / sum(strata.rows)))

    @property
    def together(self) -> pa.Table:
        return pa.concat_tables([self.sample, self.holdout.cast(self.sample.schema)])

    def with_holdout(self, given: pa.Table, profile: Profile, strata: Strata) -> "RealRows":
        """For another tool's table: it learned from our sample and our holdout alike, and `given` is its holdout."""
        return RealRows.of(profile, strata, self.together, given)

    def strangers(self, given: pa.Table, policy: Policy) -> pa.Table:
        """Rows of subjects that the profile has not seen. A holdout that was cut by rows holds no such subjects."""
        is_known = np.isin(policy.subjects_of(given, "holdout"), policy.subjects_of(self.sample, "real"))
        return self.holdout if is_known.any() else given

    @cached_property
    def fair(self) -> Ints:
        return self.fair_among(np.ones(len(self.sample), bool))

    def fair_among(self, chosen: Flags) -> Ints:
        """Rows of the sample that have the source's shares of the strata."""
        weights = self.weights[chosen]
        usual = np.quantile(weights, USUAL_WEIGHT, weights=weights, method="inverted_cdf")
        return np.flatnonzero(chosen)[np.random.default_rng(derive("fair")).random(len(weights)) * usual < weights]


@dataclass(frozen=True)
class Comparison:
    profile: Profile
    settings: TableSettings
    audit: AuditSettings
    real: RealRows
    synthetic: pa.Table  # in random order
    shift: ClassShift | None = None
    inherited: list[Figure] | None = None  # of privacy, if the generator was trained on other rows than these

    def measure(self, validity: list[Figure]) -> Measurements:
        tables = {"synthetic": self.synthetic, "training": self.real.sample, "holdout": self.real.holdout}
        rows = {name: len(table) for name, table in tables.items()}
        if not self._axes:
            return Measurements(rows=rows, checked=[*validity, *self._privacy_figures()])
        columns, pairs = fidelity.column_figures(self._trio), fidelity.pair_figures(self._paired)
        by_column, by_pair = self._by_class(self.shift) if self.shift else ([], [])
        real_matrix, synthetic_matrix = (matrix.round(3).tolist() for matrix in self._associations)
        synthetic = self._trio.synthetic
        charts = map(column_charts, synthetic.axes, synthetic.numbers, synthetic.codes)
        return Measurements(
            rows=rows,
            checked=[
                *validity,
                *self._privacy_figures(),
                *(worst(figures) for figures in (columns + by_column, pairs + by_pair) if figures),
                *self._across_tables(),
                *(learners.detector(self._paired) if self._wants("detector") else []),
                *self._utility(),
            ],
            paper=self.paper(),
            columns=[
                ColumnComparison(figure=figure, histogram=histogram, bars=bars)
                for figure, (histogram, bars) in zip(columns, charts, strict=True)
            ],
            pairs=sorted(pairs + by_pair, key=lambda figure: figure.gravity, reverse=True)[:WORST_PAIRS],
            associations=Associations(columns=self._paired.real.names, real=real_matrix, synthetic=synthetic_matrix),
            distances=self._distances[1],
        )

    def paper(self) -> list[Figure]:
        """The CTAB-GAN paper's measures, on which no check rests."""
        return [*self._similarity(), *self._distances[0], *self._paper_utility()]

    @cached_property
    def _axes(self) -> list[Axis]:
        """Of the table's own columns. A parent's values are no secret of its children."""
        return [axis for axis in Axis.all_of(self.profile) if axis.name not in self.profile.joined_columns]

    def _across_tables(self) -> list[Figure]:
        """Each pair of one of the table's columns and one that its parents give it."""
        theirs = [axis for axis in Axis.all_of(self.profile) if axis.name in self.profile.joined_columns]
        if not theirs or self.shift:
            return []
        real = self.real.sample.take(self.real.fair[:PAIRED_ROWS])
        tables = real, self.real.holdout[:PAIRED_ROWS], self.synthetic[:PAIRED_ROWS]
        sides = zip(tables, AuditTables._fields, strict=True)
        trio = AuditTables(*(self._sheet(rows, side, theirs + self._paired.real.axes) for rows, side in sides))
        pairs = zip(combinations(trio.real.names, 2), fidelity.pair_figures(trio), strict=True)
        across = [figure for names, figure in pairs if len(self.profile.joined_columns.intersection(names)) == 1]
        return [worst(across).replace(name="associations")]

    def _sheet(self, rows: pa.Table, side: str, axes: list[Axis]) -> EncodedTable:
        return EncodedTable.of(rows, axes, self.profile.policy.subjects_of(rows, side))

    @cached_property
    def _sample(self) -> EncodedTable:
        return self._sheet(self.real.sample, "real", self._axes)

    @cached_property
    def _as_made(self) -> AuditTables:
        holdout = self._sheet(self.real.holdout, "holdout", self._axes)
        return AuditTables(self._sample[self.real.fair], holdout, self._sheet(self.synthetic, "synthetic", self._axes))

    @cached_property
    def _trio(self) -> AuditTables:
        """With the same shares of the classes in all three."""
        if self.shift is None:
            return self._as_made
        real, held = map(self.shift.in_batch, (self.real.sample, self.real.holdout))
        return self._among(real if real.any() else ~real, held, self.shift.undone(self.synthetic))

    def _among(self, real: Flags, held: Flags, made: Flags) -> AuditTables:
        return AuditTables(
            self._sample[self.real.fair_among(real)], self._as_made.holdout[held], self._as_made.synthetic[made]
        )

    def _by_class(self, shift: ClassShift) -> tuple[list[Figure], list[Figure]]:
        """The figures of each column, and of each pair."""
        classes = [shift.classes(rows) for rows in (self.real.sample, self.real.holdout, self.synthetic)]
        columns, pairs = [fidelity.share_figure(shift.plan.name, shift.wanted, shift.counts(self.synthetic))], []
        for each, name in shift.compared(self.real.sample, self.synthetic):
            trio, where = self._among(*(of_rows == each for of_rows in classes)), f" where {shift.plan.name} is {name}"
            columns += [figure.replace(about=figure.about + where) for figure in fidelity.column_figures(trio)]
            pairs += [figure.replace(about=figure.about + where) for figure in fidelity.pair_figures(self._cut(trio))]
        return columns, pairs

    @cached_property
    def _paired(self) -> AuditTables:
        return self._cut(self._trio)

    def _cut(self, trio: AuditTables) -> AuditTables:
        """To a size at which every pair of columns can be compared."""
        names = self._sample.names
        spread = np.linspace(0, len(names) - 1, PAIRED_COLUMNS).round().astype(int)
        return trio.first(PAIRED_ROWS).only({names[place] for place in spread} | {self._label or names[0]})

    @cached_property
    def _label(self) -> str | None:
        """If there is one to learn, and something to learn it from."""
        return self.settings.label if self.settings.label in self._sample.names and len(self._axes) > 1 else None

    @cached_property
    def _privacy(self) -> Privacy:
        return Privacy(self._as_made, self._sample, self.real.odds, self.profile.policy.for_audit())

    @cached_property
    def _distances(self) -> tuple[list[Figure], Chart | None]:
        return self._privacy.distances() if self._can_test_privacy else ([], None)

    @property
    def _can_test_privacy(self) -> bool:
        has_rows = min(len(self.real.holdout), len(self.synthetic)) >= FEWEST_ROWS
        return has_rows and self.real.is_unseen and self.inherited is None

    def _wants(self, check: str) -> bool:
        return self.audit.level(check) != "off"

    def _untested(self, *checks: str) -> list[Figure]:
        return unmeasured(*checks) if self.real.is_unseen else unmeasured(*checks, why="no holdout was given")

    def _privacy_figures(self) -> list[Figure]:
        return [*self._copying(), *self._made_up(), *self._real_people()] if self.inherited is None else self.inherited

    def _real_people(self) -> list[Figure]:
        if not self._wants("real_combinations"):
            return []
        unseen = len(self.real.holdout) * self.real.is_unseen
        return Combinations(self.profile, self.settings, self.real.together, self.synthetic, unseen).figures()

    def _copying(self) -> list[Figure]:
        if all(self.settings.column(axis.name).public for axis in self._axes):
            return []
        sensitive = [name for name in self._sample.names if self.settings.column(name).sensitive and self._axes[1:]]
        if not self._can_test_privacy:
            return self._untested(*ROW_TESTS, *["attribute_inference"] * bool(sensitive))
        return [*self._privacy.figures(), *map(self._privacy.attribute_inference, sensitive)]

    def _made_up(self) -> list[Figure]:
        names = [name for name, plan in self.profile.plans.items() if isinstance(plan, MadeUp)]
        names = [name for name in names if name not in self.profile.from_parents]
        if not (names and self._can_test_privacy):
            return self._untested("made_up_values") if names else []
        tables = self.real.sample.take(self.real.fair), self.real.holdout, self.synthetic
        figures = [figure for name in names if (figure := made_up_values(name, self.profile.policy, *tables))]
        return [worst(figures)] if figures else []

    @cached_property
    def _associations(self) -> tuple[Floats, Floats]:
        return associations(self._paired.real), associations(self._paired.synthetic)

    def _similarity(self) -> list[Figure]:
        real, holdout, synthetic = self._trio.first(PAIRED_ROWS)
        pairs = {
            name: (measure(real, synthetic), measure(real, holdout) if len(holdout) else None)
            for name, measure in (("JSD", fidelity.jensen_shannon), ("WD", fidelity.wasserstein))
        }
        true, made = self._associations
        held = float(np.linalg.norm(associations(self._paired.holdout) - true)) if len(holdout) else None
        pairs["association distance"] = float(np.linalg.norm(made - true)), held
        return [Figure(name=name, value=value, real=real) for name, (value, real) in pairs.items() if value is not None]

    def _utility(self) -> list[Figure]:
        """On the batch's own shares, as its users will train."""
        if not (self._label and self._wants("utility")):
            return []
        return learners.utility(self._cut(self._as_made), self._label)

    def _paper_utility(self) -> list[Figure]:
        if not (self._label and self.audit.paper_classifiers):
            return []
        return list(learners.paper_utility(self._paired, self._label))
