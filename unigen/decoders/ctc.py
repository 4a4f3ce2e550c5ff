"""Greedy CTC decoding."""

from typing import TYPE_CHECKING

from unigen.decoder import Decoder, Trace
from unigen.decoders.selection import best_tokens
from unigen.engine import Engine
from unigen.streams import Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model
    from unigen.nn.encoder import Memory


def best_path(model: Model, memory: Memory) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Collapse the likeliest path: tokens (batch, frames), their confidences, lengths, and row scores."""
    import torch

    from unigen.nn.layers import within

    head = model.heads["ctc"]
    logits, frames = head(memory)
    path, probabilities = best_tokens(logits)
    real = within(frames, path.shape[1])
    written = real & (path != head.codec.blank)
    previous = torch.cat([torch.full_like(path[:, :1], -1), path], dim=1)[:, :-1]
    opens = (written & (path != previous)).long()
    slots = (opens.cumsum(dim=1) - 1).clamp(min=0)  # a run of equal frames shares one slot
    tokens = torch.zeros_like(path).scatter_add(1, slots, path * opens)
    confidences = torch.zeros_like(probabilities).scatter_reduce(1, slots, probabilities * written, "amax")
    scores = ((probabilities.log() * real).sum(dim=1) / frames).exp()
    return tokens, confidences, opens.sum(dim=1), scores


def decode(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    tokens, _, lengths, scores = best_path(model, model.encode(values, lengths))
    return tokens, lengths, scores


class GreedyCtc(Decoder):
    """One pass: take each frame's best symbol, merge repeats, drop blanks."""

    needs = ("ctc",)
    stages = (decode,)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        tokens, lengths, scores = engine.run(decode, batch["source"].values, batch["source"].lengths)
        target = Stream("tokens", tokens, lengths)
        if trace:
            trace(engine.arange(len(batch)), target)
        return Hypotheses({"target": target}, scores, engine.full((len(batch),), 1))
