"""Speaking in one pass: predict each phoneme's duration, and then every frame. Long text goes by sentence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.mel import MEL, STARTS, MelCodec
from unigen.codecs.phonemes import PAUSES, PhonemeCodec
from unigen.codecs.prosody import ENERGY, LONGEST_SECONDS, PITCH, PROSODY, SECONDS, SPEED, Factors
from unigen.data.batching import cut
from unigen.decoder import Decoder, Trace
from unigen.decoders.candidates import rows_of
from unigen.engine import Engine
from unigen.errors import UserError
from unigen.streams import Batch, Hypotheses

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.model import Model

LONGEST_SENTENCE = 256  # tokens, or about twelve seconds


def plan(model: Model, ids: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """Each phoneme's state, and log(1 + its frames)."""
    head = model.heads["fastspeech"]
    states, counts = head.phonemes(model.encode(ids, lengths), ids, lengths)
    return states, head.duration(states, counts)


def speak(
    model: Model, states: Tensor, durations: Tensor, pitch: Tensor, energy: Tensor, frames: Tensor
) -> tuple[Tensor]:
    """Only the size of `frames` is read."""
    return (model.heads["fastspeech"].speak(states, durations, pitch, energy, frames.shape[0]),)


class Sentence(NamedTuple):
    row: int
    ids: NDArray[np.int64]
    prosody: NDArray[np.float32]  # (phonemes, 4)


def sentences_of(ids: NDArray[Any], codec: PhonemeCodec) -> Iterator[NDArray[Any]]:
    """One that is too long is cut after a pause, or else before a word."""
    pauses = [codec.ids[pause] for pause in PAUSES]
    for part in np.split(ids, np.flatnonzero(ids == codec.end)):
        rest = part[part != codec.end]
        while len(rest) > LONGEST_SENTENCE:
            places = np.arange(
                LONGEST_SENTENCE // 4, min(LONGEST_SENTENCE, len(rest) - LONGEST_SENTENCE // 8)
            )
            merits = 2 * np.isin(rest[places - 1], pauses) + (rest[places] == codec.ids[" "])
            place = places[merits == merits.max()][-1]
            yield rest[:place]
            rest = rest[place:]
        yield rest


def whole_frames(frames: NDArray[Any]) -> NDArray[np.int64]:
    """At least one each. The running total is what is rounded, so that errors do not add up."""
    ends = np.floor(np.cumsum(np.maximum(frames, 1), dtype=np.float64) + 0.5).astype(np.int64)
    return np.diff(ends, prepend=0)


class Durations(Decoder):
    """One pass over the phonemes, repeated by their predicted durations."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(Factors):
        """For every input. An input's own factors multiply these."""

    needs = ("fastspeech",)
    stages = (plan, speak)

    @property
    def codec(self) -> MelCodec:
        codec = self.codecs["target"]
        assert isinstance(codec, MelCodec)
        return codec

    def check(self) -> None:
        self._require_variances(np.array([self.config.pitch, self.config.energy]))

    def _require_variances(self, factors: NDArray[Any]) -> None:
        if (factors != 1).any() and not self.heads["fastspeech"].get("variances", True):
            raise UserError("this model predicts no pitch or energy to change; model=fastspeech2 does")

    def search(self, engine: Engine, batch: Batch, trace: Trace | None = None) -> Hypotheses:
        if trace:
            raise UserError("trace=true shows text, and this model writes speech in one pass")
        phonemes = self.codec.phonemes
        rows, prosody = rows_of(engine, batch["source"]), engine.to_numpy(batch[PROSODY].values)
        sentences = []
        for row, ids in enumerate(rows):
            asked = prosody[row] * [self.config.speed, self.config.pitch, self.config.energy, 1]
            for part in sentences_of(ids, phonemes):
                own, asked = np.split(asked, [phonemes.spoken[part].sum()])
                sentences.append(Sentence(row, part, own))

        spoken: list[list[NDArray[Any]]] = [[] for _ in rows]
        sizes = [len(sentence.ids) for sentence in sentences]
        for group in cut(range(len(sizes)), sizes, max(self.batch_tokens, len(rows) * LONGEST_SENTENCE)):
            chosen = [sentences[number] for number in group]
            for sentence, frames in zip(chosen, self._speak(engine, chosen), strict=True):
                spoken[sentence.row].append(frames)
        target = self.codec.collate([np.concatenate(parts) for parts in spoken])
        known = [1 - (ids == phonemes.unknown).sum() / phonemes.spoken[ids].sum() for ids in rows]
        streams = {"source": batch["source"], "target": target.map(engine.array)}
        return Hypotheses(streams, engine.array(np.array(known, np.float32)), engine.full((len(rows),), 1))

    def _speak(self, engine: Engine, sentences: Sequence[Sentence]) -> Iterator[NDArray[Any]]:
        """Each sentence's frames, with the codec's columns."""
        source = self.codec.phonemes.collate([sentence.ids for sentence in sentences]).map(engine.array)
        states, predicted = engine.run(plan, source.values, source.lengths)
        logs, frame = engine.to_numpy(predicted), self.codec.settings.frame_seconds
        durations = np.zeros(logs.shape, np.int64)
        for row, sentence in enumerate(sentences):
            speed, seconds = sentence.prosody[:, SPEED], sentence.prosody[:, SECONDS]
            usual = np.expm1(np.minimum(logs[row, : len(speed)], np.log1p(LONGEST_SECONDS / frame)))
            fixed = np.maximum(1, np.rint(seconds / frame))
            durations[row, : len(speed)] = np.where(seconds > 0, fixed, whole_frames(usual / speed))
        pitch, energy = (
            np.array([own.prosody[0, at] for own in sentences], np.float32) for at in (PITCH, ENERGY)
        )
        self._require_variances(np.array([pitch, energy]))
        size = engine.arange(int(durations.sum(axis=1).max()))
        (mel,) = engine.run(speak, states, *map(engine.array, (durations, pitch, energy)), size)
        for own, counts in zip(engine.to_numpy(mel), durations, strict=True):
            frames = np.pad(own[: counts.sum()], [(0, 0), (0, -MEL.stop)])
            frames[(counts.cumsum() - counts)[counts > 0], STARTS] = 1
            yield frames
