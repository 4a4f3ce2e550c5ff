"""CTC prefix beam search."""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import numpy as np
from msgspec import Meta

from unigen.codecs.base import Codec
from unigen.config import Count, NonNegative, Share
from unigen.decoder import Trace
from unigen.decoders.candidates import Proposer
from unigen.decoders.language_model import find_language_model, open_language_model
from unigen.decoders.prefixes import PrefixSearch
from unigen.engine import Engine
from unigen.errors import UserError
from unigen.streams import Batch, Hypotheses

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

LM_WEIGHT = 0.3
TOKEN_COST = 3.0  # about what a language model charges for a token; by default the length bonus pays it back


def likeliest_symbols(model: Model, values: Tensor, lengths: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
    """Probabilities and ids (batch, frames, slots), best first, and each row's number of frames."""
    head = model.heads["ctc"]
    canvas = head(model.encode(values, lengths))
    return *head.output(canvas.states).float().softmax(dim=-1).topk(slots.shape[0], dim=-1), canvas.lengths


class CtcBeam(Proposer):
    """One pass, then a search that sums the paths of each output, with an optional language model."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        beam_size: Count = 8
        symbols: Count = 8
        """The most symbols to try on a frame, the blank included."""
        cutoff: Share = 0.005
        """Skip a symbol whose probability is below this share of its frame's best."""
        lm: str | None = None
        """An ARPA file of words, or a file of sentences to estimate a model from; either may be gzipped."""
        lm_order: Count | None = None
        """The tokens in an n-gram of a model that is estimated from sentences; by default 5."""
        lm_weight: NonNegative | None = None
        """Multiplies the language model's log-probability; by default 0.3."""
        length_bonus: Annotated[float, Meta(ge=-100, le=100)] | None = None
        """Added for each token; by default 3 times `lm_weight`, and 0 without a language model."""

        def __post_init__(self) -> None:
            if self.lm is None and (self.lm_order, self.lm_weight) != (None, None):
                raise UserError("decoder.lm_order and decoder.lm_weight apply only with a decoder.lm=FILE")

    needs = ("ctc",)
    stages = (likeliest_symbols,)

    def __init__(self, config: Config, codecs: Mapping[str, Codec]) -> None:
        super().__init__(config, codecs)
        if config.lm is not None:
            find_language_model(config.lm)
        self._prefixes: PrefixSearch | None = None
        self._opening = threading.Lock()

    def _prefix_search(self) -> PrefixSearch:
        """Made at first use: training creates its decoder before there is a vocabulary."""
        config, codec = self.config, self.codecs["target"].tokens()
        with self._opening:
            if self._prefixes is None:
                model, weight = None, 0.0
                if config.lm is not None:
                    model = open_language_model(config.lm, codec, config.lm_order)
                    weight = LM_WEIGHT if config.lm_weight is None else config.lm_weight
                bonus = TOKEN_COST * weight if config.length_bonus is None else config.length_bonus
                self._prefixes = PrefixSearch(codec.blank, config.beam_size, model, weight, bonus)
        return self._prefixes

    def propose(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        codec, source, beam = self.codecs["target"].tokens(), batch["source"], self.config.beam_size
        search, slots = self._prefix_search(), engine.arange(min(self.config.symbols, codec.size))
        found = engine.run(likeliest_symbols, source.values, source.lengths, slots)
        probabilities, ids, lengths = map(engine.to_numpy, found)
        tried = (probabilities > 0) & (probabilities >= self.config.cutoff * probabilities[..., :1])

        outputs, scores = [np.zeros(0, np.int64)] * (len(batch) * beam), np.full(len(batch) * beam, -1.0)
        for row, frames in enumerate(lengths.tolist()):
            kept = tried[row, :frames]
            symbols = zip(
                *(array[row, :frames][kept].tolist() for array in (ids, probabilities)), strict=True
            )
            candidates = search.run(islice(symbols, count) for count in kept.sum(axis=1).tolist())
            # The winner's score is the model's own, a mean over frames as in greedy decoding.
            offset = min(candidates[0].log_probability, 0.0) - candidates[0].rank
            for slot, candidate in enumerate(candidates, start=row * beam):
                outputs[slot] = np.array(candidate.tokens, np.int64)
                scores[slot] = math.exp((candidate.rank + offset) / frames)
        target = codec.collate(outputs).map(engine.array)
        if trace:
            trace(engine.arange(len(batch)), target.map(lambda array: array[::beam]))
        return Hypotheses(
            {"target": target}, engine.array(scores.astype(np.float32)), engine.full(scores.shape, 1)
        )

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        engine.run(likeliest_symbols, batch["source"].values, batch["source"].lengths, engine.arange(5))
