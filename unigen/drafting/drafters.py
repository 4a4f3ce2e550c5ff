"""The drafters that need no network of their own."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import ClassVar

from unigen.codecs.base import TokenCodec
from unigen.drafting.tree import Guess
from unigen.drafting.writing import Writer
from unigen.engine import Engine, Stage
from unigen.errors import UserError
from unigen.streams import Array, Example, Stream

LONGEST_MATCH, CANDIDATES = 6, 32  # tokens that are compared; places of the last token that are tried


class Drafter(ABC):
    """A wrong guess costs only time. One drafter serves many batches at once, so a row has its notes."""

    stages: ClassVar[tuple[Stage, ...]] = ()

    def begin(self, engine: Engine, rows: Sequence[Writer], memory: Stream) -> None:  # noqa: B027
        """Called once for each batch, with the encoder's output."""

    @abstractmethod
    def propose(self, engine: Engine, rows: Sequence[Writer]) -> Iterable[Sequence[Guess]]:
        """For each open row, the guesses for its next token."""

    def rehearse(self, engine: Engine, memory: Stream, states: Array) -> None:  # noqa: B027
        """Run every stage, given a decoder state for each row."""


class Passage:
    """Tokens that an output may repeat."""

    def __init__(self, name: str, tokens: list[int]) -> None:
        self.name, self.tokens, self.indexed = name, tokens, 0
        self.places: dict[int, list[int]] = defaultdict(list)
        self.cursor, self.seen = 0, 2**31
        """Where the last match ended, and how long the output was then."""

    def _from(self, place: int, matched: int) -> list[Guess]:
        if place >= len(self.tokens):
            return []
        further = partial(self._from, place + 1, min(max(matched, 0) + 1, LONGEST_MATCH))
        return [Guess(self.tokens[place], (self.name, matched), max(matched, 1) / 7, further)]

    def after(self, written: Sequence[int]) -> list[Guess]:
        """What follows the longest match of the output's end. With no good one, what follows the last."""
        tokens = self.tokens
        for place in range(self.indexed, len(tokens) - 1):
            self.places[tokens[place]].append(place + 1)
        for token in written[self.seen :]:
            self.cursor += tokens[self.cursor : self.cursor + 1] == [token]
        self.seen = len(written)
        self.indexed, best = max(0, len(tokens) - 1), (0, 0, 0)
        for end in self.places.get(written[-1], [])[-CANDIDATES:]:
            size, most = 1, min(LONGEST_MATCH, end, len(written))
            while size < most and tokens[end - 1 - size] == written[-1 - size]:
                size += 1
            best = max(best, (size, -abs(end - self.cursor), end))
        size, _, end = best
        if not size:  # the output has added a token, or changed one
            return self._from(self.cursor, 0) + self._from(self.cursor + 1, -1)
        self.cursor = end
        return self._from(end, size)


class Repeater(Drafter):
    """Goes on as one of a row's passages does. `begin` leaves them in the row's notes."""

    def __init__(self, codec: TokenCodec) -> None:
        self.codec = codec

    def passages(self, name: str, text: object, row: Writer) -> list[Passage]:
        """One, or none for what is not text or cannot be encoded."""
        if isinstance(text, str):
            with suppress(UserError):
                return [Passage(name, [*self.codec.encode(text).tolist(), row.rules.ends[0]])]
        return []

    def propose(self, engine: Engine, rows: Sequence[Writer]) -> Iterable[Sequence[Guess]]:
        return ([guess for own in row.notes[self] for guess in own.after(row.tokens)] for row in rows)


class Copy(Repeater):
    """Goes on as the input does, or as the output itself did before."""

    def begin(self, engine: Engine, rows: Sequence[Writer], memory: Stream) -> None:
        for row in rows:
            source = row.request.get("source") if row.rules.opening else None  # a prompt is in `tokens`
            row.notes[self] = [Passage("itself", row.tokens), *self.passages("copy", source, row)]


class Outside(Repeater):
    """Goes on as another model's whole output does. The two need not share a vocabulary."""

    def __init__(self, codec: TokenCodec, write: Callable[[Sequence[Example]], Iterable[str]]) -> None:
        super().__init__(codec)
        self.write = write

    def begin(self, engine: Engine, rows: Sequence[Writer], memory: Stream) -> None:
        for row, text in zip(rows, self.write([row.request for row in rows]), strict=True):
            row.notes[self] = self.passages("checkpoint", text.capitalize() if text.isupper() else text, row)


class Jacobi(Drafter):
    """What the last pass predicted past the end of what it settled; at first, the last token again."""

    def _from(self, tokens: Sequence[int], known: int, place: int = 0) -> list[Guess]:
        further = partial(self._from, tokens, known, place + 1)
        return [Guess(tokens[min(place, len(tokens) - 1)], ("jacobi", place < known), 0.3, further)]

    def propose(self, engine: Engine, rows: Sequence[Writer]) -> Iterable[Sequence[Guess]]:
        return (self._from(row.unreached or row.tokens[-1:], len(row.unreached)) for row in rows)
