"""Generating other class shares than the source has, with `rebalance` and `conditions`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synthouse import InputError, Synthesizer
from synthouse.synth.audit.comparison import Comparison
from synthouse.synth.audit.gate import AuditSettings, judge
from synthouse.synth.audit.metrics.classes import ClassShift
from synthouse.synth.sampling.rebalancing import apportion
from tests.cheats import Auditor, failed, some
from tests.tables import QUICK, valid

FRAUD = {"column": "fraud", "shares": {1: 0.3}}


def payments(rows=12_000, share=0.02, seed=0):
    """Return payments in which the frauds have larger amounts and are mostly online."""
    rng = np.random.default_rng(seed)
    fraud, paid = rng.random(rows) < share, rng.integers(1000, size=rows)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "channel": np.where(rng.random(rows) < np.where(fraud, 0.9, 0.2), "online", "shop"),
            "amount": rng.normal(np.where(fraud, 300, 100), 30).round(2),
            "tip": np.where(rng.random(rows) < 0.5, 0, rng.integers(1, 500, rows)),
            "paid": paid,
            "settled": paid + rng.integers(1000, size=rows),
            "fraud": fraud.astype(int),
        }
    )


@pytest.fixture(scope="module")
def model():
    return Synthesizer.fit(payments(), label="fraud", constraints=["settled >= paid"])


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"engine": "ctabgan", "epochs": 25}], ids=["autoregressive", "ctabgan"])
def test_the_count_is_exact_and_the_other_columns_follow_the_class(keys, tmp_path):
    Synthesizer.fit(payments(), rebalance=FRAUD, model=keys).save(tmp_path)
    rows = valid(Synthesizer.load(tmp_path)).sample(10_000)
    assert rows["fraud"].sum() == 3000
    assert rows.groupby("fraud")["amount"].median().tolist() == pytest.approx([100, 300], abs=25)
    assert (rows["channel"] == "online").groupby(rows["fraud"]).mean().tolist() == pytest.approx([0.2, 0.9], abs=0.12)
    assert rows["fraud"][:1000].mean() == pytest.approx(0.3, abs=0.05)


def test_a_model_that_was_fitted_without_rebalance_can_be_conditioned_on_its_label(model):
    frauds = model.sample(2000, conditions={"fraud": 1}, rebalance=FRAUD)
    assert frauds["fraud"].eq(1).all()
    assert frauds["amount"].median() == pytest.approx(300, abs=15)
    assert model.sample(1001, rebalance={"column": "fraud", "shares": "balanced"})["fraud"].sum() in (500, 501)
    assert model.sample(0, rebalance=FRAUD).empty


@pytest.fixture(scope="module")
def scattered():
    """The class `rare` is too rare on every day for a stratum of its own, and `secret` is protected."""
    rng = np.random.default_rng(0)
    kind = ["rare"] * 60 + ["secret"] * 2 + rng.choice(["a", "b", None], 3938, p=[0.6, 0.3, 0.1]).tolist()
    table = pa.table(
        {"day": np.r_[np.arange(62) % 20, rng.integers(40, size=3938)], "kind": kind, "x": rng.random(4000)}
    )
    return Synthesizer.fit(table, label="kind", partition_by=["day"], model=QUICK)


def test_counts_are_exact_across_partitions_and_unnamed_classes_keep_their_ratio(scattered):
    rows = scattered.sample(10_000, rebalance={"column": "kind", "shares": {"rare": 0.25, None: 0.15}})
    counts = rows["kind"].fillna("none").value_counts()
    assert (counts["rare"], counts["none"], counts["a"] + counts["b"]) == (2500, 1500, 6000)
    assert counts["a"] / counts["b"] == pytest.approx(2, abs=0.15)
    assert (rows["day"][rows["kind"] == "rare"] < 20).mean() > 0.9


def test_balanced_leaves_null_its_share_and_conditions_combine(scattered):
    rows = scattered.sample(9000, rebalance={"column": "kind", "shares": "balanced"})
    assert rows["kind"].isna().mean() == pytest.approx(0.1, abs=0.015)
    assert np.ptp(rows["kind"].value_counts()) <= 1
    rows = scattered.sample(100, conditions={"day": 3}, rebalance={"column": "kind", "shares": {"a": 0.1}})
    assert (set(rows["day"]), (rows["kind"] == "a").sum()) == ({3}, 10)
    assert scattered.sample(7, conditions={"day": 3, "kind": None})["kind"].isna().all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rebalance": {"column": "kind", "shares": {"secret": 0.5}}}, "'secret' is no class of 'kind' that can be"),
        ({"rebalance": {"column": "kind", "shares": {"absent": 0.5}}}, "'absent' is no class of 'kind' that can be"),
        ({"rebalance": {"column": "day", "shares": {"1": 0.1, "01": 0.1}}}, "named twice"),
        ({"rebalance": {"column": "kind", "shares": {"a": 0.7, "b": 0.7}}}, "add up to 1.4"),
        ({"rebalance": {"column": "kind", "shares": {"a": 30}}}, "from 0 to 1"),
        ({"rebalance": {"column": "kind", "shares": "even"}}, "give balanced, or classes"),
        ({"rebalance": {"column": "kind", "shares": dict.fromkeys(["a", "b", "rare", None], 0.2)}}, "under 1"),
        ({"rebalance": {"column": "kind", "shares": "balanced", "intervals": 3}}, "only method: htte"),
        ({"conditions": {"day": "Monday"}}, "'Monday' is no class of 'day'"),
        ({"conditions": {"day": 30, "kind": "rare"}}, "beside the other conditions"),
        ({"rebalance": {"column": "x", "shares": "balanced"}}, "cannot be conditioned on 'x'"),
    ],
)
def test_what_cannot_be_generated_is_refused_by_name(scattered, keys, message):
    with pytest.raises(InputError, match=message):
        scattered.sample(10, **keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rebalance": {"column": "fruad", "shares": "balanced"}}, "Did you mean 'fraud'"),
        ({"rebalance": {"column": "fraud", "shares": {2: 0.5}}}, "'2' is no class"),
        ({"rebalance": FRAUD, "columns": {"fraud": {"kind": "continuous"}}}, "must be categorical"),
        ({"rebalance": FRAUD, "model": {"preset": "paper"}}, "does not go with preset: paper"),
    ],
)
def test_a_wrong_setting_is_refused_before_training(keys, message):
    with pytest.raises(InputError, match=message):
        Synthesizer.fit(payments(1000), **keys)


@given(st.integers(0, 10**15), st.lists(st.floats(0, 1e9), min_size=1, max_size=20).filter(any))
def test_apportioned_rows_add_up_and_lie_within_one_of_their_exact_share(rows, weights):
    counts = np.array(apportion(rows, np.array(weights)))
    assert counts.sum() == rows
    assert counts == pytest.approx(np.array(weights) / sum(weights) * rows, abs=1.5)
    assert not counts[np.array(weights) == 0].any()


def test_htte_adds_rows_in_its_intervals_that_keep_rules_keys_and_special_values(model):
    rows = model.sample(10_000, rebalance=FRAUD | {"method": "htte", "intervals": 2, "split_num": 1})
    frauds, real = rows[rows["fraud"] == 1], payments()["amount"]
    assert len(frauds) == 3000
    assert rows["id"].is_unique
    assert (rows["settled"] >= rows["paid"]).all()
    assert (frauds["tip"] == 0).mean() > 0.1  # HTTE picks combinations evenly, however many rows they have
    # Uniform over the upper half of the range, where the engine's own rows have a deviation of 30.
    assert frauds["amount"].std() == pytest.approx(np.ptp(real) / 2 / 12**0.5, abs=10)
    assert frauds["amount"].std() > 42


@pytest.mark.slow
def test_htte_searches_its_parameters_and_repeats_itself(model):
    one, other = (model.sample(1000, rebalance=FRAUD | {"method": "htte"}) for _ in range(2))
    assert one.equals(other)
    assert one.groupby("fraud")["amount"].median().tolist() == pytest.approx([100, 300], abs=25)


@pytest.mark.slow
def test_the_audit_passes_an_intended_shift_and_flags_an_overwritten_label_or_wrong_shares():
    auditor = Auditor(pa.table(payments(30_000).drop(columns="id")), label="fraud", rebalance=FRAUD)
    shift = ClassShift.of(auditor.profile, auditor.strata, auditor.settings.rebalance)

    def verdict(frame):
        rows, audit = some(pa.table(frame.drop(columns="id")), len(frame)), AuditSettings()
        return judge(
            Comparison(auditor.profile, auditor.settings, audit, auditor.real, rows, shift).measure([]).checked, audit
        )

    honest = payments(10_000, share=0.3, seed=1)
    assert verdict(honest).outcome == "passed"
    overwritten = verdict(payments(10_000, share=0, seed=1).assign(fraud=honest["fraud"]))
    assert {"columns", "pairs", "utility"} <= failed(overwritten)
    assert "amount where fraud is 1" in {check.figure.about for check in overwritten.reasons}
    assert "the shares of fraud" in {check.figure.about for check in verdict(payments(10_000, seed=1)).reasons}
    copies = auditor.sample.to_pandas().query("fraud == 1").sample(3000, replace=True, random_state=0)
    assert "exact_copies" in failed(verdict(pd.concat([honest.query("fraud == 0"), copies.assign(id=0)])))
