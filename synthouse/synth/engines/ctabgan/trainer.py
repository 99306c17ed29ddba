"""CTAB-GAN's training step and its losses. Shapes are named as in `layout`.

A step has fixed shapes and stays on the device, so that it can be captured as a CUDA graph. It loops over neither rows
nor columns.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from synthouse.synth.engines.ctabgan.classifier import Classifier
from synthouse.synth.engines.ctabgan.conditions import TrainingBySampling, one_hot
from synthouse.synth.engines.ctabgan.layout import ConditioningFeatures, Layout
from synthouse.synth.engines.ctabgan.networks import NOISE, Discriminator
from synthouse.synth.engines.ctabgan.recipe import Recipe

TEMPERATURE = 0.2  # of the Gumbel-softmax
AVERAGING = 10  # the moving average spans about the last tenth of the steps so far


class Data(NamedTuple):
    """The whole training sample, as tensors."""

    slots: Tensor  # [rows, C]
    alphas: Tensor  # [rows, A]
    conditioning: Tensor  # [rows, conditioning columns]


class Batch(NamedTuple):
    """The real rows of one step, each with the condition for which it was picked."""

    conditions: Tensor  # [B]
    real: Tensor  # [B, S + A]
    conditioning: Tensor  # [B, conditioning columns]
    features: Tensor  # [B, G]


class Trainer:
    """Trains a generator in place. It owns the discriminator, the classifier and the optimisers."""

    def __init__(
        self,
        generator: nn.Module,
        conditioning_features: ConditioningFeatures,
        layout: Layout,
        recipe: Recipe,
        data: Data,
        device: torch.device,
    ) -> None:
        self.recipe, self.device = recipe, device
        self.data = Data(*(tensor.to(device) for tensor in data))
        self.slots = layout.slots().to(device)
        self.conditioning_features = conditioning_features.to(device)
        self.sampling = TrainingBySampling(self.data.slots, self.slots)

        self.generator = _Learner(generator, recipe, device)
        self.discriminator = _Learner(Discriminator(recipe.backbone, layout), recipe, device)
        label = layout.task.label if recipe.losses.classification else None
        self.classifier = None if label is None else _Learner(Classifier(layout, label), recipe, device)

        self.averaged = [tensor for tensor in generator.state_dict().values() if tensor.is_floating_point()]
        self.average = self._weights()
        self.steps = torch.zeros((), device=device)
        used = [name for name, on in recipe.losses if on and (name != "classification" or self.classifier)]
        # Each step adds its losses here, for `loop.run_steps` to report.
        self.sums = {name: torch.zeros((), device=device) for name in ["discriminator", *used]}

    def classifier_step(self) -> None:
        """Train the classifier alone on one batch. This is for pretraining, before the first `step`."""
        self._train_classifier(self._draw())

    def step(self) -> None:
        """Update the discriminator and then the generator on one batch, and the classifier unless it is pretrained."""
        batch = self._draw()
        context = torch.cat([one_hot(batch.conditions[:, None], self.slots.size), batch.features], dim=1)
        noise = torch.randn(len(context), NOISE, device=self.device)
        raw = self.generator(torch.cat([noise, context], dim=1)).float()
        logits, fake = raw[:, : self.slots.size], self._activate(raw)

        real_logits, real_features = self.discriminator(batch.real, context)
        fake_logits, _ = self.discriminator(fake.detach(), context)
        losses = {"discriminator": softplus(-real_logits).mean() + softplus(fake_logits).mean()}
        self.discriminator.learn(losses["discriminator"])
        if not self.recipe.pretrain_classifier:
            self._train_classifier(batch)

        fake_logits, fake_features = self.discriminator(fake, context)
        if "adversarial" in self.sums:
            losses["adversarial"] = softplus(-fake_logits).mean()
        if "information" in self.sums:
            losses["information"] = information_loss(real_features.detach(), fake_features)
        if self.classifier:
            self.classifier.network.eval()
            losses["classification"] = self.classifier(fake, batch.conditioning, batch.features, is_real=False)
        if "condition" in self.sums:
            losses["condition"] = condition_loss(logits, batch.conditions, self.slots.column)
        self.generator.learn(torch.stack([loss for name, loss in losses.items() if name != "discriminator"]).sum())

        for name, loss in losses.items():
            self.sums[name] += loss.detach()
        if self.recipe.average_weights:
            self.average.lerp_(self._weights(), AVERAGING / (AVERAGING + self.steps))
            self.steps += 1

    def finish(self) -> None:
        """Give the generator the moving average of its weights, if the recipe asks for it."""
        if self.recipe.average_weights:
            averages = self.average.split([tensor.numel() for tensor in self.averaged])
            for tensor, average in zip(self.averaged, averages, strict=True):
                tensor.copy_(average.view(tensor.shape))

    def _draw(self) -> Batch:
        conditions, rows = self.sampling.draw(self.recipe.batch_size)
        slots, alphas, conditioning = (tensor.index_select(0, rows) for tensor in self.data)
        real = torch.cat([one_hot(slots, self.slots.size), alphas], dim=1)
        return Batch(conditions, real, conditioning, self.conditioning_features(conditioning))

    def _activate(self, raw: Tensor) -> Tensor:
        """Apply a Gumbel-softmax to each column's slots, and tanh to the alphas."""
        logits = raw[:, : self.slots.size].T.contiguous()
        gumbels = -torch.rand_like(logits).clamp_(min=1e-20).log_().neg_().log_()
        chosen = self.slots.softmax((logits + gumbels) / TEMPERATURE)
        return torch.cat([chosen.T, raw[:, self.slots.size :].tanh()], dim=1)

    def _train_classifier(self, batch: Batch) -> None:
        if self.classifier:
            self.classifier.network.train()
            self.classifier.learn(self.classifier(batch.real, batch.conditioning, batch.features, is_real=True))

    def _weights(self) -> Tensor:
        """Return a copy of the generator's weights as one vector."""
        return torch.cat([tensor.flatten() for tensor in self.averaged])


def information_loss(real: Tensor, fake: Tensor) -> Tensor:
    """Return the L1 distance between the features' means, plus that between their standard deviations.

    The paper's text has the L2 distance, but its authors ran this one. It weighs more against the other losses, which
    keeps the generator from making the commonest values too often.
    """
    return (_moments(real) - _moments(fake)).abs().sum()


def _moments(features: Tensor) -> Tensor:
    mean = features.float().mean(0)
    variance = (features - mean).square().mean(0)
    return torch.stack([mean, (variance + 1e-8).sqrt()])  # the root of 0 has no gradient


def condition_loss(logits: Tensor, conditions: Tensor, column_of_slot: Tensor) -> Tensor:
    """Return the cross-entropy between each row's condition and the logits of that slot's column."""
    elsewhere = column_of_slot != column_of_slot[conditions, None]
    return nn.functional.cross_entropy(logits.masked_fill(elsewhere, -torch.inf), conditions)


class _Learner:
    """A network and its optimiser. It computes in bfloat16 where the device has instructions for that."""

    def __init__(self, network: nn.Module, recipe: Recipe, device: torch.device) -> None:
        on_gpu = device.type == "cuda"
        self.network = network.to(device)
        if on_gpu:
            self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.parameters = list(network.parameters())
        self.optimiser = torch.optim.Adam(
            self.parameters,
            lr=recipe.learning_rate,
            betas=(0.5, 0.9),
            eps=recipe.adam_epsilon,
            weight_decay=1e-5,
            fused=True,
            capturable=on_gpu,
        )
        # A CUDA graph cannot hold autocast's cache.
        self.autocast = torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device), cache_enabled=False)

    def __call__(self, *inputs: Tensor, **options: bool) -> Tensor:
        with self.autocast:
            return self.network(*inputs, **options)

    def learn(self, loss: Tensor) -> None:
        self.optimiser.zero_grad()
        loss.backward(inputs=self.parameters)
        self.optimiser.step()


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
