import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from synthouse import InputError, Synthesizer
from synthouse.synth.columns.base import Codes
from synthouse.synth.engines.autoregressive import engine, predictors
from synthouse.synth.engines.autoregressive.block import Block
from synthouse.synth.engines.autoregressive.network import Layers
from synthouse.synth.engines.autoregressive.optimiser import Optimiser
from synthouse.synth.engines.autoregressive.recipe import Schedule
from synthouse.synth.engines.autoregressive.sample import MAX_EARLIER_INPUTS, TokenSample
from synthouse.synth.engines.autoregressive.tokens import Tokens
from synthouse.synth.settings import ModelSettings
from tests.devices import count_graph_operations
from tests.tables import QUICK, customers, plan_for

NO_RULES = {"rules": {"find": False}}  # so that the networks must learn what a rule would otherwise enforce


def heads(fitted):
    return {head.column: head for head in fitted._model.engine.recipe.heads}


def column_of(kind, distinct, rng):
    skewed = (distinct * rng.random(4000) ** 3).astype(int)
    if kind == "text":
        return pa.array(np.char.add("v", skewed.astype(str)), mask=rng.random(4000) < 0.1)
    return pa.array(np.where(rng.random(4000) < 0.3, 7, skewed * 1e300 if kind == "huge" else skewed))


@settings(max_examples=25)
@given(st.sampled_from(["text", "whole", "huge"]), st.sampled_from([2, 30, 400, 100_000]), st.integers(0, 9))
def test_tokens_tile_their_slots_and_hold_the_rows_that_they_are_found_for(kind, distinct, seed):
    rng = np.random.default_rng(seed)
    array = column_of(kind, distinct, rng)
    column = plan_for(array, **{"kind": "categorical"} if kind == "text" else {})
    tokens, codes = Tokens(column), column.encode(array, rng)
    found = tokens.find(codes)
    assert np.bincount(tokens.slots, tokens.widths) == pytest.approx(1)
    assert np.array_equal(tokens.slots[found], codes.slots)
    assert np.all(np.abs(codes.ranks - (tokens.starts + tokens.widths / 2)[found]) <= tokens.widths[found] / 2 + 1e-9)
    middles = Codes(tokens.slots, tokens.starts + tokens.widths / 2)
    assert tokens.find(middles).tolist() == list(range(len(tokens)))
    assert np.isfinite(np.hstack([tokens.features, tokens.domain.outputs()])).all()


def test_values_that_the_sample_hardly_holds_are_one_token():
    array = pa.array(["common"] * 9000 + [f"rare {index % 100}" for index in range(1000)])
    assert len(Tokens(plan_for(array, {"sample": {"rows": 1000}}))) == 2


def test_strict_relations_are_learned():
    rng = np.random.default_rng(0)
    code, age = rng.integers(40, size=6000), rng.integers(20, 65, 6000)
    names = rng.permutation([f"department {index}" for index in range(40)])
    table = pa.table({"code": code, "name": names[code], "age": age, "senior": age >= 50})
    rows = Synthesizer.fit(table, **NO_RULES).sample(5000)
    assert (rows["name"] == names[rows["code"]]).mean() > 0.99
    assert (rows["senior"] == (rows["age"] >= 50)).mean() > 0.99


def test_a_class_of_one_row_in_three_hundred_keeps_its_own_values():
    rng = np.random.default_rng(0)
    fraud = np.arange(18_000) % 300 == 0
    table = pa.table({"fraud": fraud, **{name: rng.normal(3 * fraud, 1) for name in "abc"}})
    medians = Synthesizer.fit(table, label="fraud").sample(60_000).groupby("fraud").median()
    assert medians.loc[False].tolist() == pytest.approx([0, 0, 0], abs=0.1)
    assert medians.loc[True].tolist() == pytest.approx([3, 3, 3], abs=0.8)


def test_a_small_table_learns_a_weak_relation_to_its_label_before_it_stops():
    rng = np.random.default_rng(0)
    ill = rng.random(600) < 0.35
    table = pa.table({"ill": ill, **{name: rng.normal(0.7 * ill, 1) for name in "abcdefgh"}})
    rows = Synthesizer.fit(table, label="ill").sample(6000)
    assert rows.groupby("ill").mean().diff().loc[True].mean() > 0.45


def test_a_small_table_is_not_memorised_however_many_epochs_are_allowed():
    rng = np.random.default_rng(0)
    train, unseen = rng.normal(size=(2, 300, 12))
    fitted = Synthesizer.fit(pa.table({str(index): train[:, index] for index in range(12)}), model={"epochs": 1000})
    rows = fitted.sample(4000).to_numpy()
    assert fitted._model.card.training.steps < 500
    assert np.mean(KDTree(train).query(rows)[0] < KDTree(unseen).query(rows)[0]) < 0.57


def test_each_column_stops_when_it_has_no_more_to_learn():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=3000)
    fitted = Synthesizer.fit(pa.table({"noise": rng.normal(size=3000), "cause": cause, "effect": cause**3}))
    order, steps = list(heads(fitted)), {name: head.steps for name, head in heads(fitted).items()}
    assert order[-1] == "noise"
    assert steps[order[1]] > 3 * steps["noise"]


@pytest.mark.slow
def test_a_wide_table_reads_a_bounded_number_of_inputs_and_finds_far_relations():
    rng = np.random.default_rng(0)
    columns = {f"noise {index}": rng.choice(list("abcdefghijklmnopqrst"), 2000) for index in range(40)}
    table = pa.table({**columns, "vowel": np.isin(columns["noise 7"], list("aeio"))})
    fitted = Synthesizer.fit(table, model={"epochs": 12}, **NO_RULES)
    rows = fitted.sample(2000)
    assert heads(fitted)["vowel"].inputs == 1 + MAX_EARLIER_INPUTS
    assert not heads(fitted)["vowel"].reads_all
    assert (rows["vowel"] == rows["noise 7"].isin(list("aeio"))).mean() > 0.95


def test_networks_grow_with_the_table():
    sizes = [Schedule.resolve(ModelSettings(), *shape) for shape in ((300, 4), (200_000, 20), (200_000, 500))]
    assert [schedule.widest_layer for schedule in sizes] == [48, 112, 128]
    assert [schedule.batch_size for schedule in sizes] == [32, 512, 512]
    assert [schedule.validation_rows for schedule in sizes] == [60, 3000, 3000]


def test_columns_of_many_values_get_wider_networks():
    assert [Schedule.resolve(ModelSettings(), 40_000, 12, fine).widest_layer for fine in (0, 4, 10)] == [48, 48, 80]


def test_training_hides_some_values_but_never_the_conditioning_columns():
    torch.manual_seed(0)
    rows, table = np.arange(4000) % 2, np.array([[-1.0], [1.0]])
    sample = TokenSample([rows] * 3, [table] * 3, 2, torch.device("cpu"), torch.arange(4000))
    features = sample.features(sample.blanked(sample.tokens, 0.25), torch.arange(3))
    assert (features == 0).float().mean(1).tolist() == pytest.approx([0, 0, 0.25], abs=0.02)
    assert ((features == 0) | (features == torch.from_numpy(table[rows, 0]))).all()


def test_logits_stay_bounded_however_large_the_features():
    torch.manual_seed(0)
    layers = Layers(*(torch.randn(1, *shape) / 4 for shape in ((8, 5), (8, 8), (8, 1), (3, 8), (3, 1))))
    features = 1000 * torch.randn(5, 100)
    assert layers.logits(features).abs().max() < 20 < layers.logits(features, bounded=False).abs().max()


def test_a_matrix_learns_as_fast_in_a_weak_direction_of_its_gradient_as_in_a_strong_one():
    matrix, other = torch.zeros(1, 2, 2), torch.zeros(1)
    optimiser = Optimiser([matrix], [other], learning_rate=0.01)
    optimiser.step(-(matrix[0, 0, 0] + matrix[0, 1, 1] / 10 + other.sum()), pace=torch.tensor(0.5))
    assert matrix[0].diagonal().tolist() == pytest.approx([0.035, 0.035], rel=0.35)
    assert other.item() == pytest.approx(0.005)


def test_a_step_is_fit_for_a_cuda_graph():
    """A step reads nothing on the host, keeps to its device, and runs no more operations for more columns."""
    array, counts = customers(500)["income"].combine_chunks(), []
    tokens = Tokens(plan_for(array))
    rows = tokens.find(tokens.column.encode(array, np.random.default_rng(0)))
    for columns in 2, 8:
        sample = TokenSample(
            [rows] * (columns + 1), [tokens.features] * (columns + 1), 1, torch.device("cpu"), torch.arange(500)
        )
        schedule = Schedule.resolve(ModelSettings(), 500, columns)
        block = Block(sample, range(1, columns + 1), [tokens.domain] * columns, 16, schedule)
        counts.append(count_graph_operations(block.step))
    assert counts[0] == counts[1]


def test_the_weights_of_another_table_are_refused(tmp_path):
    for name, table in ("one", customers(300)), ("other", customers(900, seed=1)):
        Synthesizer.fit(table, model=QUICK).save(tmp_path / name)
    (tmp_path / "other/weights.safetensors").replace(tmp_path / "one/weights.safetensors")
    with pytest.raises(InputError, match="belongs to another model"):
        Synthesizer.load(tmp_path / "one")


def test_shared_prefixes_and_lookups_change_no_row(monkeypatch):
    fitted = Synthesizer.fit(customers(), label="churned", model=QUICK)._model.engine
    bands, seen, run = np.arange(20_000)[:, None] % 2, [], Layers.after_first
    monkeypatch.setattr(
        Layers, "after_first", lambda own, sums, *more: seen.append(sums.shape[2]) or run(own, sums, *more)
    )
    monkeypatch.setattr(engine, "cheapest_predictor", lambda features, heads, _: predictors.by_lookups(features, heads))
    quick, rows_when_shared = fitted.generate(bands, 0), sum(seen)
    monkeypatch.setattr(
        engine, "cheapest_predictor", lambda features, heads, _: predictors.by_features(features, heads)
    )
    monkeypatch.setattr(engine, "MAX_PREFIX_SHARE", 0)
    plain = fitted.generate(bands, 0)
    assert (quick.ranks == plain.ranks).all(0).mean() > 0.999  # rounding may tip a draw
    assert rows_when_shared < 0.8 * (sum(seen) - rows_when_shared)
