"""Prefix beam search over one row of CTC frames. Pruning leaves too little work a frame for arrays to pay."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from unigen.decoders.language_model import LanguageModel

type Frame = Iterable[tuple[int, float]]
"""Symbols with their probabilities."""

STEEPEST = 300.0  # one token's reward, as an exponent, must stay within a float's range


class Prefix(NamedTuple):
    before: Prefix | None
    token: int
    state: Hashable  # the language model's
    reward: float  # from the language model and the length bonus, for all its tokens
    factor: float  # exp(the last token's reward)

    def tokens(self) -> list[int]:
        tokens, prefix = [], self
        while prefix.before is not None:
            tokens.append(prefix.token)
            prefix = prefix.before
        return tokens[::-1]


class Candidate(NamedTuple):
    rank: float  # the log-probability plus the rewards
    log_probability: float  # summed over the paths that stayed in the beam
    tokens: list[int]


class PrefixSearch(NamedTuple):
    blank: int
    beam_size: int
    language_model: LanguageModel | None = None
    weight: float = 0.0
    bonus: float = 0.0

    def _extend(self, prefix: Prefix, token: int) -> Prefix:
        state, score = self.language_model.extend(prefix.state, token) if self.language_model else (None, 0.0)
        reward = min(max(self.weight * score + self.bonus, -STEEPEST), STEEPEST)
        return Prefix(prefix, token, state, prefix.reward + reward, math.exp(reward))

    def run(self, frames: Iterable[Frame]) -> Sequence[Candidate]:
        """The outputs left in the beam, best first."""
        blank, model = self.blank, self.language_model
        prefixes = [Prefix(None, blank, model and model.start, 0.0, 1.0)]
        numbers: dict[tuple[int, int], int] = {}  # (prefix, token) to the longer prefix
        # For each prefix, the mass of all its paths and of those that end in a blank. Masses include the
        # rewards, and are rescaled at each frame, so that they add without logarithms.
        beam, closed, log_scale = {0: 1.0}, {0: 1.0}, 0.0
        for frame in frames:
            masses: dict[int, float] = {}
            blanked: dict[int, float] = {}
            for symbol, probability in frame:
                for number, mass in beam.items():
                    if symbol == blank:
                        blanked[number] = mass * probability
                        masses[number] = masses.get(number, 0.0) + mass * probability
                        continue
                    if symbol == prefixes[number].token:  # without a blank between, the token only goes on
                        after_blank = closed.get(number, 0.0)
                        masses[number] = masses.get(number, 0.0) + (mass - after_blank) * probability
                        if not (mass := after_blank):
                            continue
                    if (longer := numbers.setdefault((number, symbol), len(prefixes))) == len(prefixes):
                        prefixes.append(self._extend(prefixes[number], symbol))
                    masses[longer] = masses.get(longer, 0.0) + mass * probability * prefixes[longer].factor
            kept = sorted(masses, key=masses.__getitem__, reverse=True)[: self.beam_size]
            scale = masses[kept[0]]
            beam = {number: share for number in kept if (share := masses[number] / scale) > 0}
            closed = {number: blanked[number] / scale for number in beam if number in blanked}
            log_scale += math.log(scale)

        candidates = []
        for number, mass in beam.items():
            prefix, total = prefixes[number], math.log(mass) + log_scale
            ending = self.weight * model.end(prefix.state) if model else 0.0
            candidates.append(Candidate(total + ending, total - prefix.reward, prefix.tokens()))
        return sorted(candidates, reverse=True)
