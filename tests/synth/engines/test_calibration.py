import numpy as np
import pytest
import torch

from synthouse.synth.engines.calibration import fit_offsets, fit_quantiles, odds_of, to_ranks
from synthouse.synth.engines.draws import choose, choose_among, latin_hypercube


@pytest.mark.parametrize("sharpness", [1, 30])
@pytest.mark.parametrize("shares", [[0.9, 0.1], [0.6, 0.3, 0.099, 0.001]])
def test_offsets_reach_the_shares_even_for_a_slot_that_was_never_drawn(sharpness, shares):
    logits = sharpness * torch.randn(len(shares), 50_000, generator=torch.Generator().manual_seed(0))
    logits[0] -= 60
    reached = (logits + fit_offsets(logits, torch.tensor(shares))[:, None]).softmax(0).mean(1)
    assert reached.tolist() == pytest.approx(shares, rel=0.03)


def test_stiff_offsets_leave_a_strict_relation_alone():
    logits, shares = 12 * torch.eye(2).repeat(1, 25_000), torch.tensor([0.505, 0.495])
    assert fit_offsets(logits, shares).abs().max() > 3
    assert fit_offsets(logits, shares, stiffness=0.02).abs().max() < 0.6


def test_choices_follow_the_odds_to_within_a_row_and_columns_stay_independent():
    logits = torch.tensor([0.5, 0, 0.3, 0.2]).log()[:, None].expand(4, 10_000)
    one, other = (choose(logits, uniforms) for uniforms in latin_hypercube(2, 10_000, torch.Generator().manual_seed(0)))
    assert torch.bincount(one).tolist() == pytest.approx([5000, 0, 3000, 2000], abs=1)
    assert abs(np.corrcoef(one, other)[0, 1]) < 0.03


def test_ranks_are_uniform_in_each_slot_however_the_generator_bunches_its_numbers():
    rng = np.random.default_rng(0)
    slots = rng.integers(2, size=100_000)
    numbers = np.where(slots, rng.normal(0.7, 1e-4, 100_000), rng.beta(1, 9, 100_000))
    ranks = to_ranks(slots[50_000:], numbers[50_000:], fit_quantiles(slots[:50_000], numbers[:50_000], 3))
    for slot in 0, 1:
        assert np.quantile(ranks[slots[50_000:] == slot], [0.01, 0.5, 0.99]) == pytest.approx(
            [0.01, 0.5, 0.99], abs=0.01
        )


@pytest.mark.parametrize("choices", [1, 2, 7, 64, 75])
def test_rows_that_share_a_distribution_get_the_choices_that_they_would_get_alone(choices):
    rng = torch.Generator().manual_seed(0)
    logits, shared = 4 * torch.randn(choices, 9, generator=rng), torch.randint(9, (5000,), generator=rng)
    uniforms = torch.rand(5000, generator=rng)
    alone = choose(logits[:, shared], uniforms)
    assert torch.equal(choose_among(odds_of(logits).T.cumsum(1), shared, uniforms), alone)
