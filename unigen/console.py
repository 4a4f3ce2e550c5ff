"""Messages for the person at the terminal. They go to standard error, which leaves the output to results."""

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def progress_bar() -> Progress:
    """Draws only on a terminal, and prints notes above itself."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal)


def show(value: object) -> str:
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def table(rows: Sequence[Mapping[str, object]]) -> str:
    """Aligned plain text, with the first row's keys as the header."""
    from tabulate import tabulate

    return tabulate(rows, headers="keys", floatfmt=".2f", preserve_whitespace=True)
