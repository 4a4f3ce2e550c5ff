"""Latency and throughput of generators, from raw input to final text."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from unigen.generator import Generator

type System = Callable[[Sequence[Any]], object]
type Clock = Callable[[Sequence[Any]], Sequence[float]]
"""Runs inputs one at a time, and returns the seconds that each took. It may ask another process."""

WARM_UP = 10
TURN = 25  # inputs that one system takes before the next has its turn


def system_of(generator: Generator) -> System:
    return lambda requests: list(generator.stream(requests))


def _seconds(system: System, inputs: Sequence[Any]) -> float:
    start = time.perf_counter()
    system(inputs)
    return time.perf_counter() - start


def clock(system: System) -> Clock:
    return lambda inputs: [_seconds(system, [item]) for item in inputs]


def latencies(
    systems: Mapping[str, System], inputs: Sequence[Any], **turns: int
) -> dict[str, dict[str, float]]:
    """Milliseconds for one input at a time."""
    return take_turns({name: clock(system) for name, system in systems.items()}, inputs, **turns)


def take_turns(
    clocks: Mapping[str, Clock], inputs: Sequence[Any], *, warm_up: int = WARM_UP, turn: int = TURN
) -> dict[str, dict[str, float]]:
    """Each clock's latencies, in milliseconds. They take turns, so that a busy moment slows them alike."""
    times: dict[str, list[float]] = {name: [] for name in clocks}
    for run in clocks.values():
        run(inputs[:warm_up])
    for start in range(0, len(inputs), turn):
        for name, run in clocks.items():
            times[name] += [1000 * seconds for seconds in run(inputs[start : start + turn])]
    return {
        name: {f"p{rank}_ms": float(np.percentile(taken, rank)) for rank in (50, 95, 99)}
        | {"mean_ms": float(np.mean(taken))}
        for name, taken in times.items()
    }


def throughputs(systems: Mapping[str, System], inputs: Sequence[Any], rounds: int = 3) -> dict[str, float]:
    """Inputs a second when given all at once: the median round, after one to warm up."""
    times = [[_seconds(system, inputs) for system in systems.values()] for _ in range(rounds + 1)]
    return dict(zip(systems, (len(inputs) / np.median(times[1:], axis=0)).tolist(), strict=True))
