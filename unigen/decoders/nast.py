"""Style transfer in one pass, token for token."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from msgspec import Meta

from unigen.config import NonNegative
from unigen.decoder import Decoder, Trace
from unigen.decoders.greedy import mean_probabilities
from unigen.engine import Engine
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

SHIFTS = (0, -4, -2, -1, 1, 2, 4, 8)  # of the gates' logits, one for each candidate; the first wins a tie


def restyle(
    model: Model, tokens: Tensor, lengths: Tensor, styles: Tensor, boldness: Tensor, critic_weight: Tensor
) -> tuple[Tensor, ...]:
    """Each position's token, and its log-probability."""
    import torch
    from torch.nn.functional import pad

    from unigen.nn.layers import within
    from unigen.nn.vocabulary import FORBIDDEN, best_tokens

    head, real = model.heads["nast"], within(lengths, tokens.shape[1])
    states, gates = head(head.embedding(tokens), real, styles)
    logits = head.output(states).scatter(2, tokens[..., None], FORBIDDEN) + FORBIDDEN * head.continues
    others, probabilities = best_tokens(logits, exact=False)
    continues = pad(head.continues[tokens] * real, (0, 1))
    is_word = continues[:, :-1] + continues[:, 1:] == 0  # to replace a part of one would make a word up
    shifted = (gates + boldness[:, None])[:, None]
    choices = (shifted + torch.tensor(SHIFTS, device=gates.device)[:, None] > 0) & (is_word & real)[:, None]
    texts = (
        others[:, None].where(choices, tokens[:, None]).flatten(0, 1)[..., None]
    )  # (batch * shifts, time, 1)
    seen = real[:, None].expand_as(choices).flatten(0, 1)
    verdicts = head.critic(texts, seen[..., None].float(), seen)[:, :-1].log_softmax(dim=1)
    wanted = styles[:, None].expand(-1, len(SHIFTS)).reshape(-1, 1)
    ranks = (shifted * choices).sum(dim=2) + critic_weight[:, None] * verdicts.gather(1, wanted).view(
        -1, len(SHIFTS)
    )
    replaced = choices.gather(1, ranks.argmax(dim=1)[:, None, None].expand(-1, 1, tokens.shape[1]))[:, 0]
    return others.where(replaced, tokens), (gates.sigmoid() * probabilities).where(
        replaced, (-gates).sigmoid()
    ).log()


class Nast(Decoder):
    """One pass: each token stays, or gives way to the likeliest other in the style that is asked for."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        boldness: Annotated[float, Meta(ge=-20, le=20)] = 0.0
        """Added to the logit of replacing a token: more style, and less of the source."""
        critic_weight: NonNegative = 0.0
        """Above 0, the model's critic chooses how bold to be with each text, by this much of its verdict."""

    needs = ("nast",)
    stages = (restyle,)

    def _restyle(self, engine: Engine, text: Stream, styles: Array) -> tuple[Array, Array]:
        options = (
            engine.full(styles.shape, float(own)) for own in (self.config.boldness, self.config.critic_weight)
        )
        tokens, logs = engine.run(restyle, text.values, text.lengths, styles, *options)
        return tokens, logs

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        codec = self.codecs["target"]
        text = codec.collate([codec.encode(str(request["source"])) for request in batch.requests]).map(
            engine.array
        )
        styles = np.concatenate([self.codecs["style"].encode(request) for request in batch.requests])
        tokens, logs = self._restyle(engine, text, engine.array(styles))
        target = Stream("tokens", tokens, text.lengths)
        if trace:
            trace(engine.arange(len(batch)), target)
        scores = mean_probabilities(engine, logs, text.lengths)
        return Hypotheses({"target": target}, scores, engine.full((len(batch),), 1))

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        codec = self.codecs["target"]
        text = codec.collate([codec.probe(7 + row) for row in range(len(batch))]).map(engine.array)
        self._restyle(engine, text, engine.full((len(batch),), 0))
