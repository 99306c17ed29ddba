"""Searches the discovery sample for formulas.

Regression finds a *relation*: some columns that determine each other, by a sum or, in their logarithms, by a product.
The relation is solved for each of its columns, with round coefficients and with each way of rounding. A candidate
counts only if it then gives that column exactly, in far more rows than it would by chance.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, islice, permutations, product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Floats
from synthouse.synth.arrow import values
from synthouse.synth.columns import Numeric
from synthouse.synth.rules.base import Columns, Encoders
from synthouse.synth.rules.discovery.dependencies import MIN_EVIDENCE_ROWS
from synthouse.synth.rules.discovery.regression import MAX_FEATURES, Fit, close_fits
from synthouse.synth.rules.formulas import ROUNDINGS, TIME_UNITS, Factor, Formula, Numbers, Term
from synthouse.synth.summaries.grain import find_grain

FIT_ROWS, TRIAL_ROWS, EQUALITY_ROWS = 768, 2000, 256
MAX_TARGETS = 48  # that are regressed on the other columns; a wider table takes those that the others explain best
MAX_PAIRED_COLUMNS = 12  # with more columns, no sum is tried that has products or ratios among its terms
MAX_COEFFICIENTS = 6  # other than 1 and -1, in one formula
MIN_VALUES_PER_TERM = 10  # distinct results, for a formula with such coefficients
MAX_CLOCKS = 6
MAX_PRODUCTS = 16  # that are tried for one relation
MAX_FORMULAS = 100
MAX_EQUALITIES = 32  # that hold in only a part of the rows; each costs the engine a column
MIN_SHARE, MIN_EQUAL_SHARE = 0.5, 0.05  # of the rows, in which a formula and a plain equality must hold
NEARLY_ALL = 0.97
MAX_SLACK = 2
# A formula may be a step or two off, as a total of rounded parts is, only if its column spreads over this many steps.
# With one input there are no such parts, and it is more likely a trend with some noise.
MIN_STEPS_FOR_SLACK, MIN_STEPS_WITH_ONE_INPUT = 15, 200
SIGNIFICANT_DIGITS = 1, 2, 3, 4, 6  # to which coefficients are rounded, in turn
FLOAT32_PRECISION = 3e-7
DAY = 86_400

Feature = tuple[Factor, ...]


class Candidate(NamedTuple):
    formula: Formula
    share: float  # of the rows, in which it holds


@dataclass(frozen=True)
class FormulaSearch:
    """The search among some quantities. Only the `free` ones may be computed from the others."""

    columns: Columns
    encoders: Encoders
    free: set[str]

    def formulas(self) -> list[Candidate]:
        """Return at most one formula for each column, of which none depends on itself through the others."""
        if len(self._numbers) < 2 or self.free.isdisjoint(self._numbers):
            return []
        by_columns: dict[frozenset[str], list[Candidate]] = defaultdict(list)
        for candidate in (*self._products(), *self._sums(), *self._equalities()):
            by_columns[frozenset(candidate.formula.reads)].append(candidate)
        relations, found = map(self._ranked, by_columns.values()), dict[str, Candidate]()
        for options in sorted(
            relations, key=lambda x: (-round(x[0].share, 2), x[0].formula.slack, len(x[0].formula.reads))
        ):
            for option in (each for each in options if each.formula.column not in found):
                tried = found | {option.formula.column: option}
                if len(tried) <= MAX_FORMULAS and _is_acyclic(each.formula for each in tried.values()):
                    found = tried
                    break
        return list(found.values())

    @cached_property
    def _numbers(self) -> dict[str, Floats]:
        """The first rows of the columns that vary, with NaN for whatever is not finite."""
        numbers = {name: values.to_real_units(array[:TRIAL_ROWS]) for name, array in self.columns.items()}
        numbers = {name: np.where(np.abs(each) < 1e100, each, np.nan) for name, each in numbers.items()}
        return {name: each for name, each in numbers.items() if np.fmax.reduce(each) > np.fmin.reduce(each)}

    @cached_property
    def _plain_numbers(self) -> list[str]:
        """The columns that can be multiplied, which dates and times of day cannot."""
        types = {name: self.columns[name].type for name in self._numbers}
        return [name for name, type in types.items() if pa.types.is_duration(type) or not values.is_time(type)]

    def _sums(self) -> Iterator[Candidate]:
        features: list[Feature] = [(Factor(name),) for name in self._numbers]
        if len(self._plain_numbers) <= MAX_PAIRED_COLUMNS:
            features += [(Factor(one), Factor(other)) for one, other in combinations(self._plain_numbers, 2)]
            features += [(Factor(one), Factor(other, -1)) for one, other in permutations(self._plain_numbers, 2)]
        yield from self._relations(features, len(self._numbers), is_product=False)

    def _products(self) -> Iterator[Candidate]:
        features: list[Feature] = [(Factor(name),) for name in self._plain_numbers]
        for name in self._plain_numbers:
            low, high = np.fmin.reduce(self._numbers[name]), np.fmax.reduce(self._numbers[name])
            if low >= 0 and high <= 100:
                features += [(Factor(name, rate=sign / (1 if high <= 1 else 100)),) for sign in (-1, 1)]
        yield from self._relations(features, len(self._plain_numbers), is_product=True)

    def _relations(self, features: list[Feature], columns: int, is_product: bool) -> Iterator[Candidate]:
        """Yield the formulas that relations among the features suggest. The first `columns` features are columns."""
        if columns < 2:
            return
        head = {name: each[:FIT_ROWS] for name, each in self._numbers.items()}
        with np.errstate(all="ignore"):
            matrix = np.array([Term(1, each).evaluate(head) for each in features])
            matrix = np.log(np.abs(matrix)) if is_product else np.vstack([matrix, *self._midnights(head)])
        matrix[~(np.abs(matrix) < 1e100)] = np.nan
        features = features + [()] * (len(matrix) - len(features))
        tried: dict[frozenset[tuple[Feature, str]], list[Candidate]] = {}
        # A fixed rate is looked for apart, or it would be lost in a relation that leaves even less, such as a sum.
        for target, most in product(
            _best_explained(matrix[:columns]), [1, MAX_FEATURES] if is_product else [MAX_FEATURES]
        ):
            name = features[target][0].column
            others = [index for index, each in enumerate(features) if all(x.column != name for x in each)]
            for fit in close_fits(matrix[others], matrix[target], most):
                weights = zip((features[others[each]] for each in fit.features), fit.coefficients, strict=True)
                relation = {features[target]: -1.0} | {feature: each for feature, each in weights if feature}
                largest = max(map(abs, relation.values()))
                key = frozenset((feature, f"{abs(each) / largest:.3g}") for feature, each in relation.items())
                if key not in tried:
                    tried[key] = self._options(relation, fit, is_product) if len(relation) > 1 else []
                    yield from tried[key]
                if any(each.share >= NEARLY_ALL for each in tried[key]):
                    break

    def _midnights(self, head: Numbers) -> Iterator[Flags]:
        """Yield features that say where midnight may lie between two times of day. A formula then leaves them out."""
        clocks = [head[name] for name in head if pa.types.is_time(self.columns[name].type)]
        for earlier, later in permutations(clocks[:MAX_CLOCKS], 2):
            yield from (later < earlier, later < earlier - DAY / 2)

    def _options(self, relation: dict[Feature, float], fit: Fit, is_product: bool) -> list[Candidate]:
        """Return the formulas that solve a relation for one of its columns."""
        names = [factor.column for feature in relation for factor in feature]
        if np.count_nonzero(np.abs(np.abs(fit.coefficients) - 1) > 0.05) > MAX_COEFFICIENTS:
            return []
        head = {name: self._numbers[name][fit.rows] for name in names}
        found = []
        for feature, weight in relation.items():
            name = feature[0].column
            if feature == (Factor(name),) and name in self.free and names.count(name) == 1:
                typical = np.median(np.abs(head[name]))
                slope, step = abs(weight) / (typical if is_product else 1), self._blank[name].step
                if fit.misfit / slope > max(step, 1e-6 * typical):
                    continue  # rounding cannot explain it
                others = {each: -own / weight for each, own in relation.items() if each != feature}
                guesses = _product_terms(name, others, head) if is_product else _sum_terms(name, others, head)
                found += self._best(name, guesses)
        return found

    def _ranked(self, options: list[Candidate]) -> list[Candidate]:
        """Return those formulas of the same columns that hold about as often as the best, in order of preference.

        Once the most finely rounded column is computed, the relation also holds when it is solved for the others. Of
        equally fine ones, a column with round or special values would lose them. Adding and multiplying is more
        natural, and errors disturb the widest column least.
        """
        broken = 1 - max(each.share for each in options)
        options = [each for each in options if 1 - each.share <= min(2 * broken, broken + 0.1) + 0.005]
        options = [each for each in options if each.formula.slack == min(x.formula.slack for x in options)]
        spreads = {each.formula.column: float(np.nanstd(self._numbers[each.formula.column])) for each in options}
        coarseness = {name: self._blank[name].step / spread for name, spread in spreads.items()}

        def preference(candidate: Candidate) -> tuple[bool, int, bool, bool, float, float]:
            name, terms = candidate.formula.column, [term for term in candidate.formula.terms if term.factors]
            is_finest = coarseness[name] <= 1.5 * min(coarseness.values())
            is_forward = all(term.coefficient > 0 and all(x.power > 0 for x in term.factors) for term in terms)
            is_smooth = isinstance(encoder := self.encoders[name], Numeric) and not (
                encoder.grids or any(encoder.specials)
            )
            return is_finest, -len(terms), is_smooth, is_forward, spreads[name], candidate.share

        return sorted(options, key=preference, reverse=True)

    def _best(self, name: str, guesses: Iterable[list[Term]]) -> list[Candidate]:
        """Return the guess that gives this column most often, with its rounding, as a list of one or none."""
        best, own = Candidate(self._blank[name], MIN_SHARE), self._numbers[name]
        spread = np.ptp(np.nanquantile(own, [0.1, 0.9]))
        for terms in guesses:
            # With many free coefficients, a smooth relation can be fitted to within a step or in most rows.
            is_simple = len(terms) == 1 or all(self._is_plain(name, term) for term in terms)
            if not is_simple and len(np.unique(own)) < MIN_VALUES_PER_TERM * len(terms):
                continue
            formula = self._formula(name, terms)
            off = formula.steps_off(self._numbers)
            if _share(off, MAX_SLACK) < max(best.share - 0.005, 0 if is_simple else NEARLY_ALL):
                continue
            for rounding in ROUNDINGS if formula.grain else ["nearest"]:
                rounded = formula.replace(rounding=rounding)
                off = rounded.steps_off(self._numbers)
                steps = MIN_STEPS_FOR_SLACK if formula.inputs[1:] else MIN_STEPS_WITH_ONE_INPUT
                has_room = is_simple and 0 < steps * formula.step <= spread and _share(off, 0) > 0.3
                for slack in range(MAX_SLACK + 1 if has_room else 1):
                    # Slack must earn its place. A less round guess or a rarer rounding need only fit one more row.
                    share, margin = _share(off, slack), 0.005 * np.sign(slack - best.formula.slack)
                    if share > best.share + margin and (share >= NEARLY_ALL or (is_simple and not slack)):
                        best = Candidate(rounded.replace(slack=slack), share)
            if best.share == 1 and not best.formula.slack:
                break
        if not (best.formula.terms and self._beats_chance(best)):
            return []
        return [best._replace(formula=self._with_ties(best.formula))]

    def _is_plain(self, name: str, term: Term) -> bool:
        """Return whether a term of this column's formula is a constant, or has no coefficient but a unit of time."""
        size = abs(term.coefficient)
        has_times = any(values.is_time(self.columns[x].type) for x in (name, *(each.column for each in term.factors)))
        return size == 1 or not term.factors or (has_times and round(max(size, 1 / size)) in TIME_UNITS)

    def _with_ties(self, formula: Formula) -> Formula:
        """Round halves up if the source always does. Comparing rows accepts either way, so it cannot tell."""
        if formula.rounding != "nearest" or not formula.grain or formula.is_time:
            return formula
        halves = [*formula.terms, Term(formula.step / 2)]
        raised = formula.replace(terms=halves, rounding="towards zero").steps_off(self._numbers)
        is_always = _share(raised, 0) >= _share(formula.steps_off(self._numbers), 0)
        return formula.replace(rounding="half up") if is_always else formula

    def _beats_chance(self, candidate: Candidate) -> bool:
        """Return whether the formula needs each of its columns, and holds where the column's commonest value is not."""
        formula, own = candidate.formula, self._numbers[candidate.formula.column]
        if candidate.share < NEARLY_ALL and not isinstance(self.encoders[formula.column], Numeric):
            return False
        off = np.abs(formula.steps_off(self._numbers))
        for name in formula.reads:
            shuffled = np.abs(formula.steps_off(self._numbers | {name: np.roll(self._numbers[name], 1)}))
            if np.count_nonzero((off <= formula.slack) & (shuffled > formula.slack)) < MIN_EVIDENCE_ROWS:
                return False
        # A trend that noise blurs misses by a step or two nearly as often as it hits.
        near_misses = np.count_nonzero((off > formula.slack) & (off <= formula.slack + 2)) if formula.grain else 0
        unusual = off[own != _commonest(own)]
        is_sharp = 10 * near_misses <= np.count_nonzero(off <= formula.slack)
        return bool(is_sharp and _share(unusual, formula.slack) >= MIN_SHARE)

    def _equalities(self) -> Iterator[Candidate]:
        """Yield the pairs of columns that are equal in a part of the rows, which regression would not notice."""
        names, found = list(self._numbers), []
        heads = np.array([np.where(x == _commonest(x), np.nan, x)[:EQUALITY_ROWS] for x in self._numbers.values()])
        for index, head in enumerate(heads):
            equal, by_chance = ((heads[:index] == each).sum(1) for each in (head, np.roll(head, 1)))
            for other in np.flatnonzero(equal >= 4 * by_chance + 4):
                found += self._equality(names[index], names[other])
        yield from sorted(found, key=lambda each: -each.share)[: 2 * MAX_EQUALITIES]  # each comes both ways

    def _equality(self, one: str, other: str) -> list[Candidate]:
        first, second = self._numbers[one], self._numbers[other]
        gaps = (first - second)[~np.isnan(first - second)]
        telling = (first - second)[(first != _commonest(first)) & (second != _commonest(second))]
        equal, others = int(np.sum(telling == 0)), telling[np.abs(telling) > 0]
        runner_up = int(np.sum(others == _commonest(others)))
        if equal < max(MIN_EVIDENCE_ROWS, MIN_EQUAL_SHARE * len(gaps), 4 * runner_up):
            return []
        return [
            Candidate(self._formula(name, [Term(1, (Factor(source),))]), float(np.mean(gaps == 0)))
            for name, source in ((one, other), (other, one))
            if name in self.free and isinstance(self.encoders[name], Numeric)
        ]

    @cached_property
    def _blank(self) -> dict[str, Formula]:
        """For each free column, a formula that has its unit and its grain, and no terms yet."""
        found = {}
        for name in self.free.intersection(self._numbers):
            encoder, array = self.encoders[name], self.columns[name][:TRIAL_ROWS]
            plain = values.to_plain(array).drop_null()
            found[name] = Formula(
                column=name,
                terms=[],
                unit=values.real_unit(array.type),
                grain=encoder.grain if isinstance(encoder, Numeric) else find_grain(plain, array.type),
                period=DAY if pa.types.is_time(array.type) else None,
                is_time=values.is_time(array.type),
            )
        return found

    def _formula(self, name: str, terms: list[Term]) -> Formula:
        formula = self._blank[name].replace(terms=terms)
        clocks = [x for x in terms if x.factors and pa.types.is_time(self.columns[x.factors[0].column].type)]
        # The span from one time of day to another may pass midnight, unless the column has negative values.
        if len(clocks) == 2 and not formula.period and np.fmin.reduce(self._numbers[name]) >= 0:
            formula = formula.replace(period=abs(clocks[0].coefficient) * DAY)
        is_narrow = any(self.columns[each].type == pa.float32() for each in formula.reads)
        return formula.replace(precision=FLOAT32_PRECISION) if is_narrow else formula


def _best_explained(matrix: Floats) -> list[int]:
    """Return the columns of `matrix` [columns, rows] that are worth regressing on the others."""
    if len(matrix) <= MAX_PAIRED_COLUMNS:
        return list(range(len(matrix)))
    is_present = ~np.isnan(matrix)
    centred = np.nan_to_num(matrix - (np.nansum(matrix, axis=1) / np.maximum(is_present.sum(1), 1))[:, None])
    scaled = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)
    if len(matrix) < matrix.shape[1]:
        unexplained = 1 / np.diag(np.linalg.inv(scaled @ scaled.T + 1e-9 * np.eye(len(matrix))))
        unexplained /= 1 - len(matrix) / matrix.shape[1]  # so many columns explain a part by chance
    else:  # the other columns would explain everything, so only the closest one counts
        unexplained = 1 - np.square(scaled @ scaled.T - np.eye(len(matrix))).max(1)
    return sorted(index for index in np.argsort(unexplained)[:MAX_TARGETS].tolist() if unexplained[index] < 0.7)


def _sum_terms(name: str, coefficients: dict[Feature, float], head: Numbers) -> Iterator[list[Term]]:
    """Yield guesses at the terms of a sum, with ever less round coefficients, and each without and with a constant."""
    guesses = [tuple(_round(each, digits) for each in coefficients.values()) for digits in SIGNIFICANT_DIGITS]
    for guess in dict.fromkeys(guesses):
        terms = [Term(each, feature) for each, feature in zip(guess, coefficients, strict=True)]
        terms.sort(key=lambda term: (term.coefficient < 0, abs(term.coefficient) != 1))
        yield terms
        left = head[name] - sum(term.evaluate(head) for term in terms)
        constant, (lower, upper) = float(np.median(left)), np.quantile(left, [0.25, 0.75])
        if abs(constant) > upper - lower and upper - lower < 0.05 * np.ptp(head[name]):
            for rounded in dict.fromkeys(float(f"{constant:.{digits}g}") for digits in (*SIGNIFICANT_DIGITS, 12)):
                yield [Term(rounded), *terms] if terms[0].coefficient < 0 else [*terms, Term(rounded)]


def _product_terms(name: str, powers: dict[Feature, float], head: Numbers) -> Iterator[list[Term]]:
    """Yield guesses at a product whose powers are whole.

    Of a rate with only two values, regression cannot tell whether it enters as itself or as one plus or minus itself.
    """
    choices = []
    for (factor, *_), power in powers.items():
        is_whole = abs(power - round(power)) < 0.1 and 1 <= abs(round(power)) <= 3
        choices.append([factor._replace(power=round(power))] if is_whole else [])
        if len(np.unique(head[factor.column])) == 2:
            choices[-1] += [Factor(factor.column, x, rate) for x in (1, -1) for rate in (1, -1, 0.01, -0.01)]
    for factors in islice(product(*choices), MAX_PRODUCTS):
        with np.errstate(all="ignore"):
            ratios = head[name] / Term(1, factors).evaluate(head)
            lower, middle, upper = np.quantile(ratios, [0.2, 0.5, 0.8])
        if upper - lower < 0.1 * abs(middle):
            for each in dict.fromkeys(_round(float(middle), digits) for digits in SIGNIFICANT_DIGITS):
                yield [Term(each, factors)]


def _round(number: float, digits: int) -> float:
    """Return the nearest number of which either itself or its inverse has this many digits, or a unit of time."""
    if not 1e-100 < abs(number) < 1e100:
        return 1
    options = [float(f"{number:.{digits}g}"), 1 / float(f"{1 / number:.{digits}g}")]
    options += [math.copysign(each, number) for unit in TIME_UNITS for each in (unit, 1 / unit)]
    # A plain number wins over an inverse that is only a little closer.
    return min(options, key=lambda each: abs(each / number - 1) * (1 if each == options[0] else 10))


def _share(off: Floats, slack: int) -> float:
    """Return the share of the rows with a result that are at most `slack` steps off."""
    return float(np.count_nonzero(np.abs(off) <= slack) / (np.count_nonzero(~np.isnan(off)) or 1))


def _commonest(numbers: Floats) -> float:
    distinct, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    return float(distinct[counts.argmax()]) if len(counts) else math.nan


def _is_acyclic(formulas: Iterable[Formula]) -> bool:
    try:
        TopologicalSorter({each.column: each.inputs for each in formulas}).prepare()
    except CycleError:
        return False
    return True
