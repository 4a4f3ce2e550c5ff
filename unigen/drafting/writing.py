"""One row's output as it grows, and the choice of its next token from the model's logits."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unigen.drafting.rules import Rules
from unigen.drafting.segments import rule_out_times
from unigen.streams import Example

USUAL_NEW_TOKENS = 512  # for a model that states no limit
NEGLIGIBLE = 12.0  # a logit this far below the best adds nothing to a confidence


class Chance(NamedTuple):
    """How a row's tokens are drawn. Each takes one number, so drafts never change a sample."""

    numbers: np.random.Generator
    temperature: float
    top_p: float

    def draw(self, logits: NDArray[Any], top_k: int) -> int:
        ids = np.argpartition(logits, -top_k)[-top_k:] if 0 < top_k < len(logits) else np.arange(len(logits))
        ids = ids[np.argsort(-logits[ids], kind="stable")]
        totals = np.exp((logits[ids].astype(np.float64) - logits[ids[0]]) / self.temperature).cumsum()
        inside = totals[np.searchsorted(totals, self.top_p * totals[-1])]
        return int(ids[np.searchsorted(totals, self.numbers.random() * inside)])


class Leniency(NamedTuple):
    """Relaxed acceptance: a drafted token passes if it is among the `top`, and within `gap` of the best."""

    top: int
    gap: float

    def choose(self, logits: NDArray[Any], best: int, drafted: Iterable[int]) -> int:
        token = max(drafted, key=logits.__getitem__, default=best)
        is_near = logits[best] - logits[token] <= self.gap
        return token if is_near and np.count_nonzero(logits > logits[token]) < self.top else best


class Writer:
    def __init__(
        self,
        rules: Rules,
        request: Example,
        opening: Sequence[int],
        room: int,
        *,
        chance: Chance | None = None,
        leniency: Leniency | None = None,
        timed: bool = False,
    ) -> None:
        """Where `rules` have languages and `opening` has one token, the model chooses the language first."""
        self.rules, self.request, self.chance, self.leniency, self.timed = (
            rules,
            request,
            chance,
            leniency,
            timed,
        )
        self.tokens, self.fed, self.passes, self.log_probability = list(opening), 0, 0, 0.0
        self.lacks_language = bool(rules.languages) and len(opening) == 1
        self.begun = len(opening) + self.lacks_language * (len(rules.opening) - timed)
        """Where the output begins in `tokens`."""
        given = 1 if rules.opening and not rules.first_time else self.begun  # a forced token counts as new
        most = rules.max_new_tokens or (None if rules.max_length else USUAL_NEW_TOKENS)
        self.limit = min(room, given + most if most else max(rules.max_length or 0, self.begun + 1))
        self.shortest = max(rules.min_length, given + rules.min_new_tokens)
        self.has_ended = False
        self.notes: dict[object, Any] = {}
        """What each drafter remembers of this row."""
        self.state: Any = None
        """(width,) the decoder's, where it chose the last token."""
        self.unreached: list[int] = []
        """The model's best tokens further along the last draft, after the place where that went wrong."""
        self._suppressed = np.array(rules.suppressed, np.int64)
        self._followers: dict[tuple[int, ...], list[int]] = defaultdict(list)
        self._indexed = 0

    @property
    def written(self) -> list[int]:
        return self.tokens[self.begun :]

    @property
    def is_done(self) -> bool:
        return self.has_ended or len(self.tokens) + self.rules.forces_end >= self.limit

    @property
    def confidence(self) -> float:
        return math.exp(self.log_probability / max(1, len(self.written) + self.has_ended))

    def _repeats(self, size: int) -> list[int]:
        """The tokens that would end an n-gram for the second time."""
        tokens = self.tokens
        for end in range(max(self._indexed, size - 1), len(tokens)):
            self._followers[tuple(tokens[end + 1 - size : end])].append(tokens[end])
        self._indexed = len(tokens)
        return self._followers.get(tuple(tokens[len(tokens) + 1 - size :]), [])

    def _constrain(self, logits: NDArray[Any]) -> None:
        rules = self.rules
        if (penalty := rules.repetition_penalty) != 1:
            seen = logits[self.tokens]
            logits[self.tokens] = np.where(seen < 0, seen * penalty, seen / penalty)
        if rules.no_repeat_ngram_size:
            logits[self._repeats(rules.no_repeat_ngram_size)] = -np.inf
        if len(self.tokens) < self.shortest:
            logits[list(rules.ends)] = -np.inf
        if len(self.tokens) == self.begun:
            logits[list(rules.suppressed_first)] = -np.inf
        if rules.suppressed:
            logits[self._suppressed] = -np.inf
        if self.timed:
            rule_out_times(logits, self.written, rules)

    def write(self, logits: NDArray[Any], drafted: Iterable[int] = ()) -> int | None:
        """Add the next token, and return it if a draft may go on from it. It overwrites `logits`."""
        rules = self.rules
        if self.lacks_language:
            self.lacks_language = False
            self.tokens.append(max(rules.languages.values(), key=logits.__getitem__))
            self.tokens += rules.opening[1 : len(rules.opening) - self.timed]
            return None
        self._constrain(logits)
        token = best = int(logits.argmax())
        if self.chance:
            token = self.chance.draw(logits, rules.top_k)
        elif self.leniency:
            token = self.leniency.choose(logits, best, drafted)
        rivals = logits[logits > logits[best] - NEGLIGIBLE] - logits[best]
        self.log_probability += float(logits[token] - logits[best]) - math.log(np.exp(rivals).sum())
        if token in rules.ends:
            self.has_ended = True
        else:
            self.tokens.append(token)
        return None if self.is_done else token
