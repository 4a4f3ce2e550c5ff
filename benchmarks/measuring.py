"""What the benchmark's parts share: cached folders, interleaved rounds, their spread, and memory."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from unigen.console import table
from unigen.drafts import drafting

type Table = list[dict[str, object]]


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """An empty folder that becomes `folder` once it is complete."""
    with drafting(folder) as draft:
        draft.mkdir()
        yield draft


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


def show(title: str, rows: Table) -> None:
    print(f"\n{title}\n{table(rows)}", flush=True)
