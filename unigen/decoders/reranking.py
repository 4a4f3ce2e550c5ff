"""Letting left-to-right or right-to-left models choose among another model's candidates."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import Codec
from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import Proposer, keep_best
from unigen.engine import Engine
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

FAINTEST = np.finfo(np.float32).tiny  # stands for a score of zero, whose logarithm would not mix


def force(model: Model, values: Tensor, lengths: Tensor, owners: Tensor, *target: Tensor) -> tuple[Tensor]:
    """The mean log-probability of each candidate, given the source in row `owners`."""
    from unigen.nn.encoder import Memory

    states, frames, positions, *_ = model.encode(values, lengths)
    if positions is not None:
        positions = positions.expand(states.shape[:2]).index_select(0, owners)
    memory = Memory(states.index_select(0, owners), frames.index_select(0, owners), positions)
    return (model.heads["causal"].log_probabilities(memory, *target),)


class TeacherForcing(Decoder):
    """Scores the targets that it is given. It is a decoder so that any engine can build its stage."""

    needs = ("causal",)
    stages = (force,)

    def score(self, engine: Engine, source: Stream, owners: Array, target: Stream) -> Array:
        return engine.run(force, source.values, source.lengths, owners, target.values, target.lengths)[0]

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        means = self.score(engine, batch["source"], engine.arange(len(batch)), batch["target"])
        return Hypotheses({"target": batch["target"]}, engine.xp.exp(means), engine.full((len(batch),), 1))

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        codec, owners = self.codecs["target"], engine.arange(2 * len(batch)) // 2
        target = codec.collate([codec.probe(7)] * owners.shape[0]).map(engine.array)
        self.score(engine, batch["source"], owners, target)


class Reranker(NamedTuple):
    """A checkpoint that scores text, with its own vocabulary and engine."""

    forcing: TeacherForcing
    engine: Engine

    def __call__(
        self, caller: Engine, sources: Sequence[Any], owners: Sequence[int], outputs: Sequence[Any]
    ) -> NDArray[Any]:
        engine = copy(self.engine)
        if threads := getattr(caller, "threads", None):  # only one, when batches run side by side
            vars(engine).update(threads=threads)
        source = _encoded(sources, self.forcing.codecs["source"]).map(engine.array)
        target = _encoded(outputs, self.forcing.codecs["target"]).map(engine.array)
        return engine.to_numpy(self.forcing.score(engine, source, engine.array(np.array(owners)), target))


def _encoded(values: Iterable[Any], codec: Codec) -> Stream:
    return codec.collate([codec.encode(value) for value in values])


def _decoded(stream: Stream, codec: Codec, rows: Iterable[int]) -> list[Any]:
    return [codec.decode(stream.values[row, : stream.lengths[row]]) for row in rows]


class Reranked(Decoder):
    """Ranks a proposer's candidates by the rerankers' mean log-probability, mixed with its own score."""

    def __init__(self, proposer: Proposer, rerankers: Sequence[Reranker], weight: float) -> None:
        super().__init__(proposer.config, proposer.codecs)
        for declared in ("needs", "stages", "batch_tokens", "honours", "heads"):
            setattr(self, declared, getattr(proposer, declared))
        self.proposer = proposer
        self.rerankers = rerankers
        self.weight = weight

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        found = self.proposer.propose(engine, batch, trace)
        own = engine.to_numpy(found.scores)
        count, slots = len(own) // len(batch), np.flatnonzero(own >= 0)
        sources = _decoded(batch["source"].map(engine.to_numpy), self.codecs["source"], range(len(batch)))
        outputs = _decoded(found.streams["target"].map(engine.to_numpy), self.codecs["target"], slots)

        distinct: dict[tuple[int, Any], int] = {}  # a row's candidates often repeat
        pairs = zip((slots // count).tolist(), outputs, strict=True)
        places = [distinct.setdefault(pair, len(distinct)) for pair in pairs]
        owners, texts = zip(*distinct, strict=True)
        verdicts = np.mean([reranker(engine, sources, owners, texts) for reranker in self.rerankers], axis=0)
        ranks = np.full(len(own), -np.inf, np.float32)
        ranks[slots] = self.weight * verdicts[places] + (1 - self.weight) * np.log(own[slots].clip(FAINTEST))

        chosen = keep_best(engine, found, engine.array(ranks), len(batch))
        if trace:
            for _ in self.rerankers:
                trace(engine.arange(len(batch)), chosen.streams["target"])
        return replace(chosen, passes=chosen.passes + len(self.rerankers))
