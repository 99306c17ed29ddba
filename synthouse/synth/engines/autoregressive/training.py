"""Groups the columns into blocks, and trains each block until its validation loss settles."""

import math
import time
from itertools import groupby

from synthouse.synth.engines.autoregressive.block import Block
from synthouse.synth.engines.autoregressive.recipe import Schedule
from synthouse.synth.engines.autoregressive.sample import TokenSample
from synthouse.synth.engines.autoregressive.tokens import Domain
from synthouse.synth.engines.base import OnProgress
from synthouse.synth.engines.loop import as_cuda_graph

BLOCK_UNITS = 512  # hidden units in one layer of a block; more would not fit in the CPU's cache
MAX_SHARED_TOKENS = 256  # a column with more tokens is a block of its own, so that no other is padded to it


def build_blocks(sample: TokenSample, domains: list[Domain], schedule: Schedule) -> list[Block]:
    """Group neighbouring columns with networks of one size into blocks. `domains` has one per generated column."""
    first = sample.input_columns
    blocks = []

    def kind(index: int) -> tuple[int, int]:
        tokens = len(domains[index].shares)
        return schedule.hidden_units(tokens), index if tokens > MAX_SHARED_TOKENS else -1

    for (hidden, _), run in groupby(range(len(domains)), kind):
        alike = list(run)
        count = math.ceil(len(alike) * hidden / BLOCK_UNITS)
        for part in range(count):
            start, stop = (alike[0] + len(alike) * edge // count for edge in (part, part + 1))
            blocks.append(Block(sample, range(first + start, first + stop), domains[start:stop], hidden, schedule))
    return blocks


def train(blocks: list[Block], schedule: Schedule, deadline: float, on_progress: OnProgress) -> list[dict[str, float]]:
    """Train the blocks, and return the summed validation loss at each validation.

    The blocks take their steps in turn, so that all are equally far along if the deadline ends the training.
    """
    steps = {block: as_cuda_graph(block.step, block.sample.tokens.device) for block in blocks}
    history: list[dict[str, float]] = []
    done = 0
    while True:
        for block in steps:
            block.validate()
        losses = {"validation": sum(block.loss for block in blocks)}
        history.append({"step": done, **losses})
        steps = {block: step for block, step in steps.items() if not block.has_settled}
        if not steps or done == schedule.max_steps or (done and time.monotonic() > deadline):
            on_progress(max(done, 1), max(done, 1), losses)
            return history
        on_progress(done, schedule.max_steps, losses)
        # Validate often enough to catch a small table's best step, and seldom enough to cost little of the time.
        interval = max(2, 4 * schedule.validation_rows // schedule.batch_size, done // 10)
        for _ in range(min(interval, schedule.max_steps - done)):
            for step in steps.values():
                step()
            done += 1
            if time.monotonic() > deadline:
                break
