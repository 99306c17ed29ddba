"""What a learner makes of the rows: whether it tells them from real ones, and how well it learns the label."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, r2_score
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.audit.metrics.encoded_table import AuditTables, EncodedTable, moments, standardised
from synthouse.synth.audit.metrics.neighbours import Space
from synthouse.synth.audit.metrics.noise import FEWEST_ROWS, auc, auc_by_subject, unmeasured
from synthouse.synth.audit.metrics.results import Figure

DETECTOR_ROWS = 5000
TRAINING_ROWS = 20_000
TESTED_ROWS = 10_000
MOST_CLASSES = 8  # the commonest; the others count as one
RESAMPLES = 20
TREES = {"max_iter": 50, "learning_rate": 0.15, "l2_regularization": 1.0, "early_stopping": False, "random_state": 0}
PAPER_CLASSIFIERS = {
    "logistic regression": LogisticRegression(max_iter=500),
    "decision tree": DecisionTreeClassifier(random_state=0),
    "random forest": RandomForestClassifier(random_state=0),
    "MLP": MLPClassifier(max_iter=100, random_state=0),
    "linear SVM": LinearSVC(random_state=0),
}


def detector(trio: AuditTables) -> list[Figure]:
    """Against the holdout, because rows that copy the sample would look real beside it."""
    rows = min(*map(len, trio), DETECTOR_ROWS)
    if rows < 2 * FEWEST_ROWS:
        return unmeasured("detector")
    (value, error), (real, _) = (_tell_apart(trio.holdout[:rows], each[:rows]) for each in (trio.synthetic, trio.real))
    return [Figure(name="detector", value=value, real=real, excess=value - 0.5, error=error * np.sqrt(2))]


def utility(trio: AuditTables, label: str) -> list[Figure]:
    """The AUC, or R² for a number, of trees that are trained on as many synthetic rows as real ones."""
    trio = _labelled(trio, label)
    if min(len(trio.real), len(trio.holdout)) < FEWEST_ROWS:
        return unmeasured("utility")
    inputs, truth = trio.only(set(trio.real.names) - {label}), _answers(trio.holdout, label, trio.real)
    is_class = trio.real.only({label}).are_categories[0]
    score: Callable[[Any, Floats], float] = _mean_auc if is_class else r2_score

    def guesses(taught: EncodedTable, answers: Floats | Ints) -> Floats:
        trees = _trees(HistGradientBoostingClassifier if is_class else HistGradientBoostingRegressor, taught)
        features, tested = _features(taught, inputs.holdout)
        if not is_class:
            return trees.fit(features, answers).predict(tested)
        return _class_scores(trees, features, answers, tested)[1]

    real = guesses(inputs.real, _answers(trio.real, label, trio.real))
    made = guesses(inputs.synthetic, _answers(trio.synthetic, label, trio.real))
    resamples = np.random.default_rng(0).integers(len(truth), size=(RESAMPLES, len(truth)))
    gaps = np.array([score(truth[rows], real[rows]) - score(truth[rows], made[rows]) for rows in resamples])
    value, baseline = score(truth, made), score(truth, real)
    if np.isnan([value, *gaps]).any():
        return unmeasured("utility", why="too few holdout rows of the rarer classes")
    about = f"{'AUC' if is_class else 'R²'} for {label}"
    return [Figure(name="utility", about=about, value=value, real=baseline, excess=baseline - value, error=gaps.std())]


def paper_utility(trio: AuditTables, label: str) -> Iterator[Figure]:
    """Accuracy, F1 and AUC of the paper's five classifiers. One scaler, the real rows', serves both tables."""
    trio = _labelled(trio, label)
    if min(len(trio.real), len(trio.holdout)) < FEWEST_ROWS or not trio.real.only({label}).are_categories[0]:
        return
    inputs, truth = trio.only(set(trio.real.names) - {label}), _answers(trio.holdout, label, trio.real)
    space = Space(inputs.real)

    def scores(classifier: Any, taught: EncodedTable, answers: Floats | Ints) -> dict[str, float]:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            guessed, odds = _class_scores(clone(classifier), space.place(taught), answers, space.place(inputs.holdout))
        # Of two classes, F1 is the rarer one's. Of more, it is weighted by their rows.
        f1 = f1_score(
            truth, guessed, average="weighted" if max(truth.max(), guessed.max()) > 1 else "binary", zero_division=0
        )
        return {"accuracy": np.mean(guessed == truth), "F1": f1, "AUC": _mean_auc(truth, odds)}

    for name, classifier in PAPER_CLASSIFIERS.items():
        real = scores(classifier, inputs.real, _answers(trio.real, label, trio.real))
        for measure, value in scores(classifier, inputs.synthetic, _answers(trio.synthetic, label, trio.real)).items():
            if not np.isnan(value):
                yield Figure(name=measure, about=name, value=value, real=real[measure], excess=real[measure] - value)


def _trees(kind: Any, sheet: EncodedTable) -> Any:
    return kind(categorical_features=~sheet.have_numbers, **TREES)


def _features(taught: EncodedTable, tested: EncodedTable) -> tuple[Floats, Floats]:
    """Null lies below every number, because the trees refuse a column of nothing else."""
    scale = moments(taught.numbers)

    def of(sheet: EncodedTable) -> Floats:
        numbers = np.where(np.isnan(sheet.numbers), -1e9, standardised(sheet.numbers, scale))
        return np.where(sheet.have_numbers[:, None], numbers, sheet.codes).T

    return of(taught), of(tested)


def _tell_apart(real: EncodedTable, other: EncodedTable) -> tuple[float, float]:
    features, is_other = np.vstack(_features(real, other)), np.arange(2 * len(real)) >= len(real)
    # Trees that were taught some of a subject's rows would know the others by heart.
    subjects = np.r_[real.subjects, other.subjects]
    scores, half = np.empty(len(features)), pd.factorize(subjects)[0] % 2 == 0
    if any(len(np.unique(is_other[taught])) < 2 for taught in (half, ~half)):  # a side has only one subject
        half = np.arange(len(features)) % 2 == 0
    for taught in half, ~half:
        trees = _trees(HistGradientBoostingClassifier, real).fit(features[taught], is_other[taught])
        scores[~taught] = trees.decision_function(features[~taught])
    return auc_by_subject(scores, is_other, subjects)


def _labelled(trio: AuditTables, label: str) -> AuditTables:
    """Without the rows that have no number to learn, and as many of them synthetic as real."""
    place = trio.real.names.index(label)
    real, holdout, synthetic = (
        sheet if sheet.axes[place].is_category else sheet[~np.isnan(sheet.numbers[place])] for sheet in trio
    )
    rows = min(len(real), len(synthetic), TRAINING_ROWS)
    return AuditTables(real[:rows], holdout[:TESTED_ROWS], synthetic[:rows])


def _answers(sheet: EncodedTable, label: str, real: EncodedTable) -> Floats | Ints:
    own = sheet.only({label})
    if own.are_categories[0]:
        return np.minimum(own.codes[0], MOST_CLASSES)
    return standardised(own.numbers, moments(real.only({label}).numbers))[0]


def _class_scores(classifier: Any, features: Floats, answers: Any, tested: Floats) -> tuple[Ints, Floats]:
    """Each tested row's class, and [rows, classes] of scores. A class that was never seen scores alike everywhere."""
    scores, seen = np.zeros((len(tested), MOST_CLASSES + 1)), np.unique(answers)
    if len(seen) == 1:
        return np.full(len(tested), seen[0]), scores
    classifier.fit(features, answers)
    odds = (classifier.predict_proba if hasattr(classifier, "predict_proba") else classifier.decision_function)(tested)
    scores[:, seen] = odds if odds.ndim == 2 else np.c_[-odds, odds]
    return classifier.predict(tested), scores


def _mean_auc(truth: Floats | Ints, scores: Floats) -> float:
    """Of each class against the rest. NaN if there is only one."""
    classes = np.unique(truth)
    if len(classes) == 1:
        return np.nan
    return float(np.mean([auc(scores[truth == each, each], scores[truth != each, each])[0] for each in classes]))
