"""Drafts from what followed the same few tokens in the user's past outputs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import msgspec

from unigen.drafting.drafters import Drafter
from unigen.drafting.tree import Guess
from unigen.drafting.writing import Writer
from unigen.engine import Engine

FILE = "ngrams.msgpack"
LONGEST, FOLLOWERS, GRADES = 3, 2, 10  # tokens of context; guesses after one; steps of a share

type Table = dict[tuple[int, ...], list[tuple[int, int]]]
"""After each context, its commonest followers, each with its share in `GRADES`."""


def save_ngrams(outputs: Iterable[Sequence[int]], folder: Path) -> None:
    counts: dict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
    for tokens in outputs:
        for place, token in enumerate(tokens):
            for size in range(bool(place), min(place, LONGEST) + 1):  # the empty context begins an output
                counts[tuple(tokens[place - size : place])][token] += 1
    table = {
        context: [(token, GRADES * count // (own.total() + 1)) for token, count in own.most_common(FOLLOWERS)]
        for context, own in counts.items()
        if len(context) < LONGEST or own.total() > 1
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / FILE).write_bytes(msgspec.msgpack.encode(table))


class Ngrams(Drafter):
    def __init__(self, folder: Path) -> None:
        self.table = msgspec.msgpack.decode((folder / FILE).read_bytes(), type=Table)

    def _after(self, context: tuple[int, ...]) -> list[Guess]:
        for size in range(len(context), bool(context) - 1, -1):
            if followers := self.table.get(context[len(context) - size :]):
                return [
                    Guess(
                        token,
                        (size, grade),
                        grade / GRADES,
                        partial(self._after, (*context, token)[-LONGEST:]),
                    )
                    for token, grade in followers
                ]
        return []

    def propose(self, engine: Engine, rows: Sequence[Writer]) -> Iterable[Sequence[Guess]]:
        return (self._after(tuple(row.tokens[max(row.begun, len(row.tokens) - LONGEST) :])) for row in rows)
