"""What the benchmark's parts share: cached folders, interleaved rounds, memory and tables."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from unigen.console import table
from unigen.engines.processor import processor_name, usable_cores
from unigen.storage import drafting

type Table = list[dict[str, object]]


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """An empty folder that becomes `folder` once it is complete."""
    with drafting(folder) as draft:
        draft.mkdir()
        yield draft


def machine() -> str:
    return f"{usable_cores()} cores of {processor_name()}"


def across[Item](items: Sequence[Item], count: int) -> Sequence[Item]:
    """At most `count`, evenly spaced."""
    return items[:: max(1, len(items) // count)][:count]


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def in_turns[Name](jobs: Mapping[Name, Callable[[], object]], rounds: int) -> dict[Name, list[float]]:
    """Each job's seconds in each round. They take turns, so that a busy moment slows them alike."""
    times = [[seconds(job) for job in jobs.values()] for _ in range(rounds)]
    return dict(zip(jobs, map(list, zip(*times, strict=True)), strict=True))


def spread(times: Sequence[float]) -> float:
    """From the quickest to the slowest, in percent of the median."""
    return 100 * (max(times) - min(times)) / median(times)


def peak_megabytes(status: str) -> float:
    """From the text of Linux's `/proc/PID/status`. A child's `getrusage` would start at its parent's peak."""
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024


def status_of(process: int | str = "self") -> str:
    return Path(f"/proc/{process}/status").read_text()


def models_table(
    results: Mapping[str, Mapping[str, Any]], headers: Mapping[str, str], formats: str | Sequence[str]
) -> str:
    """Markdown from `comparison.measure`'s results: the keys of `headers`, and then the times."""
    from tabulate import tabulate

    rows = [
        [label, *(row[key] for key in headers), row["mean_ms"], 1000 / row["inputs_per_second"]]
        for label, row in results.items()
    ]
    return tabulate(
        rows, ["Model", *headers.values(), "Batch 1, ms", "Batched, ms"], "github", floatfmt=formats
    )


def show(title: str, rows: Table) -> None:
    print(f"\n{title}\n{table(rows)}", flush=True)
