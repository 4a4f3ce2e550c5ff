"""A vocabulary that came with someone else's weights."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor

from unigen.codecs.base import TokenCodec
from unigen.codecs.text import FILE as PIECES
from unigen.errors import RowTooLong, UserError

FILE = "symbols.json"
ROLES = ("pad", "unknown", "start", "end", "mask", "blank")


class SymbolCodec(TokenCodec):
    """Characters, words or subwords with the ids that they had. Text takes their case, if they have one."""

    is_borrowed = True

    def __init__(self, max_tokens: int) -> None:
        self.max_tokens = max_tokens

    def adopt(
        self, symbols: Sequence[str], roles: Mapping[str, int], space: str | None, pieces: bytes = b""
    ) -> None:
        """`roles` gives the ids of the special tokens that `symbols` has; the others get new ids after it.

        `space` is what stands for a space, or None if each symbol is a word. Text is cut by the SentencePiece
        model `pieces` if there is one, and otherwise into characters or words.
        """
        self.symbols, self.roles, self.space, self.pieces = list(symbols), dict(roles), space, pieces
        added = [role for role in ROLES if role not in roles]
        ids = self.roles | {role: number for number, role in enumerate(added, start=len(symbols))}
        self.pad, self.unknown, self.start, self.end, self.mask, self.blank = map(ids.__getitem__, ROLES)
        self.size, self.padding = len(symbols) + len(added), self.pad
        self._ids = {symbol: number for number, symbol in enumerate(symbols) if number not in self.special}
        self._texts = [""] * self.size
        for symbol, number in self._ids.items():
            self._texts[number] = f" {symbol}" if space is None else symbol.replace(space, " ")
        letters = "".join(text for text in self._texts if not text.lstrip().startswith(("<", "[")))
        self._fold = str.upper if letters.isupper() else str.lower if letters.islower() else str
        self._cutter = SentencePieceProcessor.from_proto(pieces) if pieces else None

    def fit(self, values: Iterable[Any]) -> None:
        raise UserError("task.vocabulary=borrowed needs an init= whose vocabulary it can borrow")

    def save(self, folder: Path) -> None:
        stored = {"symbols": self.symbols, "roles": self.roles, "space": self.space}
        (folder / FILE).write_text(json.dumps(stored, ensure_ascii=False), encoding="utf-8")
        if self.pieces:
            (folder / PIECES).write_bytes(self.pieces)

    def load(self, folder: Path) -> None:
        pieces = (folder / PIECES).read_bytes() if (folder / PIECES).exists() else b""
        self.adopt(**json.loads((folder / FILE).read_bytes()), pieces=pieces)

    def _cut(self, text: str) -> Sequence[str]:
        if self._cutter:
            return list(self._cutter.EncodeAsPieces(text))
        if self.space is None:
            return text.split()
        return [self.space if letter == " " else letter for letter in " ".join(text.split())]

    def encode(self, value: Any) -> NDArray[np.int64]:
        if not isinstance(value, str):
            raise UserError(f"expected text, not {type(value).__name__}")
        symbols = self._cut(self._fold(value))
        if len(symbols) > self.max_tokens:
            raise RowTooLong(f"the text has more than task.max_tokens={self.max_tokens} tokens; split it")
        if lacking := next((symbol for symbol in symbols if symbol not in self._ids), None):
            raise UserError(
                f"the model's vocabulary has no {lacking!r}; task.vocabulary=learnt trains a new one"
            )
        return np.array([self._ids[symbol] for symbol in symbols], np.int64)

    def spelling(self, token: int) -> bytes:
        return self._texts[token].encode()

    def decode(self, array: NDArray[Any]) -> str:
        return " ".join("".join(map(self._texts.__getitem__, array.tolist())).split())
