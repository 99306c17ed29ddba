"""All columns' slots side by side in one matrix, so that no operation loops over columns."""

import torch
from torch import Tensor, nn

MIN_LOGIT = -60.0  # below it, exp gives denormal floats, which are slow on a CPU


class Slots(nn.Module):
    """Sums and softmaxes within each column, for all columns at once. Shapes: B rows, C columns, S slots."""

    column: Tensor  # [S]: the column of each slot
    first: Tensor  # [C]: each column's first slot

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.columns, self.size = len(widths), sum(widths)
        sizes = torch.tensor(widths)
        self.register_buffer("column", torch.repeat_interleave(sizes), persistent=False)
        self.register_buffer("first", sizes.cumsum(0) - sizes, persistent=False)

    def column_sums(self, values: Tensor) -> Tensor:
        """Replace each slot's value by the sum over the slots of its column: [S, B] -> [S, B]."""
        sums = values.new_zeros(self.columns, values.shape[1]).index_add(0, self.column, values)
        return sums.index_select(0, self.column)

    def softmax(self, logits: Tensor) -> Tensor:
        """Apply a softmax within each column: [S, B] -> [S, B].

        Slots come first, because gathering and scattering is fastest on whole rows of a matrix.
        """
        columns = self.column[:, None].expand_as(logits)
        peaks = logits.new_full((self.columns, logits.shape[1]), -torch.inf)
        peaks = peaks.scatter_reduce(0, columns, logits.detach(), "amax").index_select(0, self.column)
        powers = (logits - peaks).clamp(min=MIN_LOGIT).exp()
        return powers / self.column_sums(powers)
