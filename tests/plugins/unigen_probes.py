"""Three tiny plugins that need what later tasks and methods need: floats, no source, and rolling back."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from unigen.codecs.base import Codec
from unigen.decoder import Decoder
from unigen.decoders.cache import Cache, start
from unigen.decoders.greedy import Greedy, step
from unigen.losses.cross_entropy import cross_entropy
from unigen.model import Head, Loss
from unigen.nn.layers import within
from unigen.nn.vocabulary import OutputLayer
from unigen.streams import Hypotheses, Stream
from unigen.task import TextTask

# Float output: a pair of numbers for each word.


class PointCodec(Codec):
    kind = "frames"

    def encode(self, value):
        return np.array(value, np.float32).reshape(-1, 2)

    def decode(self, array):
        return array

    def probe(self, tokens):
        return np.zeros((tokens, 2), np.float32)


class Points(TextTask):
    """Words to points."""

    main_metric = "exact_match"

    def codecs(self):
        return {"source": super().codecs()["source"], "target": PointCodec()}

    def example(self, record):
        words = record.text("source").split()
        return {"source": record.text("source"), "target": [(len(word), -1.5) for word in words]}

    def present(self, written):
        return " ".join(f"{x:.0f}" for x, _ in written["target"])


class Regression(Head):
    """One point for each source token."""

    writes = ("frames",)

    def __init__(self, config, parts):
        super().__init__(config, parts)
        self.project = nn.Linear(parts.size.width, 2)

    def loss(self, memory, batch, lesson):
        target = batch["target"]
        errors = self.project(memory.states[:, :-1]).float() - target.values
        return Loss(errors[within(target.lengths, errors.shape[1])].square().sum())


def regress(model, values, lengths):
    return (model.heads["regression"].project(model.encode(values, lengths).states),)


class Regress(Decoder):
    needs, stages = ("regression",), (regress,)

    def search(self, engine, batch, trace=None):
        source, rows = batch["source"], (len(batch),)
        (points,) = engine.run(regress, source.values, source.lengths)
        target = Stream("frames", points, source.lengths)
        return Hypotheses({"target": target}, engine.full(rows, 1.0), engine.full(rows, 1))


# No source: sample three words, each from its position's own distribution.

WORDS = 3


class Babble(TextTask):
    """Text from nothing."""

    columns = {"target": ("text",)}  # noqa: RUF012
    inputs = ()

    def codecs(self):
        return {"target": super().codecs()["target"]}

    def example(self, record):
        return {"target": record.text("target")}


class Prior(Head):
    needs_source = False

    def __init__(self, config, parts):
        super().__init__(config, parts)
        self.states = nn.Parameter(torch.randn(WORDS, parts.size.width))
        unused = range(parts.codec.size, parts.embedding.num_embeddings)
        self.output = OutputLayer(parts.embedding, [*parts.codec.special, *unused])

    def loss(self, memory, batch, lesson):
        states = self.states.repeat(len(batch), 1)
        return Loss(cross_entropy(states, self.output, batch["target"].values.flatten()))


def draw(model, uniform):
    head = model.heads["prior"]
    shares = head.output(head.states).softmax(-1)
    likely = shares * (shares > 0.05)  # else one draw in hundreds lands on a stray word
    return ((likely.cumsum(-1) < uniform[..., None]).sum(-1),)


class Sample(Decoder):
    needs, stages = ("prior",), (draw,)

    def search(self, engine, batch, trace=None):
        uniform = np.stack([np.random.default_rng(row).uniform(0.05, 0.95, WORDS) for row in batch.rows])
        (tokens,), rows = engine.run(draw, engine.array(uniform.astype(np.float32))), (len(batch),)
        target = Stream("tokens", tokens, engine.full(rows, WORDS))
        return Hypotheses({"target": target}, engine.full(rows, 1.0), engine.full(rows, 1))


# A step of several tokens that is rolled back: Jacobi iteration, whose output is greedy decoding's.


class Jacobi(Greedy):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        block: int = 4

    stages = (start, step)

    def search(self, engine, batch, trace=None):
        xp, codec, size, block = engine.xp, self.codecs["target"], len(batch), self.config.block
        cache, rows, places = Cache(engine, batch["source"]), engine.arange(size), engine.arange(block)
        written = engine.full((size, int(xp.max(cache.limits)) + 2 * block), codec.pad)
        tokens, going = engine.full((size, block), codec.start), engine.full((size,), True)
        passes = engine.full((size,), 0)
        while xp.any(going):
            lengths = cache.lengths
            best, _ = cache.step(step, tokens)
            agreed = xp.cumulative_prod(xp.astype(tokens[:, 1:] == best[:, :-1], xp.int64), axis=1)
            accepted = (1 + xp.sum(agreed, axis=1)) * going
            kept = places < accepted[:, None]
            cache.keep(kept)
            written[rows[:, None], lengths[:, None] + places] = xp.where(kept, best, codec.pad)
            tokens = best[rows[:, None], xp.clip(accepted[:, None] - 1 + places, 0, block - 1)]
            passes = passes + going
            going = ~xp.any(written == codec.end, axis=1) & (cache.lengths < cache.limits)
        before_end = xp.sum(xp.cumulative_sum(xp.astype(written == codec.end, xp.int64), axis=1) == 0, axis=1)
        target = Stream("tokens", written, xp.minimum(before_end, cache.limits))
        return Hypotheses({"target": target}, engine.full((size,), 1.0), passes)
