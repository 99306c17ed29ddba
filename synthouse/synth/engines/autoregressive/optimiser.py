"""Updates the weights of a block's networks. Shapes are named as in `network`."""

import torch
from torch import Tensor
from torch.optim.adam import adam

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
        self.others = [weight.requires_grad_() for weight in others]
        self.means, self.squares = ([torch.zeros_like(weight) for weight in others] for _ in range(2))
        self.steps = [torch.zeros_like(self.rate) for _ in others]

    def step(self, loss: Tensor, pace: Tensor) -> None:
        """Move the weights against the gradient of the loss, at `pace` times the first learning rate."""
        gradients = list(torch.autograd.grad(loss, [*self.matrices, *self.others]))
        self.rate.copy_(pace * self.first_rate)
        # The class torch.optim.Adam would import torch's compiler, which takes as long as a small table's training.
        for_adam = [each.contiguous() for each in gradients[len(self.matrices) :]]
        with torch.no_grad():
            adam(
                self.others,
                for_adam,
                self.means,
                self.squares,
                [],
                self.steps,
                fused=True,
                capturable=self.rate.is_cuda,
                lr=self.rate,
                beta1=0.9,
                beta2=0.99,
                eps=1e-8,
                weight_decay=0,
                amsgrad=False,
                maximize=False,
            )
            for matrix, gradient, momentum in zip(self.matrices, gradients, self.momenta, strict=False):
                momentum.lerp_(gradient, 1 - MOMENTUM)
                matrix.addcmul_(_evened(gradient.lerp(momentum, MOMENTUM)), self.rate, value=-MATRIX_RATE)


def _evened(matrices: Tensor) -> Tensor:
    """Move the singular values of each matrix [N, H, any] towards 1, by Muon's Newton-Schulz iteration."""
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    for _ in range(ROUNDS):
        squares = matrices @ matrices.mT
        factors = torch.baddbmm(squares, squares, squares, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, factors, matrices, beta=3.4445)
    return matrices
