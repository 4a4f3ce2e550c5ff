"""Searches for one path through a graph: following its links, and Viterbi."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from unigen.config import NonNegative
from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import shorter_lengths
from unigen.engine import Engine
from unigen.streams import Array, Batch, Hypotheses, Stream

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

NO_LINK = -1e9


class Vertices(NamedTuple):
    sizes: Tensor  # (batch,)
    links: Tensor  # (batch, vertices, vertices) log-probabilities
    logits: Tensor  # (batch, vertices, vocabulary)


def vertices(model: Model, values: Tensor, lengths: Tensor) -> Vertices:
    head = model.heads["dag"]
    canvas = head(model.encode(values, lengths))
    links = head.links(canvas.states, canvas.lengths).log().clamp(min=NO_LINK)
    return Vertices(canvas.lengths, links, head.output(canvas.states))


def graph(model: Model, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """Each vertex's best token and its log-probability, which is 0 on the last; the sizes; the links."""
    from unigen.nn.layers import within
    from unigen.nn.vocabulary import best_tokens

    sizes, links, logits = vertices(model, values, lengths)
    tokens, probabilities = best_tokens(logits, exact=False)
    return tokens, probabilities.log() * within(sizes - 1, tokens.shape[1]), sizes, links


def successors(model: Model, values: Tensor, lengths: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    """`graph`, with only each vertex's best successor. The last vertex leads to itself."""
    from unigen.nn.layers import within

    tokens, scores, sizes, links = graph(model, values, lengths)
    following = (links + (weight[:, None] * scores)[:, None]).argmax(dim=2)
    return tokens, scores, sizes, following.where(within(sizes - 1, tokens.shape[1]), sizes[:, None] - 1)


def spell(engine: Engine, tokens: Array, scores: Array, lengths: Array, trace: Trace | None) -> Hypotheses:
    """For the tokens and log-probabilities (batch, time) along each row's path."""
    xp, target = engine.xp, Stream("tokens", tokens, lengths)
    totals = xp.sum(scores * (engine.arange(tokens.shape[1]) < lengths[:, None]), axis=1)
    if trace:
        trace(engine.arange(lengths.shape[0]), target)
    mean = totals / xp.where(lengths > 0, lengths, 1)
    return Hypotheses({"target": target}, xp.exp(mean), engine.full(lengths.shape, 1))


class Lookahead(Decoder):
    """One pass: from each vertex, go to the best by its link and its likeliest token."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        token_weight: NonNegative = 1.0
        """How much that token's log-probability counts."""

    needs = ("dag",)
    stages = (successors,)

    @property
    def token_weight(self) -> float:
        return float(self.config.token_weight)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, source, weight = engine.xp, batch["source"], engine.full((len(batch),), self.token_weight)
        tokens, scores, sizes, following = engine.run(successors, source.values, source.lengths, weight)
        firsts = tokens.shape[1] * engine.arange(len(batch))[:, None]  # in the flattened arrays
        jumps, lasts = xp.reshape(following + firsts, (-1,)), firsts + sizes[:, None] - 1
        path = jumps[firsts]
        while xp.any(path[:, -1:] != lasts):  # each round doubles the path, and the length of a jump
            path, jumps = xp.concat([path, jumps[path]], axis=1), jumps[jumps]
        tokens, scores = (xp.reshape(array, (-1,))[path] for array in (tokens, scores))
        return spell(engine, tokens, scores, xp.count_nonzero(path != lasts, axis=1), trace)

    def for_budgets(self) -> Decoder:
        return self.sibling(JointViterbi)


class GreedyDag(Lookahead):
    """One pass: from each vertex, follow the likeliest link."""

    Config = Decoder.Config  # type: ignore[assignment]
    token_weight = 0.0


class Viterbi(Decoder):
    """One pass: the best path of each length by its links alone, then the best length."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        length_penalty: NonNegative = 1.0
        """A path's log-probability is divided by its number of links to this power."""

    needs = ("dag",)
    stages = (graph,)
    joint = False

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        xp, rows = engine.xp, engine.arange(len(batch))
        tokens, scores, sizes, links = engine.run(graph, batch["source"].values, batch["source"].lengths)
        links = links + scores[:, None] if self.joint else links
        best: list[Any] = [links[:, 0]]  # [n] is (batch, vertices), for arriving after n tokens
        for n in range(1, tokens.shape[1] - 1):
            best.append(xp.max(best[-1][:, n:, None] + links[:, n:], axis=1))
        totals = xp.stack(best, axis=1)[rows, :, sizes - 1]
        steps = xp.astype(engine.arange(len(best)) + 1, xp.float32) ** self.config.length_penalty
        ranks = xp.where(totals > NO_LINK / 2, totals / steps, -xp.inf)
        while True:
            lengths = xp.argmax(ranks, axis=1)
            path, vertex = engine.full((len(batch), int(xp.max(lengths))), 0), sizes - 1
            for n in reversed(range(path.shape[1])):
                vertex = xp.where(n < lengths, xp.argmax(best[n] + links[rows, :, vertex], axis=1), vertex)
                path[:, n] = vertex
            target = Stream("tokens", tokens[rows[:, None], path], lengths)
            if (shorter := shorter_lengths(engine, self.codecs["target"], batch, target)) is None:
                break
            ranks = xp.where(engine.arange(len(best)) <= shorter[:, None], ranks, -xp.inf)
        return spell(engine, tokens[rows[:, None], path], scores[rows[:, None], path], lengths, trace)


class JointViterbi(Viterbi):
    """One pass: the best path of each length by its links and tokens, then the best length."""

    joint = True
