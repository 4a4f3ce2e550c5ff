"""The vocabulary of a generative model from transformers, whole or pruned to what a data set uses."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unigen.codecs.framed import FramingCodec
from unigen.codecs.pretrained import TOKENIZER
from unigen.errors import RowTooLong, UserError

PIECES, FORM, KEPT = "pieces.model", "form.json", "kept.json"
LANGUAGE_CODE = re.compile(">>.*?<<")  # Marian's
LOOSE_SPACE = re.compile(" (?=[.?!,]|n't|'m|'s|'ve|'re)")
PROSE = "On Monday, the 3 sisters took a slow train to Paris; nobody there had expected them. Was it late?"


class Form(NamedTuple):
    """How a model expects one side's text."""

    size: int
    pad: int
    end: int
    room: int  # tokens
    before: str = ""
    after: str = ""
    is_chat: bool = False  # `before` and `after` are its chat template, which has every special token
    trims: bool = False
    is_output: bool = False
    tidies: bool = False  # its tokenizer closes the gap before punctuation and clitics


class HubText(FramingCodec):
    """Ids as the model's own tokenizer gives them. Only an input gets its special tokens."""

    has_vectors = True

    def __init__(self, max_tokens: int, prefix: str = "") -> None:
        self.max_tokens, self.prefix = max_tokens, prefix

    def adopt(self, tokenizer: str, form: Form, pieces: bytes = b"") -> None:
        """`pieces` is a SentencePiece model that cuts text for the tokenizer, as Marian has."""
        from sentencepiece import SentencePieceProcessor
        from tokenizers import Tokenizer

        self._stored, self.form, self._pieces = tokenizer, form, pieces
        self._tokenizer = Tokenizer.from_str(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._cutter = SentencePieceProcessor.from_proto(pieces) if pieces else None
        added = self._tokenizer.get_added_tokens_decoder()
        self._controls = {number: own.content for number, own in added.items() if own.special}
        self.size, self.padding, self.room, self.end = form.size, form.pad, form.room, form.end
        self.pad = self.unknown = self.start = self.mask = self.blank = form.pad

    def fit(self, values: Iterable[Any]) -> None:
        raise UserError("this vocabulary needs the model that it came with, as init=hf:NAME")

    def save(self, folder: Path) -> None:
        (folder / TOKENIZER).write_text(self._stored, encoding="utf-8")
        (folder / FORM).write_text(json.dumps(self.form._asdict()))
        if self._pieces:
            (folder / PIECES).write_bytes(self._pieces)

    def load(self, folder: Path) -> None:
        self.adopt(
            (folder / TOKENIZER).read_text(encoding="utf-8"),
            Form(**json.loads((folder / FORM).read_bytes())),
            (folder / PIECES).read_bytes() if (folder / PIECES).exists() else b"",
        )

    def spell(self, text: str) -> list[int]:
        form, text = self.form, self.prefix + text
        if form.is_chat and (control := next((own for own in self._controls.values() if own in text), None)):
            raise UserError(f"the text holds {control}, which the model would take for a control token")
        text, framed = text.strip() if form.trims else text, not (form.is_chat or form.is_output)
        if self._cutter:
            code = LANGUAGE_CODE.match(text)
            cut = [code[0]] if code else []
            cut += self._cutter.encode(text[code.end() if code else 0 :], out_type=str)
            return list(self._tokenizer.encode(cut, is_pretokenized=True, add_special_tokens=framed).ids)
        return list(self._tokenizer.encode(form.before + text + form.after, add_special_tokens=framed).ids)

    def encode(self, value: Any) -> NDArray[np.int64]:
        if len(ids := super().encode(value)) > self.room:
            raise RowTooLong(f"the text has more than the {self.room} tokens that the model takes; split it")
        return ids

    def probe(self, tokens: int) -> NDArray[np.int64]:
        """Real text, since an engine learns from it how large each layer's inputs are."""
        if not self.has_vectors:
            return super().probe(tokens)
        return np.resize(np.array(self._tokenizer.encode(PROSE).ids, np.int64), tokens)

    def too_long(self) -> RowTooLong:
        error = super().too_long()
        return error if self.max_tokens < self.room else RowTooLong(f"{error}: the model takes {self.room}")

    def decode(self, array: NDArray[Any]) -> str:
        text = str(self._tokenizer.decode(array.tolist()))
        text = LOOSE_SPACE.sub("", text.replace(" ' ", "'")) if self.form.tidies else text
        return text.strip() if self.form.trims else text

    def sketch(self, ids: NDArray[Any]) -> str:
        return self.decode(ids) if self.has_vectors else super().sketch(ids)

    @cached_property
    def _bytes(self) -> dict[str, int]:
        """What each letter of a byte-level vocabulary stands for; empty for any other."""
        from tokenizers import decoders, pre_tokenizers

        if not isinstance(self._tokenizer.decoder, decoders.ByteLevel):
            return {}
        letters = sorted(pre_tokenizers.ByteLevel.alphabet())
        plain = [ord(letter) for letter in letters if ord(letter) < 256]
        return dict(zip(letters, plain + sorted({*range(256)} - {*plain}), strict=True))

    def spelling(self, token: int) -> bytes:
        piece = "" if token in self._controls else self._tokenizer.id_to_token(token) or ""
        if self._bytes and self._bytes.keys() >= set(piece):
            return bytes(map(self._bytes.__getitem__, piece))
        if byte := re.fullmatch("<0x(..)>", piece):
            return bytes.fromhex(byte[1])
        return piece.replace("▁", " ").encode()


class PrunedText(HubText):
    """The teacher's pieces that the targets use, after special tokens of our own."""

    has_vectors = False
    kept: Sequence[int] = ()
    """The teacher's id of each ordinary token."""

    @property
    def is_unfitted(self) -> bool:
        return not self.kept

    def fit(self, values: Iterable[Any]) -> None:
        if not hasattr(self, "form"):
            super().fit(values)
        self._keep(sorted({token for text in values for token in HubText.spell(self, text)}))

    def _keep(self, kept: Sequence[int]) -> None:
        self.pad, self.unknown, self.start, self.end, self.mask, self.blank = range(6)
        self.kept, self.size, self.padding = kept, 6 + len(kept), 0
        self._ids = {token: number for number, token in enumerate(kept, 6)}

    def save(self, folder: Path) -> None:
        super().save(folder)
        (folder / KEPT).write_text(json.dumps(self.kept))

    def load(self, folder: Path) -> None:
        super().load(folder)
        if (folder / KEPT).exists():
            self._keep(json.loads((folder / KEPT).read_bytes()))

    def spell(self, text: str) -> list[int]:
        try:
            return [self._ids[token] for token in super().spell(text)]
        except KeyError as error:
            piece = self._tokenizer.id_to_token(error.args[0])
            raise UserError(f"the model's pruned vocabulary has no {piece!r}") from None

    def decode(self, array: NDArray[Any]) -> str:
        return super().decode(np.array([self.kept[token - 6] for token in array.tolist() if token >= 6]))

    def spelling(self, token: int) -> bytes:
        return super().spelling(self.kept[token - 6]) if token >= 6 else b""


HUB_TARGETS = {"transformers": HubText, "pruned": PrunedText}
"""The target's codec, by `task.vocabulary`."""
