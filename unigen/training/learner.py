"""One step of training: the gradient of a batch, the optimiser's update, and the running average."""

import ctypes
import math
import platform
from collections import Counter
from collections.abc import Sequence

import torch

from unigen.cluster import current
from unigen.model import Model
from unigen.streams import Batch
from unigen.training.config import TrainConfig
from unigen.training.gradient import accumulate
from unigen.training.optimizer import build_optimizer, has_fast_bf16
from unigen.training.parallel import lay_out
from unigen.training.shards import clip_gradients, local
from unigen.training.state import State

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h
KEPT_BYTES, LARGEST_REUSED = 2**30, 2**25


def _reuse_memory() -> None:
    """glibc hands a step's activations back to the kernel, and the next step faults every page in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
        mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED)


class Learner:
    def __init__(self, config: TrainConfig, model: Model, *, seed: int, device: torch.device) -> None:
        self.config, self.seed, self.cluster = config, seed, current()
        self.bf16 = config.precision == "bf16" or (config.precision == "auto" and has_fast_bf16(device))
        self.layout = lay_out(model.train(), self.cluster, config.parallel)
        optimizer = build_optimizer(model, rate=config.rate, weight_decay=config.weight_decay)
        average = self.layout.start(device, optimizer).requires_grad_(False)
        self.state = State(model=model, average=average, optimizer=optimizer, cluster=self.cluster)
        _reuse_memory()

    @property
    def progress(self) -> float:
        return self.config.progress(self.state.step, self.state.seconds)

    def step(self, parts: Sequence[Batch]) -> Counter[str]:
        """Only the first process gives the batch's parts. Each gets its terms of the figures for the log."""
        state, config, progress = self.state, self.config, self.progress
        figures = accumulate(
            state.model,
            parts,
            seed=self.seed,
            step=state.step,
            progress=progress,
            bf16=self.bf16,
            layout=self.layout,
        )
        with torch.no_grad():
            norm = clip_gradients(state.model.parameters(), config.clip)
        if not math.isfinite(norm):
            self.cluster.fail(f"training diverged at step {state.step}; start again with a lower train.rate")
        rate = config.rate_at(state.step, progress)
        for group in state.optimizer.param_groups:
            group["lr"] = rate
        state.optimizer.step()
        state.optimizer.zero_grad()
        self._average(1 / (1 + config.averaging * state.step))
        state.step += 1
        if self.cluster.leads:
            figures.update({"gradient_norm": norm, "rate": rate})
        return figures

    @torch.no_grad()
    def _average(self, share: float) -> None:
        pairs = zip(self.state.average.parameters(), self.state.model.parameters(), strict=True)
        averages, weights = zip(*(map(local, pair) for pair in pairs if pair[1].requires_grad), strict=True)
        torch._foreach_lerp_(averages, weights, share)
