"""Random numbers that belong to a row, whichever batch or process the row lands in."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def _scramble(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's output function."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


class Noise:
    """A seeded generator whose values depend on (seed, step, row, draw, column), and not on padding."""

    def __init__(self, seed: int, step: int, rows: Sequence[int], device: torch.device | str = "cpu") -> None:
        base = _scramble(_scramble(np.array([seed], np.uint64)) + np.uint64(step))
        self.keys = _scramble(base + np.asarray(rows, np.uint64))  # (batch,)
        self.device = device

    def uniform(self, *shape: int) -> Tensor:
        """(batch, *shape) floats in [0, 1), new at each call."""
        words = self.keys = _scramble(self.keys)
        for size in shape:
            words = _scramble(words[..., None] ^ _scramble(np.arange(size, dtype=np.uint64)))
        return torch.from_numpy((words >> np.uint64(40)).astype(np.float32) / 2**24).to(self.device)

    def normal(self, *shape: int) -> Tensor:
        normal: Tensor = torch.special.ndtri(self.uniform(*shape).clamp(min=2**-25))  # ndtri(0) is infinite
        return normal

    def gumbel(self, *shape: int) -> Tensor:
        return -(-self.uniform(*shape).clamp(min=1e-9).log()).log()

    def choose(self, among: Tensor, counts: Tensor) -> Tensor:
        """(batch, time) bool: in each row, `counts` positions drawn evenly from those where `among` holds."""
        order = self.uniform(among.shape[1]).where(among, 2.0).argsort(dim=1, stable=True)
        return (order.argsort(dim=1) < counts[:, None]) & among
