"""Metrics that train a model: whether it can tell synthetic rows from real ones, and learn the label from them."""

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

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.audit.metrics.encoded_table import AuditTables, EncodedTable, moments, standardised
from synthouse.synth.audit.metrics.neighbours import Space
from synthouse.synth.audit.metrics.noise import MIN_ROWS, auc, auc_by_subject, unmeasured
from synthouse.synth.audit.metrics.results import Figure

DETECTOR_ROWS = 5000
TRAINING_ROWS = 20_000
TESTED_ROWS = 10_000
MAX_CLASSES = 8  # the label's commonest classes; all others count as one more
RESAMPLES = 20  # bootstrap samples for the error of the utility
TREES = {"max_iter": 50, "learning_rate": 0.15, "l2_regularization": 1.0, "early_stopping": False, "random_state": 0}
PAPER_CLASSIFIERS = {
    "logistic regression": LogisticRegression(max_iter=500),
    "decision tree": DecisionTreeClassifier(random_state=0),
    "random forest": RandomForestClassifier(random_state=0),
    "MLP": MLPClassifier(max_iter=100, random_state=0),
    "linear SVM": LinearSVC(random_state=0),
}


def detector(tables: AuditTables) -> list[Figure]:
    """Return the AUC of boosted trees that tell synthetic rows from the holdout's.

    They are not compared with the sample, because rows that copy the sample would look real beside it.
    """
    rows = min(*map(len, tables), DETECTOR_ROWS)
    if rows < 2 * MIN_ROWS:
        return unmeasured("detector")
    value, error = _tell_apart(tables.holdout[:rows], tables.synthetic[:rows])
    real, _ = _tell_apart(tables.holdout[:rows], tables.real[:rows])
    return [Figure(name="detector", value=value, real=real, excess=value - 0.5, error=error * np.sqrt(2))]


def utility(tables: AuditTables, label: str) -> list[Figure]:
    """Return the holdout score of trees that learn the label from synthetic rows: the AUC, or R² for a number.

    The baseline is the score of trees that learn from equally many real rows.
    """
    tables = _labelled(tables, label)
    if min(len(tables.real), len(tables.holdout)) < MIN_ROWS:
        return unmeasured("utility")
    inputs, truth = tables.only(set(tables.real.names) - {label}), _labels(tables.holdout, label, tables.real)
    is_class = tables.real.only({label}).are_categories[0]
    score: Callable[[Any, Floats], float] = _mean_auc if is_class else r2_score

    def predict(training: EncodedTable, labels: Floats | Ints) -> Floats:
        trees = _trees(HistGradientBoostingClassifier if is_class else HistGradientBoostingRegressor, training)
        features, tested = _features(training, inputs.holdout)
        if not is_class:
            return trees.fit(features, labels).predict(tested)
        return _class_scores(trees, features, labels, tested)[1]

    real = predict(inputs.real, _labels(tables.real, label, tables.real))
    synthetic = predict(inputs.synthetic, _labels(tables.synthetic, label, tables.real))
    resamples = np.random.default_rng(0).integers(len(truth), size=(RESAMPLES, len(truth)))
    gaps = np.array([score(truth[rows], real[rows]) - score(truth[rows], synthetic[rows]) for rows in resamples])
    value, baseline = score(truth, synthetic), score(truth, real)
    if np.isnan([value, *gaps]).any():
        return unmeasured("utility", why="too few holdout rows of the rarer classes")
    about = f"{'AUC' if is_class else 'R²'} for {label}"
    return [Figure(name="utility", about=about, value=value, real=baseline, excess=baseline - value, error=gaps.std())]


def paper_utility(tables: AuditTables, label: str) -> Iterator[Figure]:
    """Yield the accuracy, F1 and AUC of the CTAB-GAN paper's five classifiers, if the label is categorical.

    Each is trained on the real rows and on the synthetic rows, both scaled as the real rows are. The classes are
    averaged as the authors averaged them for their published figures: two classes count equally, and more are weighted
    by their rows.
    """
    tables = _labelled(tables, label)
    if min(len(tables.real), len(tables.holdout)) < MIN_ROWS or not tables.real.only({label}).are_categories[0]:
        return
    inputs, truth = tables.only(set(tables.real.names) - {label}), _labels(tables.holdout, label, tables.real)
    space = Space(inputs.real)

    def scores(classifier: Any, training: EncodedTable, labels: Floats | Ints) -> dict[str, float]:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            predicted, odds = _class_scores(
                clone(classifier), space.embed(training), labels, space.embed(inputs.holdout)
            )
        f1 = f1_score(truth, predicted, average="weighted" if truth.max() > 1 else "macro", zero_division=0)
        return {"accuracy": np.mean(predicted == truth), "F1": f1, "AUC": _mean_auc(truth, odds, weighted=True)}

    for name, classifier in PAPER_CLASSIFIERS.items():
        real = scores(classifier, inputs.real, _labels(tables.real, label, tables.real))
        synthetic = scores(classifier, inputs.synthetic, _labels(tables.synthetic, label, tables.real))
        for measure, value in synthetic.items():
            if not np.isnan(value):
                yield Figure(name=measure, about=name, value=value, real=real[measure], excess=real[measure] - value)


def _trees(kind: Any, table: EncodedTable) -> Any:
    """Return an untrained booster of this class, which knows the table's categorical columns."""
    return kind(categorical_features=~table.have_numbers, **TREES)


def _features(training: EncodedTable, tested: EncodedTable) -> tuple[Floats, Floats]:
    """Return the trees' inputs [rows, columns] for both tables, scaled as the training rows are.

    Null becomes a number below all others, because the trees refuse a column that holds only nulls.
    """
    scale = moments(training.numbers)

    def of(table: EncodedTable) -> Floats:
        numbers = np.where(np.isnan(table.numbers), -1e9, standardised(table.numbers, scale))
        return np.where(table.have_numbers[:, None], numbers, table.codes).T

    return of(training), of(tested)


def _tell_apart(real: EncodedTable, other: EncodedTable) -> tuple[float, float]:
    """Return the AUC of telling two tables of equal size apart, cross-validated in two folds, and its error."""
    features, subjects = np.vstack(_features(real, other)), np.r_[real.subjects, other.subjects]
    return tell_features_apart(features, subjects, ~real.have_numbers)


def tell_features_apart(features: Floats, subjects: Ints, categories: Flags | None = None) -> tuple[float, float]:
    """Return the AUC of telling the first half of these rows from the second, and its error."""
    is_other = np.arange(len(features)) >= len(features) // 2
    # The folds are cut by subject: trees that were trained on some of a subject's rows would recognise the others.
    scores, half = np.empty(len(features)), pd.factorize(subjects)[0] % 2 == 0
    if any(len(np.unique(is_other[is_trained])) < 2 for is_trained in (half, ~half)):  # a side has only one subject
        half = np.arange(len(features)) % 2 == 0
    for is_trained in half, ~half:
        trees = HistGradientBoostingClassifier(categorical_features=categories, **TREES)
        scores[~is_trained] = trees.fit(features[is_trained], is_other[is_trained]).decision_function(
            features[~is_trained]
        )
    return auc_by_subject(scores, is_other, subjects)


def _labelled(tables: AuditTables, label: str) -> AuditTables:
    """Drop the rows whose numeric label is null, and cut the real and the synthetic rows to the same number."""
    index = tables.real.names.index(label)
    real, holdout, synthetic = (
        table if table.axes[index].is_category else table[~np.isnan(table.numbers[index])] for table in tables
    )
    rows = min(len(real), len(synthetic), TRAINING_ROWS)
    return AuditTables(real[:rows], holdout[:TESTED_ROWS], synthetic[:rows])


def _labels(table: EncodedTable, label: str, real: EncodedTable) -> Floats | Ints:
    """Return each row's label: its class, or its number standardised as in the `real` rows."""
    own = table.only({label})
    if own.are_categories[0]:
        return np.minimum(own.codes[0], MAX_CLASSES)
    return standardised(own.numbers, moments(real.only({label}).numbers))[0]


def _class_scores(classifier: Any, features: Floats, labels: Any, tested: Floats) -> tuple[Ints, Floats]:
    """Fit the classifier, and return each tested row's predicted class and its scores [rows, classes].

    A class that was not trained on has a score of 0 in every row.
    """
    scores, seen = np.zeros((len(tested), MAX_CLASSES + 1)), np.unique(labels)
    if len(seen) == 1:
        return np.full(len(tested), seen[0]), scores
    classifier.fit(features, labels)
    odds = (classifier.predict_proba if hasattr(classifier, "predict_proba") else classifier.decision_function)(tested)
    scores[:, seen] = odds if odds.ndim == 2 else np.c_[-odds, odds]
    return classifier.predict(tested), scores


def _mean_auc(truth: Floats | Ints, scores: Floats, weighted: bool = False) -> float:
    """Return the mean AUC of each class against the rest, or NaN if there is only one class."""
    classes, rows = np.unique(truth, return_counts=True)
    if len(classes) == 1:
        return np.nan
    areas = [auc(scores[truth == each, each], scores[truth != each, each])[0] for each in classes]
    return float(np.average(areas, weights=rows if weighted else None))
