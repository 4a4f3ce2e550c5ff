"""What derived streams share, and the one that places a source's words among its tokens."""

import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.base import Codec
from unigen.codecs.framed import FramingCodec
from unigen.streams import Example
from unigen.text.words import Word, flip_case, split_words

NAMES = "names.json"


class Derived(Codec):
    """Only training encodes it. A search reads the request's text, and spells its own output."""

    is_derived = True

    def __init__(self, text: FramingCodec) -> None:
        self.text = text
        self.adopt([])

    def adopt(self, names: Sequence[str]) -> None:
        """`names` are its classes: tags, labels or words."""
        self.names = list(names)
        self.ids = {name: number for number, name in enumerate(names)}

    def save(self, folder: Path) -> None:
        (folder / NAMES).write_text(json.dumps(self.names))

    def load(self, folder: Path) -> None:
        self.adopt(json.loads((folder / NAMES).read_bytes()))

    def decode(self, array: NDArray[Any]) -> Any:
        return array.tolist()

    def probe(self, tokens: int) -> NDArray[np.int64]:
        return np.zeros(tokens, np.int64)

    def located(self, source: str) -> tuple[list[Word], NDArray[np.int64]]:
        """The source's words, and the frame of each."""
        words = split_words(source)
        return words, self.text.frames_at(source, [word.start for word in words])


def fingerprint(word: str) -> int:
    return zlib.crc32(word.encode())


class SourceWords(Derived):
    """(words, 3): each word's frame, and its fingerprints as it is and with its first letter flipped."""

    kind = "words"

    def encode(self, value: Example) -> NDArray[np.int64]:
        words, frames = self.located(value["source"])
        prints = [(fingerprint(word.text), fingerprint(flip_case(word.text))) for word in words]
        return np.column_stack([frames, np.array(prints, np.int64).reshape(-1, 2)])
