"""One output from several runs of the model: a request's pieces, or its samples."""

import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from statistics import fmean
from typing import NamedTuple

from unigen.decoders.sampling import DRAW, Draw
from unigen.errors import UserError
from unigen.outputs import Output
from unigen.streams import Example
from unigen.task import Piece, Task

type Request = Example | UserError
type Run = Callable[[Iterable[Request]], Iterator[Output]]

TEMPERATURE, TOP_P = 0.8, 0.95


class Sampling(NamedTuple):
    samples: int | None = None  # None is one, for a model that only samples
    seed: int = 0
    temperature: float = TEMPERATURE
    top_p: float = TOP_P

    def draw(self, request: Example, number: int) -> Example:
        """An input's draws follow from the seed and its text, so that its neighbours do not matter."""
        source = request.get("source")
        own = zlib.crc32(source.encode(errors="replace")) if isinstance(source, str) else 0
        return {**request, DRAW: Draw((self.seed, own, number), self.temperature, self.top_p)}


def _grouped(
    run: Run,
    requests: Iterable[Request],
    split: Callable[[Example], Sequence[Example]],
    join: Callable[[Example, Sequence[Output]], Output],
) -> Iterator[Output]:
    waiting: deque[tuple[Request, int]] = deque()

    def pieces() -> Iterator[Request]:
        for request in requests:
            own: Sequence[Request] = [request] if isinstance(request, UserError) else split(request)
            waiting.append((request, len(own)))
            yield from own

    outputs = run(pieces())
    for first in outputs:
        request, count = waiting.popleft()
        own = [first, *islice(outputs, count - 1)]
        refusal = next((output for output in own if output.error), None)
        yield first if isinstance(request, UserError) else refusal or join(request, own)


def in_pieces(task: Task, run: Run, requests: Iterable[Request]) -> Iterator[Output]:
    def join(request: Example, outputs: Sequence[Output]) -> Output:
        text, details, target = task.join(request, [Piece(own.values, own.confidence) for own in outputs])
        return Output(
            text,
            fmean(own.confidence for own in outputs),
            sum(own.passes for own in outputs),
            {"target": text if target is None else target},
            [canvas for own in outputs for canvas in own.trace],
            any(own.unfinished for own in outputs),
            details=details,
            pieces=[canvas for own in outputs for canvas in own.pieces],
        )

    return _grouped(run, requests, task.split, join)


def sampled(run: Run, sampling: Sampling, requests: Iterable[Request]) -> Iterator[Output]:
    """A request that has its draw already is one sample."""

    def split(request: Example) -> list[Example]:
        return (
            [request]
            if DRAW in request
            else [sampling.draw(request, n) for n in range(sampling.samples or 1)]
        )

    def join(request: Example, outputs: Sequence[Output]) -> Output:
        if DRAW in request or not sampling.samples:
            return outputs[0]
        passes, samples = sum(own.passes for own in outputs), [own.text for own in outputs]
        return replace(outputs[0], passes=passes, samples=samples, cut=any(own.cut for own in outputs))

    return _grouped(run, requests, split, join)
