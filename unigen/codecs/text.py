"""Text to subword ids and back, without loss."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any

from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from unigen.codecs.framed import LONGEST_PIECE, FramingCodec
from unigen.errors import UserError

FILE = "subwords.model"
SPACE_MARK = "▁"  # SentencePiece writes spaces so, and would read a real one back as a space
RESERVED = 256 + 6  # bytes and special tokens
SMALLEST = 300
MOST_LINES, MOST_CHARACTERS = 500_000, 50_000_000  # SentencePiece holds what it learns from in memory


def _sample(lines: Iterable[str]) -> list[str]:
    """All of them, or a seeded, even sample of at least half the limits; more teaches no better."""
    kept, characters, share, chance = list[str](), 0, 1.0, Random(0)
    for line in lines:
        if chance.random() < share:
            kept.append(line)
            characters += len(line)
            if len(kept) > MOST_LINES or characters > MOST_CHARACTERS:
                kept, share = [own for own in kept if chance.random() < 0.5], share / 2
                characters = sum(map(len, kept))
    return kept


class TextCodec(FramingCodec):
    """Byte-pair subwords with no normalisation. An unseen character is spelt in bytes, never unknown."""

    whole: Sequence[str] = ()
    """Strings that are always a token of their own, in a vocabulary that is yet to be learnt."""

    def __init__(self, vocabulary_size: int, max_tokens: int) -> None:
        self.vocabulary_size = vocabulary_size
        self.max_tokens = max_tokens

    def fit(self, values: Iterable[Any]) -> None:
        if self.vocabulary_size < SMALLEST:
            raise UserError(f"task.vocabulary_size must be at least {SMALLEST}: every byte has an id")
        lines = _sample(line for line in values if line.strip())
        if not lines:
            raise UserError("the training data holds no text to learn a vocabulary from")
        model = io.BytesIO()
        try:
            SentencePieceTrainer.Train(
                sentence_iterator=self._without_rare_characters(lines),
                model_writer=model,
                model_type="bpe",
                vocab_size=self.vocabulary_size,
                hard_vocab_limit=False,
                byte_fallback=True,
                character_coverage=1.0,
                normalization_rule_name="identity",
                remove_extra_whitespaces=False,
                max_sentencepiece_length=LONGEST_PIECE,
                max_sentence_length=2**16,
                pad_id=3,
                control_symbols=["<mask>", "<blank>"],  # control symbols are never matched in text
                user_defined_symbols=list(self.whole),
                num_threads=1,
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            reason = str(error).rpartition("] ")[2]
            raise UserError(f"cannot learn task.vocabulary_size={self.vocabulary_size}: {reason}") from None
        self._open(model.getvalue())

    def _without_rare_characters(self, lines: list[str]) -> Iterator[str]:
        """Characters may fill most of the vocabulary, but not overflow it; the rarest are left to bytes."""
        counts = Counter(chain.from_iterable(lines))
        room = max(1, (self.vocabulary_size - RESERVED) * 3 // 4)
        rare = {ord(character): " " for character, _ in counts.most_common()[room:]}
        return (line.translate(rare) for line in lines)

    def save(self, folder: Path) -> None:
        (folder / FILE).write_bytes(self.pieces.serialized_model_proto())

    def load(self, folder: Path) -> None:
        self._open((folder / FILE).read_bytes())

    def _open(self, model: bytes) -> None:
        self.pieces = SentencePieceProcessor.from_proto(model)
        self.size = len(self.pieces)
        names = ("<pad>", "<unk>", "<s>", "</s>", "<mask>", "<blank>")
        self.pad, self.unknown, self.start, self.end, self.mask, self.blank = map(
            self.pieces.PieceToId, names
        )
        self.padding = self.pad

    def spell(self, text: str) -> list[int]:
        """Where text holds the space mark itself, that and the rest of its word go as bytes."""
        first, *others = text.split(SPACE_MARK)
        ids: list[int] = self.pieces.EncodeAsIds(first)
        for other in others:
            word, space, rest = other.partition(" ")
            spelt = SPACE_MARK + word + (space if not rest else "")
            ids += [self.pieces.PieceToId(f"<0x{byte:02X}>") for byte in spelt.encode()]
            ids += self.pieces.EncodeAsIds(rest)  # its leading space comes back as the dummy prefix
        return ids

    def spelling(self, token: int) -> bytes:
        piece: str = self.pieces.IdToPiece(token)
        if self.pieces.IsByte(token):
            return bytes.fromhex(piece[3:5])  # <0x41>
        return b"" if token in self.special else piece.replace(SPACE_MARK, " ").encode()

    def decode(self, array: NDArray[Any]) -> str:
        return str(self.pieces.DecodeIds(array.tolist()))
