"""Latency and throughput of generators, from raw input to final text."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

type System = Callable[[Sequence[Any]], object]

WARM_UP = 10
TURN = 25  # inputs that one system takes before the next has its turn


def _seconds(system: System, inputs: Sequence[Any]) -> float:
    start = time.perf_counter()
    system(inputs)
    return time.perf_counter() - start


def latencies(systems: Mapping[str, System], inputs: Sequence[Any]) -> dict[str, dict[str, float]]:
    """Milliseconds for one input at a time. Systems take turns, so that a busy moment slows them alike."""
    times: dict[str, list[float]] = {name: [] for name in systems}
    for system in systems.values():
        for item in inputs[:WARM_UP]:
            system([item])
    for start in range(0, len(inputs), TURN):
        for name, system in systems.items():
            times[name] += [1000 * _seconds(system, [item]) for item in inputs[start : start + TURN]]
    return {
        name: {f"p{rank}_ms": float(np.percentile(taken, rank)) for rank in (50, 95, 99)}
        | {"mean_ms": float(np.mean(taken))}
        for name, taken in times.items()
    }


def throughputs(systems: Mapping[str, System], inputs: Sequence[Any], rounds: int = 3) -> dict[str, float]:
    """Inputs a second when given all at once: the median round, after one to warm up."""
    times = [[_seconds(system, inputs) for system in systems.values()] for _ in range(rounds + 1)]
    return dict(zip(systems, (len(inputs) / np.median(times[1:], axis=0)).tolist(), strict=True))
