"""CTC decoding to a length budget."""

import math
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import listed
from unigen.decoders.length_control import Choices, best_within
from unigen.engine import Engine
from unigen.streams import Batch, Hypotheses
from unigen.text.budget import BUDGET, Budget

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

SYMBOLS = 3  # for each frame, besides the blank


def frame_choices(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """Log-probabilities and ids (batch, frames, 1 + SYMBOLS), the blank first, and the numbers of frames."""
    import torch

    head = model.heads["ctc"]
    canvas = head(model.encode(values, lengths))
    scores = head.output(canvas.states).float().log_softmax(dim=2)
    best = scores.topk(SYMBOLS, dim=2).indices
    ids = torch.cat([torch.full_like(best[..., :1], head.codec.blank), best], dim=2)
    return scores.gather(2, ids), ids, canvas.lengths


class BudgetedCtc(Decoder):
    """One pass: the likeliest path among those whose text meets the request's budget."""

    needs = ("ctc",)
    stages = (frame_choices,)

    @cached_property
    def _sizes(self) -> NDArray[np.int64]:
        """(3, vocabulary): the words and characters that a token adds, and whether it begins with a space."""
        codec = self.codecs["target"].tokens()
        texts = [codec.spelling(token) for token in range(codec.size)]
        sizes = [
            (text[:1].isspace(), sum(byte & 0xC0 != 0x80 for byte in text), text[:1] == b" ")
            for text in texts
        ]
        return np.array(sizes, np.int64).T

    def _row(self, scores: NDArray[Any], ids: NDArray[Any], budget: Budget | None) -> tuple[float, list[int]]:
        codec, frames = self.codecs["target"].tokens(), np.arange(len(ids))

        def tokens(path: list[int]) -> list[int]:
            return [token for token, _ in groupby(ids[frames, path].tolist()) if token != codec.blank]

        def spell(path: list[int]) -> str:
            return str(codec.decode(np.array(tokens(path), np.int64)))

        path = scores.argmax(axis=1).tolist()
        if budget and not budget.allows(spell(path)):
            previous = np.concatenate([np.full_like(ids[:1], codec.blank), ids[:-1]])
            words, characters, spaced = self._sizes[:, ids[:, None]] * (ids[:, None] != previous[..., None])
            path = best_within(Choices(scores, words, characters, spaced), budget, spell) or path
        return math.exp(scores[frames, path].mean()), tokens(path)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        arrays = map(
            engine.to_numpy, engine.run(frame_choices, batch["source"].values, batch["source"].lengths)
        )
        budgets = [request.get(BUDGET) for request in batch.requests] or [None] * len(batch)
        rows = [
            [self._row(scores[:size], ids[:size], budget)]
            for scores, ids, size, budget in zip(*arrays, budgets, strict=True)
        ]
        return listed(engine, self.codecs["target"], rows, 1, trace)
