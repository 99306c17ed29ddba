"""Two ways to run the heads on the values that rows have so far. Both give the same logits, at different costs.

Shapes are named as in `network`. *Values* [B, C] are each row's constant 0, its bands, and room for its tokens.
"""

from collections.abc import Callable
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from synthouse.synth.engines.autoregressive.head import Head

# It takes a block's values, and gives a function from a head's number to its logits [T, B]. That function must be
# called in the order of the heads, each time with the values of the earlier columns filled in.
Predictor = Callable[[Tensor], Callable[[int], Tensor]]

LOOKUP_COST = 4  # adding a vector from a table takes about as long as multiplying this many features
MAX_TABLE_VALUES = 8_000_000


def cheapest_predictor(features: list[Tensor], heads: list[Head], rows: int) -> Predictor:
    """`features` has the table [any, values] of each column of the values."""
    count, values = sum(map(len, features)), sum(table.shape[1] for table in features)
    is_narrow = all(head.shape.reads_all for head in heads)
    is_small = values * sum(head.shape.hidden for head in heads) <= MAX_TABLE_VALUES
    pays = count >= LOOKUP_COST * len(features) and rows >= 2 * values  # a table's entry costs as much as a row
    return (by_lookups if is_narrow and is_small and pays else by_features)(features, heads)


def by_features(features: list[Tensor], heads: list[Head]) -> Predictor:
    """Look up each value's features once, and multiply them by each head's first layer, as training does."""
    given, ends = len(features) - len(heads), list(accumulate(map(len, features), initial=0))

    def for_block(values: Tensor) -> Callable[[int], Tensor]:
        known, columns = features[0].new_empty(ends[-1], len(values)), 0

        def logits(index: int) -> Tensor:
            nonlocal columns
            for column in range(columns, given + index):
                table, own = features[column], values[:, column].contiguous()
                torch.gather(table, 1, own.expand(len(table), -1), out=known[ends[column] : ends[column + 1]])
            columns = given + index
            return heads[index].logits(known)

        return logits

    return for_block


def by_lookups(features: list[Tensor], heads: list[Head]) -> Predictor:
    """Work out beforehand what each value adds to each head's first layer, so that a row only adds up vectors."""
    given, everything = len(features) - len(heads), torch.block_diag(*features)  # [features, values of all columns]
    ends = list(accumulate((table.shape[1] for table in features), initial=0))
    starts, layers = torch.tensor(ends, device=everything.device), [head.layers for head in heads]
    tables = [
        everything[: head.shape.inputs, : ends[given + index]].T @ own.first[0].T
        for index, (head, own) in enumerate(zip(heads, layers, strict=True))
    ]

    def for_block(values: Tensor) -> Callable[[int], Tensor]:
        def logits(index: int) -> Tensor:
            sums = embedding_bag(values[:, : given + index] + starts[: given + index], tables[index], mode="sum")
            return layers[index].after_first(sums.T.contiguous()[None], heads[index].shape.bounded)[0]

        return logits

    return for_block
