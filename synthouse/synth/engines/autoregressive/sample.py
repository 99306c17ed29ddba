"""The training sample on the device. It holds one token per value, and looks up features a batch at a time."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from synthouse.synth.arrays import Floats, Ints

MAX_EARLIER_INPUTS = 320
CORRELATION_ROWS = 4096


class TokenSample:
    """The tokens of the sample's rows, with the tables that turn tokens into features.

    Shapes: B rows, C columns, F features of all columns, I wanted features. The first `input_columns` columns are only
    read and never predicted: a constant, and the conditioning columns.
    """

    def __init__(
        self, tokens: list[Ints], features: list[Floats], input_columns: int, device: torch.device, order: Tensor
    ) -> None:
        """Take each column's tokens [rows] and its table of features [tokens, any]. The rows are put in `order`."""
        self.input_columns = input_columns
        self._blanks = torch.tensor([len(table) for table in features], dtype=torch.int32, device=device)
        features = [np.pad(table, ((0, 1), (0, 0))) for table in features]  # a last token, whose features are all 0
        counts = torch.tensor([table.shape[1] for table in features])
        sizes = torch.tensor([len(table) for table in features]).repeat_interleave(counts)
        rows = torch.from_numpy(np.stack(tokens, axis=1, dtype=np.int32))
        self.tokens = rows[order].to(device)  # [rows, C]
        self.ends: list[int] = counts.cumsum(0).tolist()  # where each column's features end
        # Feature f of a row is _values[_starts[f] + the row's token in column _columns[f]].
        self._values = torch.from_numpy(np.concatenate([table.T.ravel() for table in features])).float().to(device)
        self._starts = (sizes.cumsum(0) - sizes).to(device)
        self._columns = torch.repeat_interleave(counts).to(device)

    def features(self, tokens: Tensor, wanted: Tensor) -> Tensor:
        """Look up the `wanted` features of some rows: tokens [B, C], wanted [I] -> [I, B]."""
        positions = tokens.T.index_select(0, self._columns[wanted]) + self._starts[wanted, None]
        return self._values.index_select(0, positions.flatten()).view_as(positions)

    def blanked(self, tokens: Tensor, share: float) -> Tensor:
        """Replace a random share of the tokens [B, C] by a blank, which says nothing. The input columns are spared."""
        is_blank = torch.rand(tokens.shape, device=tokens.device) < share
        is_blank[:, : self.input_columns].zero_()
        return self._blanks.where(is_blank, tokens)

    def inputs_for(self, columns: range) -> Tensor:
        """Return the positions of the features that a block of columns may read, ascending.

        These are the features of all columns before the block's last. In a wide table, the columns before the block
        contribute only the features that correlate most with the block's own. The cost then grows with the number of
        columns, and not with its square.
        """
        inputs_end = self.ends[self.input_columns - 1]
        block_start = self.ends[columns[0] - 1]
        available = self.ends[columns[-1] - 1]
        everything = torch.arange(available, device=self.tokens.device)
        if block_start - inputs_end <= MAX_EARLIER_INPUTS:
            return everything
        own = self._standardised[block_start : self.ends[columns[-1]]]
        relevance = (self._standardised[inputs_end:block_start] @ own.T).abs().amax(1)
        chosen = inputs_end + relevance.topk(MAX_EARLIER_INPUTS).indices.sort().values
        return torch.cat([everything[:inputs_end], chosen, everything[block_start:]])

    @cached_property
    def _standardised(self) -> Tensor:
        """The features of the first rows [F, some rows], scaled so that a dot product is a correlation."""
        features = self.features(self.tokens[:CORRELATION_ROWS], torch.arange(self.ends[-1], device=self.tokens.device))
        return torch.nn.functional.normalize(features - features.mean(1, keepdim=True), dim=1)
