"""Several translation directions out of one corpus, one table, or files named by language."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from unigen.errors import UserError


class Direction(NamedTuple):
    source: str
    target: str

    @classmethod
    def parse(cls, text: str) -> Direction:
        """`en-de`, or `en:pt-BR` where a code has a hyphen of its own."""
        codes = text.split(":" if ":" in text else "-")
        if len(codes) != 2 or not all(codes) or codes[0] == codes[1]:
            raise UserError(
                f"data.directions takes pairs of languages, as in [en-de,en:pt-BR]; found {text!r}"
            )
        return cls(*codes)


def file_pairs(paths: Sequence[str], directions: Sequence[Direction]) -> list[tuple[Direction, list[str]]]:
    """The pairs of files that differ only in their ending, which is a direction's two languages."""
    stems: dict[Path, dict[str, str]] = {}
    for path in paths:
        plain = Path(path.removesuffix(".gz"))
        if stems.setdefault(plain.with_suffix(""), {}).setdefault(plain.suffix[1:], path) != path:
            raise UserError(f"{path} is given twice, plain and compressed")
    return [
        (direction, [files[code] for code in direction])
        for direction in directions
        for files in stems.values()
        if {*direction} <= files.keys()
    ]


def aligned_files(paths: Sequence[str], directions: Sequence[Direction]) -> list[tuple[Direction, list[str]]]:
    """The `file_pairs`, which must use every file."""
    pairs = file_pairs(paths, directions)
    used = {path for _, pair in pairs for path in pair}
    if spare := [path for path in paths if path not in used]:
        raise UserError(
            f"{spare[0]} belongs to none of the directions {', '.join(map('-'.join, directions))}; "
            "line-aligned files must share a name and end in their languages, as train.en and train.de do"
        )
    return pairs
