"""Beam search in a graph, over outputs rather than paths."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import Codec
from unigen.config import Count, NonNegative
from unigen.decoder import Trace
from unigen.decoders.candidates import Proposer, listed
from unigen.decoders.dag import vertices
from unigen.decoders.fusion import Fusion, FusionConfig
from unigen.engine import Engine
from unigen.streams import Batch, Hypotheses

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

LM_WEIGHT = 0.1
HEARINGS = 3  # extensions that the language model scores, for each place in the beam


def likeliest_tokens(model: Model, values: Tensor, lengths: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
    """Probabilities and ids (batch, vertices, slots), the links' probabilities, and the sizes."""
    sizes, links, logits = vertices(model, values, lengths)
    return *logits.float().softmax(dim=2).topk(slots.shape[0], dim=2), links.exp(), sizes


class DagBeam(Proposer):
    """One pass, then a search that sums the paths of each output, with an optional language model."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(FusionConfig):
        beam_size: Count = 8
        """Prefixes kept of each length."""
        symbols: Count = 5
        """Tokens tried on each vertex."""
        length_penalty: NonNegative = 1.1
        """An output's log-probability is divided by its number of links to this power."""

    needs = ("dag",)
    stages = (likeliest_tokens,)

    def __init__(self, config: Config, codecs: Mapping[str, Codec]) -> None:
        super().__init__(config, codecs)
        self.fusion = Fusion(config, LM_WEIGHT)

    def _outputs(
        self, writes: NDArray[Any], ids: list[int], links: NDArray[Any]
    ) -> list[tuple[float, list[int]]]:
        """The best ranks and outputs, for probabilities `writes` (vertices, ids) and `links`."""
        beam, penalty, weight = self.config.beam_size, self.config.length_penalty, self.fusion.weight
        language = self.fusion.model(self.codecs["target"].tokens())
        # For each prefix: its log-probability, and the distribution of the vertex that follows it.
        prefixes: list[list[int]] = [[]]
        totals, following, histories = np.zeros(1), links[:1], [language and language.start]
        finished: list[tuple[float, list[int]]] = []
        for steps in range(1, len(links)):
            endings = totals + np.log(following[:, -1])
            if language:
                endings += [weight * language.end(history) for history in histories]
            finished += zip((endings / steps**penalty).tolist(), prefixes, strict=True)
            finished = sorted((own for own in finished if own[0] > -math.inf), reverse=True)[:beam]

            shares = following @ writes  # (prefixes, ids)
            extended = (totals[:, None] + np.log(shares)).ravel()
            tried = min(beam * (HEARINGS if language else 1), np.count_nonzero(shares))
            places = np.argsort(-extended, kind="stable")[:tried]
            totals, (parents, tokens) = extended[places], np.divmod(places, len(ids))
            if language and tried:
                heard = [
                    language.extend(histories[at], ids[own]) for at, own in zip(parents, tokens, strict=True)
                ]
                totals += [weight * score for _, score in heard]
                kept = np.argsort(-totals, kind="stable")[:beam]
                totals, parents, tokens = totals[kept], parents[kept], tokens[kept]
                histories = [heard[at][0] for at in kept]
            if not tried or (len(finished) == beam and totals[0] / len(links) ** penalty < finished[-1][0]):
                break
            prefixes = [[*prefixes[at], ids[own]] for at, own in zip(parents, tokens, strict=True)]
            following = following[parents] * writes.T[tokens] / shares[parents, tokens, None] @ links
        return finished

    def propose(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        codec, source = self.codecs["target"].tokens(), batch["source"]
        slots = engine.arange(min(self.config.symbols, codec.size))
        found = engine.run(likeliest_tokens, source.values, source.lengths, slots)
        rows = []
        for probabilities, tokens, links, size in zip(*map(engine.to_numpy, found), strict=True):
            inner = slice(1, size - 1)
            ids, columns = np.unique(tokens[inner], return_inverse=True)
            writes = np.zeros((size, len(ids)))
            np.put_along_axis(writes[inner], columns, probabilities[inner], axis=1)
            with np.errstate(divide="ignore"):
                outputs = self._outputs(writes, ids.tolist(), links[:size, :size].astype(np.float64))
            rows.append([(math.exp(rank), output) for rank, output in outputs])
        return listed(engine, codec, rows, self.config.beam_size, trace)

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        engine.run(likeliest_tokens, batch["source"].values, batch["source"].lengths, engine.arange(5))
