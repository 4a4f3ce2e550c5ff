"""Reading the ARPA files that KenLM and SRILM write."""

import math
import re
from array import array
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from unigen.data.lines import read_lines
from unigen.errors import UserError
from unigen.ngrams.table import Ngrams

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
OPENING = "\\data\\"
PREAMBLE = 100  # lines of comments that may come first, in a file whose name does not say that it is ARPA
NEVER = -99.0  # the format's logarithm of zero


def is_arpa(path: Path) -> bool:
    if path.name.lower().removesuffix(".gz").endswith(".arpa"):
        return True
    return any(line.strip() == OPENING for line in islice(read_lines(path), PREAMBLE))


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.number = 0
        self.lines = self._lines()
        self.ids: dict[str, int] = {}

    def _lines(self) -> Iterator[str]:
        for self.number, line in enumerate(read_lines(self.path), 1):  # noqa: B020
            if line := line.strip(" \t"):
                yield line
        raise UserError(f"{self.path}: not a whole ARPA file, which runs from {OPENING} to \\end\\")

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.path}:{self.number}: {problem}")

    def header(self) -> list[int]:
        """The number of n-grams of each order."""
        while next(self.lines) != OPENING:
            pass
        sizes: list[int] = []
        while (line := next(self.lines)) != "\\1-grams:" or not sizes:
            if not (match := re.fullmatch(rf"ngram\s+{len(sizes) + 1}\s*=\s*(\d+)", line)):
                raise self.error(f"expected `ngram {len(sizes) + 1}=COUNT`")
            sizes.append(int(match[1]))
        return sizes

    def section(self, order: int, size: int, closing: str) -> tuple[array[int], array[float], array[float]]:
        """The words' ids, the log-probabilities and the back-off weights of one order, in base 10."""
        symbols, values, backoffs, ids = array("i"), array("f"), array("f"), self.ids
        while (line := next(self.lines)) != closing:
            fields = [field for field in line.replace("\t", " ").split(" ") if field]  # ASCII spaces only
            try:
                value, backoff = float(fields[0]), float(fields[-1]) if len(fields) == order + 2 else 0.0
            except ValueError:
                value = backoff = math.nan
            if not (order < len(fields) <= order + 2 and value + backoff < math.inf):
                raise self.error(f"expected a number, {order} word(s) and an optional number; or {closing}")
            if order == 1 and ids.setdefault(fields[1], len(values)) != len(values):
                raise self.error(f"the word {fields[1]!r} is listed twice")
            try:
                symbols.extend([ids[word] for word in fields[1 : order + 1]])
            except KeyError as error:
                raise self.error(f"the word {error} is not among the 1-grams") from None
            values.append(max(value, NEVER))
            backoffs.append(max(backoff, NEVER))
        if len(values) != size:
            raise self.error(f"the header promises {size} {order}-grams, but there are {len(values)}")
        return symbols, values, backoffs


def read_arpa(path: Path) -> Ngrams:
    reader = _Reader(path)
    sizes = reader.header()
    all_keys, log_probabilities, all_backoffs = [], [], []
    for order, size in enumerate(sizes, 1):
        closing = "\\end\\" if order == len(sizes) else f"\\{order + 1}-grams:"
        symbols, values, backoffs = reader.section(order, size, closing)
        if order == 1:
            _complete(reader, symbols, values, backoffs)
        grams, words = np.asarray(symbols).reshape(-1, order), list(reader.ids)
        keys, first_node = grams[:, 0].astype(np.int64), 1
        for column, shorter in enumerate(all_keys, 1):
            places = np.searchsorted(shorter, keys)
            if (lacking := np.append(shorter, -1)[places] != keys).any():
                gram = " ".join(words[symbol] for symbol in grams[lacking.argmax()])
                raise UserError(f"{path}: {gram!r} is listed, but its first {column} words are not")
            keys, first_node = (
                (first_node + places) * len(words) + grams[:, column],
                first_node + len(shorter),
            )
        rising = np.argsort(keys, kind="stable")
        all_keys.append(keys[rising])
        log_probabilities.append(np.asarray(values)[rising] * math.log(10))
        all_backoffs.append(np.asarray(backoffs)[rising] * math.log(10))
    return Ngrams.join(all_keys, log_probabilities, all_backoffs[:-1], list(reader.ids))


def _complete(reader: _Reader, symbols: array[int], values: array[float], backoffs: array[float]) -> None:
    """SRILM lists no unknown word by default; it is then as likely as the rarest word."""
    if START not in reader.ids or END not in reader.ids:
        raise reader.error(f"the 1-grams must include {START} and {END}")
    if UNKNOWN not in reader.ids and UNKNOWN.upper() not in reader.ids:
        symbols.append(reader.ids.setdefault(UNKNOWN, len(values)))
        values.append(min((value for value in values if value > NEVER), default=NEVER))
        backoffs.append(0.0)
