"""Updates the weights of a block's networks. Shapes are named as in `network`."""

import torch
from torch import Tensor

MOMENTUM = 0.95
MATRIX_RATE = 7.0  # the size of a hidden layer's step in each direction, in learning rates
ROUNDS = 2  # of `_evened`; more cost time and gain little


class Optimiser:
    """Muon for the matrices of the hidden layers, and Adam for the other weights.

    The features are strongly correlated, so a few directions dominate a hidden layer's gradient. Muon evens the
    directions out, and so learns fine relations in far fewer steps. Nothing here reads a tensor on the host.
    """

    def __init__(self, matrices: list[Tensor], others: list[Tensor], learning_rate: float) -> None:
        self.matrices = [matrix.requires_grad_() for matrix in matrices]
        self.momenta = [torch.zeros_like(matrix) for matrix in matrices]
        self.first_rate = learning_rate
        self.rate = torch.tensor(learning_rate, device=others[0].device)
        self.adam = torch.optim.Adam(
            [weight.requires_grad_() for weight in others],
            lr=self.rate,
            betas=(0.9, 0.99),
            fused=True,
            capturable=self.rate.is_cuda,
        )

    def step(self, loss: Tensor, pace: Tensor) -> None:
        """Move the weights against the gradient of the loss, at `pace` times the first learning rate."""
        self.adam.zero_grad()
        for matrix in self.matrices:
            matrix.grad = None
        loss.backward()
        self.rate.copy_(pace * self.first_rate)
        self.adam.step()
        for matrix, momentum in zip(self.matrices, self.momenta, strict=True):
            assert matrix.grad is not None
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            matrix.detach().addcmul_(_evened(matrix.grad.lerp_(momentum, MOMENTUM)), self.rate, value=-MATRIX_RATE)


def _evened(matrices: Tensor) -> Tensor:
    """Move the singular values of each matrix [N, H, any] towards 1, by Muon's Newton-Schulz iteration."""
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    for _ in range(ROUNDS):
        squares = matrices @ matrices.mT
        factors = torch.baddbmm(squares, squares, squares, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, factors, matrices, beta=3.4445)
    return matrices
