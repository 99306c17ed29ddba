import numpy as np
import pyarrow as pa
import pytest
import torch
from torch import nn

from synthouse import Synthesizer
from synthouse.synth.api import prepare
from synthouse.synth.engines.base import EngineTask
from synthouse.synth.engines.ctabgan.conditions import TrainingBySampling, TrueFrequencies
from synthouse.synth.engines.ctabgan.engine import CtabGan
from synthouse.synth.engines.ctabgan.folded import FoldedMlp
from synthouse.synth.engines.ctabgan.networks import NOISE, image_shape
from synthouse.synth.engines.ctabgan.recipe import Recipe
from synthouse.synth.engines.ctabgan.slots import Slots
from synthouse.synth.engines.ctabgan.trainer import Data, Trainer, condition_loss, information_loss
from synthouse.synth.engines.loop import run_steps
from synthouse.synth.errors import SynthouseError
from synthouse.synth.settings import ModelSettings, TableSettings
from tests.devices import count_graph_operations
from tests.tables import QUICK, customers

CPU, GPU = torch.device("cpu"), torch.device("cuda")
LOSSES = ["adversarial", "information", "classification", "condition"]


def trainer_for(table, label=None, **model):
    """Return a trainer without conditioning columns, so that the label is generated."""
    keys = {
        "label": label,
        "sample": {"stratify_by": []},
        "rules": {"find": False},
        "model": {"batch_size": 32, **model},
    }
    settings = TableSettings.parse(keys, "")
    profile, sample = prepare(table, settings, seed=0)
    torch.manual_seed(0)
    engine = CtabGan(
        EngineTask(list(profile.drawn.values()), {}, label), Recipe.resolve(settings.model, len(table), CPU)
    )
    data = Data(*engine.layout.tensors(sample.codes), torch.from_numpy(sample.conditioning))
    return Trainer(engine.generator, engine.conditioning_features, engine.layout, engine.recipe, data, CPU)


@pytest.mark.parametrize("backbone", ["mlp", "cnn"])
@pytest.mark.parametrize("label", ["plan", "income"])
def test_a_step_is_fit_for_a_cuda_graph(backbone, label):
    """A step reads nothing on the host, keeps to its device, and runs no more operations for more columns."""
    narrow = customers(2000)
    wide = pa.table({name + "_" * copy: narrow[name] for copy in range(4) for name in narrow.column_names})
    counts = []
    for table in narrow.append_column("code", pa.array(np.char.add("c", (np.arange(2000) % 70).astype(str)))), wide:
        trainer = trainer_for(table, label, backbone=backbone, speedups={"pretrain_classifier": False})
        counts.append(count_graph_operations(trainer.step))
    assert counts[0] == counts[1]


def generator_after_a_step(**losses):
    trainer = trainer_for(customers(500), "churned", losses=losses)
    torch.manual_seed(1)  # the same batch and noise, whichever networks were built
    trainer.step()
    return trainer, torch.cat([parameter.grad.flatten() for parameter in trainer.generator.parameters])


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_moves_the_generator_and_has_a_switch(loss):
    full, full_gradient = generator_after_a_step()
    without, gradient = generator_after_a_step(**{loss: False})
    assert list(full.sums) == ["discriminator", *LOSSES]
    assert set(full.sums) - set(without.sums) == {loss}
    assert not torch.equal(gradient, full_gradient)


def test_without_a_label_there_is_no_classifier():
    assert trainer_for(customers(500)).classifier is None


@pytest.mark.parametrize(("label", "learnable"), [("plan", True), ("income", True), ("region", False)])
def test_the_classifier_learns_the_label_from_the_other_columns_alone(label, learnable):
    trainer = trainer_for(customers(), label, batch_size=128)

    def loss():
        trainer.classifier.network.eval()
        batches = [trainer._draw() for _ in range(10)]
        return np.mean([trainer.classifier(*batch[1:], is_real=True).item() for batch in batches])

    before = loss()
    for _ in range(120):
        trainer.classifier_step()
    assert (loss() < before / 2) == learnable


def test_the_classification_loss_of_generated_rows_is_bounded_and_does_not_move_their_class():
    trainer = trainer_for(customers(500), "plan")
    _, rows, conditioning, features = trainer._draw()
    network, slots = trainer.classifier.network, trainer.classifier.network.slots
    loss = trainer.classifier(rows.requires_grad_(), conditioning, features, is_real=False)
    [gradient] = torch.autograd.grad(loss, rows)
    assert gradient.any() and not gradient[:, slots].any()

    network.network[-1].bias.data[0] = 50  # it is now sure that every row is of the first class
    wrong = 1 - rows[:, slots][:, 0].mean().item()
    assert trainer.classifier(rows, conditioning, features, is_real=False).item() == pytest.approx(wrong)
    assert trainer.classifier(rows, conditioning, features, is_real=True) > 40 * wrong > 0


def test_the_losses_by_hand():
    real, fake = torch.tensor([[0.0, 0.0], [2.0, 0.0]]), torch.tensor([[4.0, 4.0], [4.0, 4.0]])
    assert information_loss(real, fake).item() == pytest.approx(3 + 4 + 1, abs=1e-3)
    logits = torch.tensor([[9.0, 9.0, 1.0, 3.0]]).log()
    assert condition_loss(logits, torch.tensor([2]), torch.tensor([0, 0, 1, 1])).item() == pytest.approx(np.log(4))


def test_training_picks_slots_by_log_frequency_and_rows_that_have_them():
    torch.manual_seed(0)
    rows = torch.tensor([[0, 3]] * 999 + [[1, 3]] * 9)  # no row has slot 2
    slots, picked = TrainingBySampling(rows, Slots([3, 1])).draw(100_000)
    assert (torch.bincount(slots) / 100_000).tolist() == pytest.approx([3 / 8, 1 / 8, 0, 1 / 2], abs=0.006)
    assert (rows[picked] == slots[:, None]).any(dim=1).all()


def test_generation_picks_slots_by_their_true_frequency_among_rows_with_the_same_bands():
    rows = torch.tensor([[0]] * 4500 + [[1]] * 5500)
    features = torch.eye(2)[[0] * 5000 + [1] * 5000]
    frequencies = TrueFrequencies(2, 2)
    frequencies.fit(rows, features, torch.tensor([3.0] * 5000 + [1.0] * 5000))
    drawn = frequencies.draw(features, torch.Generator().manual_seed(0)).float()
    assert frequencies.overall.tolist() == pytest.approx([0.675, 0.325], abs=1e-4)
    assert (drawn[:5000].mean(), drawn[5000:].mean()) == pytest.approx((0.1, 1), abs=0.015)


def test_the_softmax_works_within_each_column():
    logits = 300 * torch.randn(9, 50, generator=torch.Generator().manual_seed(0))
    expected = torch.cat([part.softmax(0) for part in logits.split([2, 1, 6])])
    assert torch.allclose(Slots([2, 1, 6]).softmax(logits), expected, atol=1e-6)


@pytest.mark.parametrize(("width", "side"), [(2, 4), (17, 8), (256, 16), (257, 24), (1025, 40), (100_000, 320)])
def test_an_image_takes_the_smallest_side_that_fits(width, side):
    assert image_shape(width)[0] == side


@torch.no_grad()
def test_the_folded_generator_computes_what_the_trained_one_does():
    with torch.enable_grad():
        engine = Synthesizer.fit(customers(2000), label="plan", model={"backbone": "mlp", **QUICK})._model.engine
    slots = engine.layout.slot_count
    noise, conditions, features = torch.randn(slots, NOISE), torch.arange(slots), torch.rand(slots, 3)
    expected = engine.generator(torch.cat([noise, torch.eye(slots), features], dim=1))
    assert torch.allclose(FoldedMlp(engine.generator, slots)(noise, conditions, features), expected, atol=1e-5)


def test_the_papers_preset():
    trainer = trainer_for(customers(2000), "churned", preset="paper", batch_size=500)
    recipe, adam = trainer.recipe, trainer.generator.optimiser.defaults
    assert (recipe.backbone, recipe.steps, recipe.batch_size) == ("cnn", 150 * 4, 500)
    assert not (recipe.average_weights or recipe.pretrain_classifier)
    assert (adam["lr"], adam["betas"], adam["eps"], adam["weight_decay"]) == (2e-4, (0.5, 0.9), 1e-3, 1e-5)
    convolutions = [layer for layer in trainer.discriminator.network.modules() if isinstance(layer, nn.Conv2d)]
    assert [(layer.out_channels, layer.kernel_size, layer.stride) for layer in convolutions] == [
        (channels, (4, 4), (2, 2)) for channels in (64, 128, 256)
    ]


def test_the_papers_preset_is_uncalibrated_unprotected_and_has_no_conditioning_columns():
    table = customers(600)
    fitted = Synthesizer.fit(table, label="churned", model={"preset": "paper", **QUICK})
    assert not fitted._model.engine.calibrated
    assert (fitted._model.card.profile.policy.min_count, fitted._model.card.strata.columns) == (1, [])
    rows = fitted.sample_arrow(500)
    assert rows.schema == table.schema
    assert min(rows["mortgage"].to_pylist()) == 0


def test_an_epoch_is_one_pass_however_small_the_table_and_only_the_cnn_on_a_gpu_has_no_cap():
    assert [Recipe.resolve(ModelSettings(), rows, CPU).steps for rows in (30, 5000, 200_000)] == [9, 1500, 2000]
    assert [Recipe.resolve(ModelSettings(backbone=x), 200_000, GPU).steps for x in ("mlp", "cnn")] == [2000, 60_000]


def test_the_default_backbone_is_the_one_that_any_executor_generates_quickly_from():
    assert [Recipe.resolve(ModelSettings(), 1000, device).backbone for device in (CPU, GPU)] == ["mlp", "mlp"]


def test_under_the_papers_preset_only_the_mlp_is_averaged():
    recipes = [Recipe.resolve(ModelSettings(preset="paper", backbone=each), 1000, CPU) for each in ("cnn", "mlp")]
    assert [each.average_weights for each in recipes] == [False, True]


def test_diverged_training_is_an_error():
    with pytest.raises(SynthouseError, match="diverged"):
        run_steps(lambda: None, {"adversarial": torch.tensor(torch.nan)}, 10, np.inf, print)
