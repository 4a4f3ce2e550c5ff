"""Drawing tokens at random. The noise is a stage's input, so that every engine draws alike."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unigen.engine import Engine
from unigen.streams import Array, Batch

if TYPE_CHECKING:
    from torch import Tensor

DRAW = "draw"
"""The key under which a request carries its `Draw`."""

CHOICES = 10  # a token is drawn from this many of the likeliest


class Draw(NamedTuple):
    seed: tuple[int, ...]
    temperature: float
    top_p: float = 1.0


def noise_for(engine: Engine, batch: Batch, time: int) -> Array:
    """(batch, time, CHOICES + 2) terms for the scores, temperature - 1 and 1 - top-p; or zeros."""
    noise = np.zeros((len(batch), time, CHOICES + 2), np.float32)
    for row, request in enumerate(batch.requests):
        if draw := request.get(DRAW):
            noise[row, :, :-2] = draw.temperature * np.random.default_rng(draw.seed).gumbel(
                size=(time, CHOICES)
            )
            noise[row, :, -2:] = draw.temperature - 1, 1 - draw.top_p
    return engine.array(noise)


def draw_tokens(logits: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Ids and their probabilities, for logits (..., vocabulary) and noise (..., CHOICES + 2)."""
    scores, ids = logits.float().log_softmax(dim=-1).topk(CHOICES, dim=-1)
    shares = (scores / (1 + noise[..., -2:-1])).softmax(dim=-1)
    is_inside = shares.cumsum(dim=-1) - shares <= 1 - noise[..., -1:]
    chosen = (scores + noise[..., :-2]).where(is_inside, -1e9).argmax(dim=-1, keepdim=True)
    return ids.gather(-1, chosen)[..., 0], scores.gather(-1, chosen)[..., 0].exp()
