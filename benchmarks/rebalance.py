"""Ways to rebalance, by the HTTE paper's protocol: a stratified 70/30 split, a random forest, five seeds."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import typer
from imblearn.combine import SMOTEENN
from imblearn.over_sampling import ADASYN, SMOTE, SMOTENC, BorderlineSMOTE
from sklearn import metrics
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks import harness, quality
from synthouse import InputError, Synthesizer
from synthouse.htte import HTTE

FOLDER = harness.OUT / "rebalance"
LABELS = {
    "thoracic_surgery": "Risk1Yr",
    "pima": "Outcome",
    "haberman": "survival_status",
    "transfusion": "donated",
    "credit_approval": "A16",
    "german": "class",
    "ionosphere": "class",
    "credit": "Class",
}
METHODS = ["none", "class weights", "SMOTE", "ADASYN", "Borderline-SMOTE", "SMOTE-ENN", "HTTE", "conditional"]
MEASURES = ["F-measure", "G-mean, precision and recall", "G-mean, both recalls", "ROC AUC", "PR AUC"]
ON_NUMBERS = {"ADASYN": ADASYN, "Borderline-SMOTE": BorderlineSMOTE, "SMOTE-ENN": SMOTEENN}

app = typer.Typer(help="DATA holds each table as NAME.parquet.")


def resampled(method: str, X: pd.DataFrame, y: pd.Series, encode: Callable, seed: int) -> tuple[np.ndarray, pd.Series]:
    """The training rows and what the method adds, as the forest reads them. SMOTE's family gets them scaled."""
    if method == "HTTE":
        X, y = HTTE(random_state=seed).fit_resample(X, y)
    elif method == "conditional":
        model = Synthesizer.fit(X.assign(minority=y), label="minority", seed=seed, sample={"holdout_rows": 0})
        added = model.sample(int(len(y) - 2 * y.sum()), seed=seed, conditions={"minority": True})
        X, y = pd.concat([X, added.drop(columns="minority")]), pd.concat([y, added["minority"]])
    elif method == "SMOTE" and len(texts := list(X.select_dtypes(object))):
        numbers = X.drop(columns=texts)
        mean, spread = numbers.mean(), numbers.std().replace(0, 1)
        scaled = ((numbers - mean) / spread).fillna(0).join(X[texts].fillna("null"))
        X, y = SMOTENC(texts, random_state=seed).fit_resample(scaled, y)
        X[list(numbers)] = X[list(numbers)] * spread + mean
    elif method in ("SMOTE", *ON_NUMBERS):
        return ON_NUMBERS.get(method, SMOTE)(random_state=seed).fit_resample(encode(X), y)
    return encode(X), y


def trial(rows: pd.DataFrame, label: str, method: str, seed: int) -> dict[str, float | bool]:
    X, y = rows.drop(columns=label), rows[label] == rows[label].value_counts().idxmin()
    X, tested, y, truth = train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)
    texts = dict.fromkeys(X.select_dtypes(object), "null")
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_include=object)),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    ).fit(X.fillna(texts))

    def encode(frame: pd.DataFrame) -> np.ndarray:
        return encoder.transform(frame.fillna(texts))

    started, refused = time.perf_counter(), False
    try:
        features, answers = resampled(method, X, y, encode, seed)
    except (InputError, ValueError, RuntimeError) as error:  # ADASYN gives up on classes that are nearly even
        print(f"{method} refused, so its forest gets the rows as they are: {error}")
        features, answers, refused = encode(X), y, True
    seconds = time.perf_counter() - started

    weights = "balanced" if method == "class weights" else None
    forest = RandomForestClassifier(class_weight=weights, random_state=seed).fit(features, answers)
    odds = forest.predict_proba(encode(tested))[:, 1]
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, odds > 0.5, zero_division=0)
    means = np.sqrt(precision[1] * recall[1]), np.sqrt(recall.prod())
    areas = metrics.roc_auc_score(truth, odds), metrics.average_precision_score(truth, odds)
    return dict(zip(MEASURES, [f1[1], *means, *areas], strict=True)) | {"seconds": seconds, "refused": refused}


@app.command()
def methods(
    data: Path, table: Annotated[list[str] | None, typer.Option(help="Only this table.")] = None, seeds: int = 5
) -> None:
    """Results are kept as they come. Each cell is the mean and the standard deviation over the seeds."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    tables, results = table or list(LABELS), []
    for name in tables:
        rows = pd.read_parquet(data / f"{name}.parquet")
        for seed in range(seeds):
            for method in METHODS:
                if not (kept := FOLDER / f"{name}-{method}-{seed}.json").exists():
                    kept.write_text(json.dumps(trial(rows, LABELS[name], method, seed)))
                results.append(json.loads(kept.read_text()) | {"table": name, "method": method})

    runs = pd.DataFrame(results).groupby(["method", "table"])
    means, spreads = runs.mean(), runs.std()
    for measure in [*MEASURES, "seconds"]:
        print()
        harness.print_header(measure, *tables, "Mean rank")
        ranks = means[measure].unstack().rank(ascending=measure == "seconds").mean(axis=1)
        for method in METHODS:
            cells = [
                f"{means[measure][key]:.3f} ±{spreads[measure][key]:.2f}" + "*" * bool(means["refused"][key])
                for key in ((method, name) for name in tables)
            ]
            harness.print_row(method, *cells, f"{ranks[method]:.2f}")


@app.command()
def speed() -> None:
    """HTTE with fixed parameters, on twenty continuous columns and two of categories, with 1% in the minority."""
    harness.print_header("Rows", "Rows added", "Seconds")
    for rows in 250_000, 1_000_000, 4_000_000:
        rng = np.random.default_rng(0)
        y = rng.random(rows) < 0.01
        X = pd.DataFrame(rng.normal(y[:, None], 1, (rows, 20)))
        X = X.assign(one=pd.Categorical(rng.integers(5, size=rows)), two=pd.Categorical(rng.integers(50, size=rows)))
        started = time.perf_counter()
        added = len(HTTE(intervals=5, split_num=2, random_state=0).fit_resample(X, y)[1]) - rows
        harness.print_row(f"{rows:,}", f"{added:,}", f"{time.perf_counter() - started:.1f}")


@app.command()
def fraud(data: Path, method: str = "conditional", seed: int = 0) -> None:
    """The quality benchmark's credit, through `synthouse run` with 30% fraud. Models are tested on its holdout."""
    parts, folder = quality.prepare(data, "credit"), harness.fresh_folder(f"rebalance/fraud-{method}-{seed}")
    rebalance = {"column": "Class", "shares": {1: 0.3}, "method": method}
    config = harness.write_config(folder, parts / "train.parquet", label="Class", rebalance=rebalance)
    config.write_text(json.dumps(json.loads(config.read_text()) | {"seed": seed}))
    harness.run(config)
    real, holdout = (pq.read_table(parts / f"{part}.parquet").to_pandas() for part in ("train", "holdout"))
    made, truth = harness.published(folder / "synthetic").to_pandas(), holdout.pop("Class")
    verdict = json.loads((folder / "synthetic/_manifest.json").read_text())["verdict"]["outcome"]
    print(f"{made['Class'].sum():,} frauds in {len(made):,} rows; the audit {verdict}.")
    harness.print_header("Model", "ROC AUC, trained on real rows", "on synthetic rows")
    for model in (
        RandomForestClassifier(random_state=0),
        HistGradientBoostingClassifier(l2_regularization=1, random_state=0),
    ):
        odds = (model.fit(rows[list(holdout)], rows["Class"]).predict_proba(holdout)[:, 1] for rows in (real, made))
        harness.print_row(type(model).__name__, *(f"{metrics.roc_auc_score(truth, each):.3f}" for each in odds))


if __name__ == "__main__":
    app()
