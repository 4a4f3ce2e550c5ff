"""The searches of the parsers: pointers at the likeliest lengths, and tags in two passes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from unigen.config import Count, Share
from unigen.decoder import Trace
from unigen.decoders.chain import best_path
from unigen.decoders.word_level import WordLevel, spelt
from unigen.engine import Engine
from unigen.streams import Batch, Hypotheses
from unigen.text.trees import Node, to_brackets

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

SHORTEST = 2  # an intent and its closing bracket


def plan(model: Model, values: Tensor, lengths: Tensor, frames: Tensor, counts: Tensor) -> tuple[Tensor, ...]:
    return tuple(model.heads["pointer"].plan(model.encode(values, lengths), frames, counts))


def fill(model: Model, places: Tensor, lengths: Tensor, *condition: Tensor) -> tuple[Tensor, ...]:
    """Each position's best id, and each row's log-probability."""
    scores = model.heads["pointer"].fill(places, lengths, condition)
    return scores.argmax(dim=2), (scores.amax(dim=2) * (places < lengths[:, None])).sum(dim=1)


class Pointer(WordLevel):
    """One pass at each likely length. A well-formed tree wins, then the likeliest with its length."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        lengths: Count = 3
        """How many lengths to decode."""
        cutoff: Share = 0.02
        """Skip a length below this share of the best one's probability."""

    head = "pointer"
    needs = (head,)
    stages = (plan, fill)

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        words, (scores, *condition) = self.read(engine, batch)
        codec, priors = self.codec, engine.to_numpy(scores)[:, SHORTEST:]
        classes = np.argsort(-priors, axis=1, kind="stable")[:, : self.config.lengths]
        priors = np.take_along_axis(priors, classes, axis=1)
        owners, ranks = np.nonzero(np.exp(priors - priors[:, :1]) >= self.config.cutoff)
        lengths = (
            classes[owners, ranks] + SHORTEST + codec.copies_all * np.array(list(map(len, words)))[owners]
        )
        if len(owners) > len(batch):
            condition = [array[engine.array(owners)] for array in condition]
        ids, totals = engine.run(fill, engine.arange(int(lengths.max())), engine.array(lengths), *condition)
        best: dict[int, tuple[bool, float, Node]] = {}
        joint = (engine.to_numpy(totals) + priors[owners, ranks]).tolist()
        for row, own, length, score in zip(
            owners.tolist(), ids.tolist(), lengths.tolist(), joint, strict=True
        ):
            tree = codec.tree(own[:length], len(words[row]))
            candidate = (list(codec.sequence(tree)) == own[:length], score, tree)
            if row not in best or candidate[:2] > best[row][:2]:
                best[row] = candidate
        written = [{"target": to_brackets(tree, words[row])} for row, (*_, tree) in best.items()]
        return spelt(
            engine, written, [math.exp(score) for _, score, _ in best.values()], [1] * len(batch), trace
        )

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        engine.run(fill, engine.arange(9), engine.full((len(batch),), 9), *self.rehearsal(engine, batch)[1:])


def label(
    model: Model, values: Tensor, lengths: Tensor, frames: Tensor, counts: Tensor
) -> tuple[Tensor, ...]:
    """The second pass's log-probabilities of the intents, and of each word's tags."""
    return tuple(model.heads["slots"](model.encode(values, lengths), frames, counts)[-1])


class SlotRefine(WordLevel):
    """An intent and a tag for each word; a second pass reads where the first began its slots."""

    head = "slots"
    needs = (head,)
    stages = (label,)

    @cached_property
    def _steps(self) -> NDArray[Any]:
        """(before, after) 0, or minus infinity where an I- tag would continue no slot. Tag 0 is O."""
        tags = self.codec.names[self.codec.intents :]
        allowed = [
            [not after.startswith("I-") or after[1:] == before[1:] for after in tags] for before in tags
        ]
        return np.where(allowed, 0.0, -np.inf).astype(np.float32)

    def _tags(self, engine: Engine, scores: NDArray[Any]) -> NDArray[Any]:
        """Each word's likeliest, unless those break the BIO rules; then the likeliest that keep them."""
        tags: NDArray[Any] = scores.argmax(axis=1)
        if not self._steps[np.append(0, tags[:-1]), tags].any():
            return tags
        edges = self._steps + scores[:, None]
        edges[0, 1:] = -np.inf
        path = best_path(engine, engine.array(edges[None]), engine.full((1,), len(tags)))[0]
        return engine.to_numpy(path[0])

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        words, arrays = self.read(engine, batch)
        written, scores = [], []
        for own, intents, table in zip(words, *map(engine.to_numpy, arrays), strict=True):
            tags = self._tags(engine, table[: len(own)])
            tree = self.codec.tree(int(intents.argmax()), (tags + self.codec.intents).tolist())
            written.append({"target": to_brackets(tree, own)})
            scores.append(math.exp(intents.max() + table[np.arange(len(own)), tags].sum()))
        return spelt(engine, written, scores, [2] * len(batch), trace)
