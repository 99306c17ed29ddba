"""Chooses HTTE's two parameters by cross-validation inside the rows that it is given."""

from contextlib import suppress
from functools import cache

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.oversampling.grid import Points
from synthouse.synth.oversampling.regions import NoRoomError, Parameters, Regions

INTERVALS = (20, 10, 7, 5, 4, 3, 2)  # a tie goes to the first
SPLIT_NUMS = (1, 2, 5, 10)
FOLDS = 3
TREES = 30
ROWS_A_CLASS = 2000  # that a forest learns from; it is tested on five times as many


def search(
    points: Points, classes: Ints, wanted: Ints, intervals: int | None, split_num: int | None, seed: int
) -> Parameters:
    """Of those that are None: first the intervals, then split_num. So it tries ten pairs at most."""
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(len(classes))
    folds = np.empty(len(classes), int)
    folds[shuffled[np.argsort(classes[shuffled], kind="stable")]] = np.arange(len(classes)) % FOLDS

    @cache
    def score(parameters: Parameters) -> float:
        """A pair that leaves no room in the whole table is worse than any that does."""
        try:
            Regions.of(points, classes, wanted, parameters, seed)
        except NoRoomError:
            return -1
        return sum(_trial(points, classes, folds == fold, wanted, parameters, seed) for fold in range(FOLDS))

    best = Parameters(intervals or INTERVALS[0], split_num or SPLIT_NUMS[0])
    if intervals is None:
        best = max((best._replace(intervals=each) for each in INTERVALS), key=score)
    if split_num is None:
        best = max((best._replace(split_num=each) for each in SPLIT_NUMS), key=score)
    return best


def _trial(points: Points, classes: Ints, is_tested: Flags, wanted: Ints, parameters: Parameters, seed: int) -> float:
    """The wanted classes' summed area under the precision-recall curve, for a forest on the oversampled other rows."""
    rng, known, answers = np.random.default_rng(seed), points[~is_tested], classes[~is_tested]
    sizes = np.bincount(answers)
    wanted = np.intersect1d(np.intersect1d(wanted, np.flatnonzero(sizes < sizes.max())), answers)
    wanted = np.intersect1d(wanted, classes[is_tested])
    with suppress(NoRoomError):
        regions = Regions.of(known, answers, wanted, parameters, seed)
        taught, tested = _some(answers, ROWS_A_CLASS, rng), _some(classes[is_tested], 5 * ROWS_A_CLASS, rng)
        kept = np.bincount(answers[taught])
        picked = regions.pick({each: kept.max() - kept[each] for each in wanted}, rng)
        forest = RandomForestClassifier(TREES, random_state=seed % 2**32).fit(
            _features(known[taught] + regions.draw_beside(known[picked], rng)), answers[np.r_[taught, picked]]
        )
        odds, truth = forest.predict_proba(_features(points[is_tested][tested])), classes[is_tested][tested]
        # Each tested row counts for those of its class that were left out.
        weights = np.bincount(classes[is_tested])[truth] / np.bincount(truth)[truth]
        columns = zip(wanted, odds.T[np.searchsorted(forest.classes_, wanted)], strict=True)
        return sum(average_precision_score(truth == each, column, sample_weight=weights) for each, column in columns)
    return 0


def _some(classes: Ints, most: int, rng: np.random.Generator) -> Ints:
    """Random rows, up to so many of each class."""
    order = rng.permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    return order[np.arange(len(order)) - np.searchsorted(classes[order], classes[order]) < most]


def _features(points: Points) -> Floats:
    """The forest sums its input as 32-bit floats."""
    return np.vstack([points.numbers.clip(-1e30, 1e30), points.categories]).T
