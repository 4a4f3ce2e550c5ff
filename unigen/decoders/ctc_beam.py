"""CTC prefix beam search."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from msgspec import Meta

from unigen.codecs.base import Codec
from unigen.config import Count, Share
from unigen.decoder import Trace
from unigen.decoders.candidates import Proposer, listed
from unigen.decoders.ctc import PathKeeper
from unigen.decoders.favoured import FAVOURED, FavouredWords, Sum
from unigen.decoders.fusion import Fusion, FusionConfig
from unigen.decoders.prefixes import PrefixSearch
from unigen.engine import Engine, Stage
from unigen.streams import Batch, Hypotheses

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

LM_WEIGHT = 0.3
CUTOFF, TERM_CUTOFF = 0.005, 1e-4  # a model is often sure of the wrong spelling of a word that it never saw
TOKEN_COST = 3.0  # about what a language model charges for a token; by default the length bonus pays it back


def likeliest_symbols(model: Model, values: Tensor, lengths: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
    """Probabilities and ids (batch, frames, slots), best first, and each row's number of frames."""
    head = model.heads["ctc"]
    canvas = head(model.encode(values, lengths))
    return *head.output(canvas.states).float().softmax(dim=-1).topk(slots.shape[0], dim=-1), canvas.lengths


class CtcBeam(Proposer, PathKeeper):
    """One pass, then a search that sums the paths of each output, with an optional language model."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(FusionConfig):
        beam_size: Count = 8
        """Prefixes kept at each frame."""
        symbols: Count = 8
        """The most symbols to try on a frame, the blank included."""
        cutoff: Share | None = None
        """Skip a symbol below this share of its frame's best probability; 0.005, or less with `terms=`."""
        term_reward: Annotated[float, Meta(ge=0, le=20)] = 1.5
        """On speech, added to the log-probability for each letter of a term, up to eight."""
        length_bonus: Annotated[float, Meta(ge=-100, le=100)] | None = None
        """Added for each token; by default 3 times `lm_weight`, and 0 without a language model."""

    needs: ClassVar[tuple[str, ...]] = ("ctc",)
    stages: ClassVar[tuple[Stage, ...]] = (likeliest_symbols,)
    favours_terms = True

    def __init__(self, config: Config, codecs: Mapping[str, Codec]) -> None:
        super().__init__(config, codecs)
        self.fusion = Fusion(config, LM_WEIGHT)
        if codecs["source"].kind == "audio":  # on text, terms are required, which a reward cannot promise
            self.honours = ("terms",)
        self._search_for = lru_cache(maxsize=16)(self._prefix_search)

    def _prefix_search(self, terms: tuple[str, ...]) -> PrefixSearch:
        codec, weight, bonus = self.codecs["target"].tokens(), self.fusion.weight, self.config.length_bonus
        model, bonus = self.fusion.model(codec), TOKEN_COST * weight if bonus is None else bonus
        if terms:
            favoured = FavouredWords(terms, codec, self.config.term_reward)
            model, weight = Sum(model, weight, favoured) if model else favoured, 1.0
        return PrefixSearch(codec.blank, self.config.beam_size, model, weight, bonus)

    def propose(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        codec, source, beam = self.codecs["target"].tokens(), batch["source"], self.config.beam_size
        slots = engine.arange(min(self.config.symbols, codec.size))
        found = engine.run(likeliest_symbols, source.values, source.lengths, slots)
        probabilities, ids, lengths = map(engine.to_numpy, found)

        rows = []
        for row, frames in enumerate(lengths.tolist()):
            terms = batch.requests[row].get(FAVOURED, ()) if batch.requests else ()
            cutoff = (TERM_CUTOFF if terms else CUTOFF) if self.config.cutoff is None else self.config.cutoff
            heard = probabilities[row, :frames]
            kept, search = (heard > 0) & (heard >= cutoff * heard[:, :1]), self._search_for(terms)
            symbols = zip(
                *(array[row, :frames][kept].tolist() for array in (ids, probabilities)), strict=True
            )
            candidates = search.run(islice(symbols, count) for count in kept.sum(axis=1).tolist())
            # The winner's score is the model's own, a mean over frames as in greedy decoding.
            offset = min(candidates[0].log_probability, 0.0) - candidates[0].rank
            rows.append([(math.exp((own.rank + offset) / frames), own.tokens) for own in candidates])
        proposed = listed(engine, codec, rows, beam, trace)
        if not self.keeps_path:
            return proposed
        best = (
            engine.array(np.repeat(own, beam, axis=0))
            for own in (ids[..., 0], probabilities[..., 0], lengths)
        )
        return replace(proposed, streams={**proposed.streams, **self.kept(*best)})

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        engine.run(likeliest_symbols, batch["source"].values, batch["source"].lengths, engine.arange(5))
