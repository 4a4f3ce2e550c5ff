"""Searches that write a set number of tokens, so that random weights all do the same job."""

from dataclasses import replace

from unigen.decoder import Trace
from unigen.decoders.cache import Cache
from unigen.decoders.ctc import GreedyCtc
from unigen.decoders.greedy import Greedy
from unigen.engine import Engine
from unigen.generator import Generator
from unigen.streams import Batch, Hypotheses


class _Steps(Greedy):
    length: int

    def begin(self, engine: Engine, batch: Batch) -> Cache:
        cache = super().begin(engine, batch)
        cache.limits = engine.full((len(batch),), self.length)
        return cache

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        found = super().search(engine, batch, trace)
        if not found.unfinished.all():
            raise RuntimeError("a row ended early, which would flatter its time")
        return found


class _Canvas(GreedyCtc):
    """The network's work is set by the canvas. This evens out the detokeniser's."""

    length: int

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        found = super().search(engine, batch, trace)
        target = replace(found.streams["target"], lengths=engine.full((len(batch),), self.length))
        return replace(found, streams={"target": target})


def forced(generator: Generator, length: int) -> Generator:
    own = generator.decoder
    decoder = own.sibling(_Steps if isinstance(own, Greedy) else _Canvas, own.config)
    decoder.length, decoder.shortlists, decoder.stages = length, own.shortlists, own.stages
    return replace(generator, decoder=decoder)
