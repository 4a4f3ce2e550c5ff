"""The vocabulary of a pretrained text encoder, and a small one to write with that follows its pieces."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.framed import FramingCodec
from unigen.codecs.text import RESERVED, SMALLEST
from unigen.errors import RowTooLong, UserError

TOKENIZER, ROLES, SYMBOLS = "tokenizer.json", "roles.json", "symbols.json"
CASES, GAPS = 3, 3  # lower, Title, UPPER; a space, none, a line break
SHAPES = CASES * GAPS
LONGEST_SYMBOL = 24  # characters


class PretrainedText(FramingCodec):
    """An id is `piece + pieces * shape`. The shape holds the case and spacing that a tokenizer may drop."""

    has_vectors = True

    def __init__(self, max_tokens: int) -> None:
        self.max_tokens = max_tokens

    def adopt(self, tokenizer: str, roles: dict[str, int]) -> None:
        """`roles` has the ids of pad, unknown, end and mask, and the numbers of pieces and positions."""
        from tokenizers import Tokenizer

        self._stored, self._roles = tokenizer, roles
        self._tokenizer = Tokenizer.from_str(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # "[MASK]" in a text is text
        self.pieces, self.room = roles["pieces"], roles["positions"] - 2
        self.pad, self.unknown, self.end, self.mask = (
            roles[own] for own in ("pad", "unknown", "end", "mask")
        )
        self.start, self.blank = self.end + self.pieces, self.pad + self.pieces
        self.size, self.padding = self.pieces * SHAPES, self.pad

    def fit(self, values: Iterable[Any]) -> None:
        raise UserError("task.vocabulary=borrowed needs a pretrained encoder, as init=hf:NAME")

    def save(self, folder: Path) -> None:
        (folder / TOKENIZER).write_text(self._stored, encoding="utf-8")
        (folder / ROLES).write_text(json.dumps(self._roles))

    def load(self, folder: Path) -> None:
        self.adopt(
            (folder / TOKENIZER).read_text(encoding="utf-8"), json.loads((folder / ROLES).read_bytes())
        )

    def cut(self, text: str) -> tuple[list[int], list[int]]:
        """Each piece's id, and the place in the text where it ends."""
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        ids, ends, last = [], [], 0
        for piece, (_, end) in zip(encoding.ids, encoding.offsets, strict=True):
            spelt = text[last:end]
            word = spelt.lstrip()
            case = 0 if not word[:1].isupper() else 2 if len(word) > 1 and word.isupper() else 1
            gap = 2 if "\n" in spelt else 1 if last and word == spelt else 0
            ids.append(piece + self.pieces * (case + CASES * gap))
            ends.append(last := max(last, end))
        return (ids, ends) if ids or not text.strip() else ([self.unknown], [len(text)])

    def spell(self, text: str) -> list[int]:
        return self.cut(text)[0]

    def encode(self, value: Any) -> NDArray[np.int64]:
        if len(ids := super().encode(value)) > self.room:
            raise RowTooLong(
                f"the text has more than the {self.room} tokens that the encoder reads; split it"
            )
        return ids

    def too_long(self) -> RowTooLong:
        error = super().too_long()
        return error if self.max_tokens < self.room else RowTooLong(f"{error}: the encoder reads {self.room}")

    def tokens_at(self, text: str, offsets: Sequence[int]) -> tuple[list[int], NDArray[np.int64]]:
        ids, ends = self.cut(text)
        return ids, np.searchsorted(ends[:-1], offsets, "right")

    def decode(self, array: NDArray[Any]) -> str:
        return str(self._tokenizer.decode((array % self.pieces).tolist()))

    def probe(self, tokens: int) -> NDArray[np.int64]:
        return self.pieces - 1 - np.arange(tokens) % self.pieces

    def whole_words(self) -> list[str]:
        """The lower-case words that are pieces, and do not continue one."""
        marked = (piece.removeprefix("Ġ").removeprefix("▁") for piece in self._tokenizer.get_vocab())
        words = sorted({word for word in marked if word.isalpha() and word.islower()})
        return [word for word in words if len(self.spell(f"a {word}")) == 2]


class Shortlist(FramingCodec):
    """The encoder's commonest pieces in the targets, each with its case and the space before it.

    Any other is spelt from shorter ones, or in bytes, so no text is lost. An output layer over the encoder's
    whole vocabulary would cost more than the rest of a decoder.
    """

    pad, unknown, start, end, mask, blank = range(6)
    padding = 0
    alone = False
    """There is no source, so the encoder's vocabulary is stored with this one."""

    def __init__(self, source: PretrainedText, vocabulary_size: int, max_tokens: int) -> None:
        self.source, self.vocabulary_size, self.max_tokens = source, vocabulary_size, max_tokens

    def _surfaces(self, text: str) -> Iterable[tuple[str, int]]:
        """The stretches that add up to a space and the text, each with its id in the encoder."""
        ids, ends = self.source.cut(text)
        spaced, cuts = f" {text}", [0, *(end + 1 for end in ends[:-1]), len(text) + 1]
        return (
            (spaced[start:end], own) for start, end, own in zip(cuts, cuts[1:], ids or [-1], strict=False)
        )

    def fit(self, values: Iterable[Any]) -> None:
        if self.vocabulary_size < SMALLEST:
            raise UserError(f"task.vocabulary_size must be at least {SMALLEST}: every byte has an id")
        counts, origins = Counter[str](), {}
        for text in values:
            for surface, origin in self._surfaces(text) if text.strip() else ():
                if len(surface.encode()) > 1 and len(surface) <= LONGEST_SYMBOL:
                    counts[surface] += 1
                    origins[surface] = origin
        common = counts.most_common(self.vocabulary_size - RESERVED)
        self._adopt({surface: origins[surface] for surface, _ in common})

    def _adopt(self, origins: dict[str, int]) -> None:
        self._origins = origins
        self._ids = {surface: number for number, surface in enumerate(origins, RESERVED)}
        self._bytes = [b""] * 6 + [bytes([byte]) for byte in range(256)] + [own.encode() for own in origins]
        self.size = len(self._bytes)

    @cached_property
    def origins(self) -> dict[int, int]:
        """The encoder's id for each of these that has one."""
        marks = {6 + byte: self.source.spell(chr(byte))[-1] for byte in range(33, 127)}
        return marks | dict(enumerate(self._origins.values(), RESERVED))

    def save(self, folder: Path) -> None:
        (folder / SYMBOLS).write_text(json.dumps(self._origins))
        if self.alone:
            self.source.save(folder)

    def load(self, folder: Path) -> None:
        self._adopt(json.loads((folder / SYMBOLS).read_bytes()))
        if self.alone:
            self.source.load(folder)

    def spell(self, text: str) -> list[int]:
        ids: list[int] = []
        for surface, _ in self._surfaces(text) if text else ():
            start = 0
            while start < len(surface):
                ends = range(min(len(surface), start + LONGEST_SYMBOL), start, -1)
                end = next((end for end in ends if surface[start:end] in self._ids), start + 1)
                part, start = surface[start:end], end
                ids += [self._ids[part]] if part in self._ids else [6 + byte for byte in part.encode()]
        return ids

    def spelling(self, token: int) -> bytes:
        return self._bytes[token]

    def decode(self, array: NDArray[Any]) -> str:
        return (
            b"".join(map(self._bytes.__getitem__, array.tolist())).decode(errors="replace").removeprefix(" ")
        )
