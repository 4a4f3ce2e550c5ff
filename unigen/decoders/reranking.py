"""Letting left-to-right or right-to-left models choose among another model's candidates."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import Codec, TokenCodec
from unigen.codecs.constraints import Controls
from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import Proposer, keep_best, rows_of
from unigen.engine import Engine
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

type Row = NDArray[Any]

FAINTEST = np.finfo(np.float32).tiny  # stands for a score of zero, whose logarithm would not mix


def force(model: Model, values: Tensor, lengths: Tensor, owners: Tensor, *target: Tensor) -> tuple[Tensor]:
    """The mean log-probability of each candidate, given the source in row `owners`."""
    from unigen.nn.encoder import Memory

    states, frames, positions, *_ = model.encode(values, lengths)
    if positions is not None:
        positions = positions.expand(states.shape[:2]).index_select(0, owners)
    memory = Memory(states.index_select(0, owners), frames.index_select(0, owners), positions)
    return (model.heads["causal"].log_probabilities(memory, *target),)


def probe_candidates(engine: Engine, codec: Codec, rows: int) -> tuple[Array, Stream]:
    """For a rehearsal: two made-up candidates for each row, and the rows that own them."""
    return engine.arange(2 * rows) // 2, codec.collate([codec.probe(7)] * 2 * rows).map(engine.array)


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
        self.score(engine, batch["source"], *probe_candidates(engine, self.codecs["target"], len(batch)))


class Reranker(NamedTuple):
    """A checkpoint that scores text, with its own vocabulary and engine."""

    forcing: TeacherForcing
    engine: Engine

    def __call__(
        self,
        caller: Engine,
        sources: Sequence[Row | str],
        own: Codec,
        owners: Sequence[int],
        outputs: Sequence[Any],
    ) -> NDArray[Any]:
        engine, reader, writer = (
            copy(self.engine),
            self.forcing.codecs["source"],
            self.forcing.codecs["target"],
        )
        if threads := getattr(caller, "threads", None):  # only one, when batches run side by side
            vars(engine).update(threads=threads)
        source = reader.collate([respell(row, own, reader) for row in sources]).map(engine.array)
        target = writer.collate([writer.encode(text) for text in outputs]).map(engine.array)
        return engine.to_numpy(self.forcing.score(engine, source, engine.array(np.array(owners)), target))


def respell(row: Row | str, own: Codec, other: Codec) -> Row:
    """A source in another codec. Text is the request's own, with its tag and context."""
    return other.encode(row if isinstance(row, str) else own.decode(row))


class Reranked(Decoder):
    """Ranks a proposer's candidates by the rerankers' mean log-probability, mixed with its own score."""

    def __init__(self, proposer: Proposer, rerankers: Sequence[Reranker], weight: float) -> None:
        super().__init__(proposer.config, proposer.codecs)
        for declared in ("needs", "stages", "batch_tokens", "honours", "heads"):
            setattr(self, declared, getattr(proposer, declared))
        if proposer.favours_terms:  # reranking would undo the favour
            self.honours = ()
        self.proposer = proposer
        self.rerankers = rerankers
        self.weight = weight

    def for_controls(self) -> Decoder | None:
        return self.proposer.for_controls()

    def accept(self, controls: Controls) -> None:
        self.proposer.accept(controls)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        found = self.proposer.propose(engine, batch, trace)
        own = engine.to_numpy(found.scores)
        count, slots = len(own) // len(batch), np.flatnonzero(own >= 0)
        texts_given = [request["source"] for request in batch.requests]
        reads_text = texts_given and isinstance(self.codecs["source"], TokenCodec)
        sources: Sequence[Row | str] = texts_given if reads_text else rows_of(engine, batch["source"])
        candidates = rows_of(engine, found.streams["target"])
        outputs = [self.codecs["target"].decode(candidates[slot]) for slot in slots]

        distinct: dict[tuple[int, Any], int] = {}  # a row's candidates often repeat
        pairs = zip((slots // count).tolist(), outputs, strict=True)
        places = [distinct.setdefault(pair, len(distinct)) for pair in pairs]
        owners, texts = zip(*distinct, strict=True)
        verdicts = np.mean(
            [reranker(engine, sources, self.codecs["source"], owners, texts) for reranker in self.rerankers],
            axis=0,
        )
        ranks = np.full(len(own), -np.inf, np.float32)
        ranks[slots] = self.weight * verdicts[places] + (1 - self.weight) * np.log(own[slots].clip(FAINTEST))

        chosen = keep_best(engine, found, engine.array(ranks), len(batch))
        if trace:
            for _ in self.rerankers:
                trace(engine.arange(len(batch)), chosen.streams["target"])
        return replace(chosen, passes=chosen.passes + len(self.rerankers))
