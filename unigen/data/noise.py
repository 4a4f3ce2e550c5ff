"""Denoising pretraining: plain text is the target, and the same text with words hidden is the source."""

import re
import zlib
from itertools import groupby

import numpy as np

from unigen.codecs.framed import Gapped

MEAN_SPAN = 3.5  # words
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han: each character counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")


def hide_words(text: str, share: float, seed: int = 0) -> str:
    """Hide this share of the words, in spans of Poisson length, each under one mask. One always shows."""
    words = list(_WORD.finditer(text))
    random = np.random.default_rng([seed, zlib.crc32(text.encode())])
    wanted = min(int(share * len(words) + random.random()), len(words) - 1)  # rounds without bias
    if wanted <= 0:
        return text
    hidden = np.zeros(len(words), bool)
    while lacking := wanted - int(hidden.sum()):
        span = min(lacking, int(random.poisson(MEAN_SPAN)))
        first = random.integers(len(words) - span + 1)
        hidden[first : first + span] = True
    runs, start = [], 0
    for is_hidden, group in groupby(zip(hidden, words, strict=True), key=lambda pair: pair[0]):
        if is_hidden:
            gap = [word for _, word in group]
            runs.append(text[start : gap[0].start()].strip())
            start = gap[-1].end()
    return Gapped([*runs, text[start:].strip()])
