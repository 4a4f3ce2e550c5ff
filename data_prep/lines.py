"""The lines of a corpus's index or table."""

from collections.abc import Iterator
from pathlib import Path

from unigen.data.lines import read_lines


def filled_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its origin, such as `metadata.csv:12`."""
    return ((f"{path}:{number}", line) for number, line in enumerate(read_lines(path), 1) if line.strip())
