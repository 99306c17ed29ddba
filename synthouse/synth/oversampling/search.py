"""Chooses HTTE's two parameters by cross-validation on the rows that are to be oversampled."""

from contextlib import suppress
from functools import cache

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.oversampling.grid import Points
from synthouse.synth.oversampling.regions import NoRoomError, Parameters, Regions

INTERVALS = (20, 10, 7, 5, 4, 3, 2)  # of those that score equally, the first is chosen
SPLIT_NUMS = (1, 2, 5, 10)
FOLDS = 3
TREES = 30
ROWS_PER_CLASS = 2000  # the most that a forest is trained on; it is tested on five times as many


def search(
    points: Points, classes: Ints, wanted: Ints, intervals: int | None, split_num: int | None, seed: int
) -> Parameters:
    """Return the best parameters, searching for those that are None.

    It chooses `intervals` first and then `split_num`, so it tries ten pairs at most.
    """
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(len(classes))
    folds = np.empty(len(classes), int)
    folds[shuffled[np.argsort(classes[shuffled], kind="stable")]] = np.arange(len(classes)) % FOLDS

    @cache
    def score(parameters: Parameters) -> float:
        """Score one pair. One that leaves a class no safe combination in the whole table is worse than any other."""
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
    """Score one fold: oversample the rows that are not tested, train a forest on them, and test it.

    The score is the area under the precision-recall curve, summed over the wanted classes. It is 0 if a class has no
    safe combination.
    """
    rng = np.random.default_rng(seed)
    train_points, train_classes = points[~is_tested], classes[~is_tested]
    sizes = np.bincount(train_classes)
    wanted = np.intersect1d(np.intersect1d(wanted, np.flatnonzero(sizes < sizes.max())), train_classes)
    wanted = np.intersect1d(wanted, classes[is_tested])
    with suppress(NoRoomError):
        regions = Regions.of(train_points, train_classes, wanted, parameters, seed)
        trained = _subsample(train_classes, ROWS_PER_CLASS, rng)
        tested = _subsample(classes[is_tested], 5 * ROWS_PER_CLASS, rng)
        kept = np.bincount(train_classes[trained])
        picked = regions.pick({each: kept.max() - kept[each] for each in wanted}, rng)
        forest = RandomForestClassifier(TREES, random_state=seed % 2**32).fit(
            _features(train_points[trained] + regions.draw_near(train_points[picked], rng)),
            train_classes[np.r_[trained, picked]],
        )
        probabilities, truth = forest.predict_proba(_features(points[is_tested][tested])), classes[is_tested][tested]
        # Each tested row also stands for the rows of its class that were left out.
        weights = np.bincount(classes[is_tested])[truth] / np.bincount(truth)[truth]
        columns = zip(wanted, probabilities.T[np.searchsorted(forest.classes_, wanted)], strict=True)
        return sum(average_precision_score(truth == each, column, sample_weight=weights) for each, column in columns)
    return 0


def _subsample(classes: Ints, limit: int, rng: np.random.Generator) -> Ints:
    """Return the positions of random rows, at most `limit` of each class."""
    order = rng.permutation(len(classes))
    order = order[np.argsort(classes[order], kind="stable")]
    return order[np.arange(len(order)) - np.searchsorted(classes[order], classes[order]) < limit]


def _features(points: Points) -> Floats:
    """Return the forest's input [rows, columns]. Numbers are clipped, because it sums them as 32-bit floats."""
    return np.vstack([points.numbers.clip(-1e30, 1e30), points.categories]).T
