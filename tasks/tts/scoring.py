"""Scores for synthesised speech."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

import unigen
from unigen.codecs.mel import MEL, MelCodec, Speech, Utterance, durations_in
from unigen.codecs.phonemes import PAUSES
from unigen.metrics import Scores, WordErrorRate
from unigen.metrics.speech import mel_cepstral_distortion

type Pair = tuple[NDArray[Any], NDArray[Any]]
"""The log-mel frames of an output, and of its recording."""


def spectral_scores(pairs: Sequence[Pair]) -> Scores:
    return {
        "mcd": fmean(mel_cepstral_distortion(*pair) for pair in pairs),
        "length_error": 100 * fmean(abs(len(mel) / len(reference) - 1) for mel, reference in pairs),
    }


def against_recordings(spoken: Sequence[tuple[Speech, Utterance, NDArray[Any]]], codec: MelCodec) -> Scores:
    """Each output comes with its utterance, and that utterance's frames."""
    scores = spectral_scores([(speech.mel, frames[:, MEL]) for speech, _, frames in spoken])
    errors = [
        (speech.durations - codec.settings.frame_seconds * durations_in(frames))[
            sounded(utterance.text, codec)
        ]
        for speech, utterance, frames in spoken
        if utterance.alignment
    ]
    return scores | (
        {"duration_error": 1000 * float(np.abs(np.concatenate(errors)).mean())} if errors else {}
    )


def sounded(text: str, codec: MelCodec) -> NDArray[np.bool_]:
    """(phonemes,) False for the pauses."""
    return ~np.isin(codec.phonemes.decode(codec.phonemes.encode(text)), PAUSES)


def _words(text: str) -> str:
    """Without punctuation, but for an apostrophe inside a word."""
    return " ".join(re.findall(r"\w+(?:'\w+)*", text.replace("’", "'")))


def intelligibility(recogniser: str, recordings: Sequence[Any], texts: Sequence[str]) -> Scores:
    heard = [_words(output.text) for output in unigen.load(recogniser).generate(recordings)]
    return WordErrorRate()(heard, [[_words(text) for text in texts]])
