"""What every engine must do. tests/synth/test_api.py checks the quality of their rows."""

import numpy as np
import pytest
import torch

from synthouse import InputError, Synthesizer
from synthouse.synth.engines.registry import ENGINES
from synthouse.synth.model.model import Model
from tests.devices import needs_gpu
from tests.tables import QUICK, customers


@pytest.mark.parametrize(
    ("keys", "engine"),
    [
        ({}, "autoregressive"),
        ({"engine": "ctabgan"}, "ctabgan"),
        ({"backbone": "mlp"}, "ctabgan"),
        ({"losses": {"information": False}}, "ctabgan"),
        ({"speedups": {"min_max_peaks": True}}, "ctabgan"),
    ],
)
def test_a_setting_that_only_ctabgan_has_selects_that_engine(keys, engine):
    assert Synthesizer.fit(customers(100), model=QUICK | keys)._model.card.engine == engine


def test_a_key_of_another_engine_is_refused():
    with pytest.raises(InputError, match="only engine: ctabgan has preset and backbone"):
        Synthesizer.fit(customers(100), model={"engine": "autoregressive", "preset": "paper", "backbone": "cnn"})


@pytest.mark.parametrize("engine", ENGINES)
def test_max_minutes_ends_the_training_with_a_usable_model(engine):
    fitted = Synthesizer.fit(customers(500), label="churned", model={"engine": engine, "max_minutes": 1e-6})
    assert fitted._model.card.training.out_of_time
    assert len(fitted.sample(10)) == 10


@pytest.mark.parametrize("engine", ENGINES)
def test_generating_makes_no_tensor_off_the_engines_device(engine):
    fitted = Synthesizer.fit(customers(300), label="churned", model={"engine": engine, **QUICK})._model.engine
    conditioning = np.arange(50)[:, None] % 2
    with torch.device("meta"):
        elsewhere = fitted.generate(conditioning, seed=0)
    assert all(map(np.array_equal, elsewhere, fitted.generate(conditioning, seed=0)))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_asking_for_a_missing_gpu():
    with pytest.raises(InputError, match="finds no GPU"):
        Synthesizer.fit(customers(100), model={"device": "cuda"})


@needs_gpu
@pytest.mark.parametrize("keys", [{}, {"backbone": "mlp"}, {"backbone": "cnn"}])
def test_a_model_trained_on_a_gpu_generates_on_a_cpu_and_on_a_gpu(keys, tmp_path):
    Synthesizer.fit(customers(), label="churned", model={"device": "cuda", "epochs": 400, **keys}).save(tmp_path)
    for device in "cpu", "cuda":
        model = Model.load(tmp_path, device)
        assert {tensor.device.type for tensor in model.engine.tensors().values()} == {device}
        incomes = Synthesizer(model).sample(5000).groupby("plan")["income"].mean()
        assert incomes["plus"] - incomes["basic"] > 25
