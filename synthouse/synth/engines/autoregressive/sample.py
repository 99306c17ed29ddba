"""The sample on the training device: one small integer a value, turned into features a batch at a time."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from synthouse.synth.arrays import Floats, Ints

MOST_EARLIER_INPUTS = 320
CORRELATION_ROWS = 4096


class TokenSample:
    """Shapes: B rows, C columns (the given ones first), F features of them all."""

    def __init__(
        self, tokens: list[Ints], features: list[Floats], given: int, device: torch.device, order: Tensor
    ) -> None:
        """For each column, its rows' tokens and its tokens' features. The rows are put in this order."""
        self.given = given
        counts = torch.tensor([table.shape[1] for table in features])
        sizes = torch.tensor([len(table) for table in features]).repeat_interleave(counts)
        rows = torch.from_numpy(np.stack(tokens, axis=1, dtype=np.int32))
        self.tokens = rows[order].to(device)  # [rows, C]
        self.ends: list[int] = counts.cumsum(0).tolist()  # of each column's features
        # Feature f of a row is _values[_starts[f] + the row's token in column _owners[f]].
        self._values = torch.from_numpy(np.concatenate([table.T.ravel() for table in features])).float().to(device)
        self._starts = (sizes.cumsum(0) - sizes).to(device)
        self._owners = torch.repeat_interleave(counts).to(device)

    def features(self, tokens: Tensor, wanted: Tensor) -> Tensor:
        """[B, C], [I] -> [I, B]"""
        places = tokens.T.index_select(0, self._owners[wanted]) + self._starts[wanted, None]
        return self._values.index_select(0, places.flatten()).view_as(places)

    def inputs_for(self, columns: range) -> Tensor:
        """The features that some neighbouring columns may read, ascending: those before the last of them.

        In a wide table, the columns before the first of them offer only the features that correlate most with theirs.
        So the cost grows with the number of columns and not with its square.
        """
        given, before, available = (self.ends[end - 1] for end in (self.given, columns[0], columns[-1]))
        everything = torch.arange(available, device=self.tokens.device)
        if before - given <= MOST_EARLIER_INPUTS:
            return everything
        own = self._standardised[before : self.ends[columns[-1]]]
        relevance = (self._standardised[given:before] @ own.T).abs().amax(1)
        chosen = given + relevance.topk(MOST_EARLIER_INPUTS).indices.sort().values
        return torch.cat([everything[:given], chosen, everything[before:]])

    @cached_property
    def _standardised(self) -> Tensor:
        """[F, some rows]: the product of two features is their correlation."""
        features = self.features(self.tokens[:CORRELATION_ROWS], torch.arange(self.ends[-1], device=self.tokens.device))
        return torch.nn.functional.normalize(features - features.mean(1, keepdim=True), dim=1)
