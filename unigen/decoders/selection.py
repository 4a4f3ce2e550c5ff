"""Choosing a summary's words from the source, to a budget if there is one (NAUS, NACC)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from unigen.config import Count
from unigen.decoder import Trace
from unigen.decoders.length_control import Choices, best_within
from unigen.decoders.word_level import WordLevel, spelt
from unigen.derived.selection import BLANK, COPY, FIRST_WORD, FLIPPED
from unigen.engine import Engine
from unigen.streams import Batch, Hypotheses
from unigen.text.budget import BUDGET, Budget
from unigen.text.words import Word, closes, flip_case

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

OWN = 3  # a frame's choices: a blank, its word, that with its case flipped, and its likeliest other word


def choose(model: Model, values: Tensor, lengths: Tensor, frames: Tensor, _: Tensor) -> tuple[Tensor]:
    return (model.heads["selection"](model.encode(values, lengths), frames),)


class Frames:
    """One row's choices as text."""

    def __init__(self, words: Sequence[Word], others: Sequence[str]) -> None:
        self.words = words
        self.texts = [
            ("", own.text, flip_case(own.text), other) for own, other in zip(words, others, strict=True)
        ]

    def added(self, frame: int, before: int, choice: int) -> str:
        """What a choice adds after the last frame's. Neighbours in the source keep the space between them."""
        text = self.texts[frame][choice]
        if not text or (frame and choice == before == OWN and text == self.texts[frame - 1][OWN]):
            return ""
        if frame and before in (COPY, FLIPPED) and choice != OWN:
            return " " * bool(self.words[frame].gap) + text
        ends_quote = choice != OWN and frame and not self.words[frame].gap and text in "\"'"
        return text if closes(text) or ends_quote else f" {text}"

    def spell(self, path: Sequence[int]) -> str:
        steps = zip(range(len(path)), [BLANK, *path], path, strict=False)
        return "".join(self.added(*step) for step in steps).removeprefix(" ")

    def choices(self, scores: NDArray[Any]) -> Choices:
        shape = (len(self.words), OWN + 1, OWN + 1)
        texts = [self.added(*step) for step in np.ndindex(shape)]
        spaced = np.reshape([text[:1] == " " for text in texts], shape).astype(np.int64)
        return Choices(scores, spaced, np.reshape(list(map(len, texts)), shape), spaced)


class Select(WordLevel):
    """One pass: each word is kept or dropped. A budget is met by the likeliest path of a length that fits."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        blank_penalty: Annotated[float, Meta(ge=-20, le=20)] = 0.0
        """Taken from the log-probability of dropping a word; it makes summaries longer."""
        words: Count | None = None
        """The budget of a request that has none."""
        characters: Count | None = None
        """The budget in characters of a request that has none."""

    head = "selection"
    needs = (head,)
    stages = (choose,)

    def _row(self, words: Sequence[Word], scores: NDArray[Any], budget: Budget) -> tuple[str, float]:
        places, names = np.arange(len(words)), self.codec.names
        listed = scores[:, FIRST_WORD:] if names else np.full((len(words), 1), -np.inf)
        frames = Frames(words, [names[best] if names else "" for best in listed.argmax(axis=1)])
        scores = np.column_stack([scores[:, :OWN], listed.max(axis=1)])
        ranks = scores - self.config.blank_penalty * (np.arange(OWN + 1) == BLANK)
        path = ranks.argmax(axis=1).tolist()
        if not (text := frames.spell(path)):  # never nothing: the likeliest word stands for the text
            path[int(ranks[:, COPY].argmax())] = COPY
        elif not budget.allows(text):
            path = best_within(frames.choices(ranks), budget, frames.spell) or path
        return frames.spell(path), math.exp(scores[places, path].mean())

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        words, (scores,) = self.read(engine, batch)
        usual = Budget(self.config.words, self.config.characters)
        rows = [
            self._row(own, table[: len(own)], request.get(BUDGET, usual))
            for own, table, request in zip(words, engine.to_numpy(scores), batch.requests, strict=True)
        ]
        written = [{"target": text} for text, _ in rows]
        return spelt(engine, written, [score for _, score in rows], [1] * len(rows), trace)
