"""Runs a training step many times: replayed as a CUDA graph on a GPU, called as it is on a CPU."""

import math
import time
import weakref
from collections.abc import Callable

import torch
from torch import Tensor

from synthouse.synth.engines.base import OnProgress
from synthouse.synth.errors import SynthouseError

WARM_UP_STEPS = 3
REPORTS = 50  # about how many times a fit reports its progress


def as_cuda_graph(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Return a function that runs `step` once per call: as a CUDA graph on a GPU, and unchanged on a CPU.

    `step` must keep its shapes and never read a tensor on the host. On a GPU, the first calls run eagerly on a side
    stream, as capture requires: they create the optimisers' state and let cuDNN choose its kernels.
    """
    if device.type != "cuda":
        return step
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    calls = 0

    def replay() -> None:
        nonlocal calls
        calls += 1
        if calls <= WARM_UP_STEPS:
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                step()
            torch.cuda.current_stream().wait_stream(side)
            return
        if calls == WARM_UP_STEPS + 1:
            with torch.cuda.graph(graph):
                step()
        graph.replay()

    # Replays are only queued, and use the graph's memory, so the graph must outlive the last of them.
    weakref.finalize(replay, lambda _: torch.cuda.synchronize(device), graph).atexit = False
    return replay


def run_steps(
    step: Callable[[], None], sums: dict[str, Tensor], steps: int, deadline: float, on_progress: OnProgress
) -> list[dict[str, float]]:
    """Call `step` this many times, or until `time.monotonic()` passes the deadline.

    The step adds its losses to `sums`. The result has one entry for each progress report, with the step's number and
    the mean losses since the report before.
    """
    history: list[dict[str, float]] = []
    reported, every = 0, math.ceil(steps / REPORTS)
    for done in range(1, steps + 1):
        step()
        out_of_time = time.monotonic() > deadline
        if done % every == 0 or done == steps or out_of_time:
            losses = {name: total.item() / (done - reported) for name, total in sums.items()}
            if not all(map(math.isfinite, losses.values())):
                raise SynthouseError(f"Training diverged by step {done}: {losses}. Try another seed.")
            for total in sums.values():
                total.zero_()
            history.append({"step": done, **losses})
            on_progress(done, steps, losses)
            reported = done
        if out_of_time:
            break
    return history
