"""Choosing which positions of a target a model gets to see."""

from torch import Tensor

from unigen.nn.noise import Noise


def choose(among: Tensor, counts: Tensor, noise: Noise) -> Tensor:
    """(batch, time) bool: in each row, `counts` positions drawn evenly from those where `among` is True."""
    order = noise.uniform(among.shape[1]).where(among, 2.0).argsort(dim=1, stable=True)
    return (order.argsort(dim=1) < counts[:, None]) & among
