"""Tag, edit, and tag again (GECToR)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from unigen.config import Count, Share
from unigen.decoder import Trace
from unigen.decoders.word_level import WordLevel, padded, spelt
from unigen.derived.edits import KEPT, ROUNDS
from unigen.derived.tagging import apply_tags
from unigen.engine import Engine
from unigen.streams import Array, Batch, Hypotheses, Stream
from unigen.text.words import Word, join_words, split_words

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model


def tag(
    model: Model, values: Tensor, lengths: Tensor, frames: Tensor, counts: Tensor, hints: Tensor, bias: Tensor
) -> tuple[Tensor, ...]:
    """Each word's tag, its probability, and the probability that the word is wrong."""
    import torch

    logits, errors = model.heads["tagger"](model.encode(values, lengths), frames, hints, counts)
    probabilities = logits.softmax(dim=2)
    is_keep = torch.arange(logits.shape[2], device=logits.device) == KEPT
    tags = (probabilities + bias[:, None, None] * is_keep).argmax(dim=2)
    return tags, probabilities.gather(2, tags[..., None])[..., 0], errors.sigmoid()


@dataclass(slots=True)
class Draft:
    words: list[Word]  # each `start` is a place in the source
    ending: str  # any white space after them
    seen: set[str] = field(default_factory=set)
    marks: list[tuple[int, float]] = field(
        default_factory=list
    )  # each tag's word, by `start`, and probability
    score: float = 0.0
    passes: int = 0

    @property
    def text(self) -> str:
        return join_words(self.words) + self.ending


class EditTagger(WordLevel):
    """Give every word an edit tag and apply them all, until a round changes nothing."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        iterations: Count = ROUNDS
        """The most rounds of tagging and editing."""
        keep_bias: Share = 0.2
        """Added to the probability of leaving a word alone."""
        least_error: Share = 0.5
        """A sentence is left alone unless some word is at least this likely to be wrong."""

    head = "tagger"
    needs = (head,)
    stages = (tag,)

    def _tag(self, engine: Engine, drafts: Sequence[Draft]) -> Sequence[Array]:
        ids, frames = [], []
        for draft in drafts:  # the network reads single spaces
            parts = [" " * bool(word.gap and place) + word.text for place, word in enumerate(draft.words)]
            ends = np.cumsum(list(map(len, parts)))
            own, places = self.source.tokens_at(
                "".join(parts), (ends - [len(word.text) for word in draft.words]).tolist()
            )
            ids.append(own)
            frames.append([0, *places])
        hints = padded(engine, [self.codec.hints(draft.words) for draft in drafts])[0]
        bias = engine.full((len(drafts),), float(self.config.keep_bias))
        return engine.run(tag, *padded(engine, ids), *padded(engine, frames), hints, bias)

    def _edit(self, draft: Draft, tags: list[int], probabilities: list[float], errors: list[float]) -> bool:
        """Apply one round, and return whether the draft needs another."""
        size = len(draft.words) + 1
        if not draft.passes:
            draft.score = math.exp(sum(map(math.log, probabilities[:size])) / size)
        draft.passes += 1
        draft.seen.add(draft.text)
        if max(errors[:size]) < self.config.least_error or set(tags[:size]) == {KEPT}:
            return False
        words = apply_tags(
            draft.words, self.codec.named(draft.words, tags[:size]), self.codec.speller.correct
        )
        if not words or join_words(words) + draft.ending in draft.seen:  # tags can undo each other for ever
            return False
        tagged = zip([draft.words[0], *draft.words], tags, probabilities, strict=False)
        draft.marks += [(word.start, probability) for word, own, probability in tagged if own != KEPT]
        draft.words = words
        return True

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        texts = [request["source"] for request in batch.requests]
        drafts = [Draft(split_words(text), text[len(text.rstrip()) :]) for text in texts]
        active = dict(enumerate(drafts))
        for _ in range(self.config.iterations):
            found = zip(*(array.tolist() for array in self._tag(engine, list(active.values()))), strict=True)
            going = [
                row
                for (row, draft), own in zip(active.items(), found, strict=True)
                if self._edit(draft, *own)
            ]
            if trace:
                trace(list(active), Stream("text", [draft.text for draft in active.values()], None))
            if not (active := {row: drafts[row] for row in going}):
                break
        written = [{"target": draft.text, "marks": draft.marks} for draft in drafts]
        return spelt(
            engine, written, [draft.score for draft in drafts], [draft.passes for draft in drafts], None
        )

    def rehearse(self, engine: Engine, batch: Batch) -> None:
        frames, counts = padded(engine, [range(7 - row) for row in range(len(batch))])
        source, bias = batch["source"], engine.full((len(batch),), 0.0)
        engine.run(tag, source.values, source.lengths, frames, counts, frames * 0, bias)
