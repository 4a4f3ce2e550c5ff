"""CTC prefix beam search."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from unigen.codecs.base import Codec
from unigen.config import Count, Share
from unigen.decoder import Trace
from unigen.decoders.candidates import Proposer, listed
from unigen.decoders.fusion import Fusion, FusionConfig
from unigen.decoders.prefixes import PrefixSearch
from unigen.engine import Engine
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
    class Config(FusionConfig):
        beam_size: Count = 8
        symbols: Count = 8
        """The most symbols to try on a frame, the blank included."""
        cutoff: Share = 0.005
        """Skip a symbol whose probability is below this share of its frame's best."""
        length_bonus: Annotated[float, Meta(ge=-100, le=100)] | None = None
        """Added for each token; by default 3 times `lm_weight`, and 0 without a language model."""

    needs = ("ctc",)
    stages = (likeliest_symbols,)

    def __init__(self, config: Config, codecs: Mapping[str, Codec]) -> None:
        super().__init__(config, codecs)
        self.fusion = Fusion(config, LM_WEIGHT)

    def propose(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        codec, source, beam = self.codecs["target"].tokens(), batch["source"], self.config.beam_size
        weight, bonus = self.fusion.weight, self.config.length_bonus
        bonus = TOKEN_COST * weight if bonus is None else bonus
        search = PrefixSearch(codec.blank, beam, self.fusion.model(codec), weight, bonus)
        slots = engine.arange(min(self.config.symbols, codec.size))
        found = engine.run(likeliest_symbols, source.values, source.lengths, slots)
        probabilities, ids, lengths = map(engine.to_numpy, found)
        tried = (probabilities > 0) & (probabilities >= self.config.cutoff * probabilities[..., :1])

        rows = []
        for row, frames in enumerate(lengths.tolist()):
            kept = tried[row, :frames]
            symbols = zip(
                *(array[row, :frames][kept].tolist() for array in (ids, probabilities)), strict=True
            )
            candidates = search.run(islice(symbols, count) for count in kept.sum(axis=1).tolist())
            # The winner's score is the model's own, a mean over frames as in greedy decoding.
            offset = min(candidates[0].log_probability, 0.0) - candidates[0].rank
            rows.append([(math.exp((own.rank + offset) / frames), own.tokens) for own in candidates])
        return listed(engine, codec, rows, beam, trace)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        engine.run(likeliest_symbols, batch["source"].values, batch["source"].lengths, engine.arange(5))
