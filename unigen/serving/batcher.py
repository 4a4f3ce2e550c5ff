"""Batching across requests: whatever arrives while the model works goes into its next batch."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple

from unigen.composing import Request, Sampling
from unigen.generator import Generator
from unigen.outputs import Output
from unigen.serving.guard import busy

MOST_INPUTS = 256  # a batch takes no further request once it has this many


class Mode(NamedTuple):
    """The options that hold for a whole batch."""

    trace: bool = False
    timestamps: bool = False
    sampling: Sampling | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    items: Sequence[Any]  # what `generate` takes; with none, the job is `size` free samples
    controls: dict[str, Any]
    size: int
    mode: Mode
    done: asyncio.Future[list[Output]]


class Batcher:
    """No request waits for company. A lone batch gets every core; under load each core runs its own."""

    def __init__(self, generator: Generator, max_queue: int, observe: Callable[[int], None]) -> None:
        self.generator, self.max_queue, self.observe = generator, max_queue, observe
        self.queued = self._running = 0  # inputs
        self._waiting: deque[Job] = deque()
        engines = (
            [generator.engine] if generator.task.speaks else generator.engine.apart()
        )  # eSpeak has one state
        self._crowded, self._lanes = replace(generator, engine=engines[0]), len(engines)
        self._threads = ThreadPoolExecutor(self._lanes, "unigen")
        self._workers: list[asyncio.Task[None]] = []

    async def submit(
        self, items: Sequence[Any], controls: dict[str, Any], size: int, mode: Mode
    ) -> list[Output]:
        if self.queued and self.queued + size > self.max_queue:
            raise busy()
        job = Job(items, controls, size, mode, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        self.queued += size
        if self._working < self._lanes:
            self._workers.append(asyncio.create_task(self._work()))
        try:
            return await job.done
        except asyncio.CancelledError:  # its client has gone
            if job in self._waiting:
                self._waiting.remove(job)
                self.queued -= size
            raise

    @property
    def _working(self) -> int:
        self._workers = [worker for worker in self._workers if not worker.done()]
        return len(self._workers)

    def _take(self) -> list[Job]:
        """The oldest request, and others of its mode, up to one worker's share of all that is open."""
        most = min(MOST_INPUTS, (self.queued + self._running) / self._working)
        taken, left, size = list[Job](), deque[Job](), 0
        for job in self._waiting:
            joins = size < max(1, most) and job.mode == self._waiting[0].mode
            (taken if joins else left).append(job)
            size += job.size * joins
        self._waiting = left
        self.queued, self._running = self.queued - size, self._running + size
        self.observe(size)
        return taken

    async def _work(self) -> None:
        while self._waiting:
            jobs = self._take()
            generator = self._crowded if self._working > 1 else self.generator
            results = await asyncio.get_running_loop().run_in_executor(self._threads, _run, generator, jobs)
            for job, result in zip(jobs, results, strict=True):
                self._running -= job.size
                if job.done.cancelled():
                    continue
                if isinstance(result, Exception):
                    job.done.set_exception(result)
                else:
                    job.done.set_result(result)


def _run(generator: Generator, jobs: Sequence[Job]) -> list[list[Output] | Exception]:
    trace, timestamps, sampling = jobs[0].mode
    try:
        if jobs[0].mode != Mode():
            sampling = sampling or generator.sampling
            generator = replace(generator, trace=trace, timestamps=timestamps, sampling=sampling)
    except Exception as error:
        return [error] * len(jobs)
    requests = [_requests(generator, job) for job in jobs]
    answers = iter(_answers(generator, [own for own in requests if isinstance(own, list)]))
    return [next(answers) if isinstance(own, list) else own for own in requests]


def _requests(generator: Generator, job: Job) -> list[Request] | Exception:
    """Each job's on their own, so that none is another's context, and a mistake never reaches a batch."""
    try:
        if not job.items:
            return generator.checked(generator.draws(job.size, **job.controls))
        return generator.checked(generator.requests(job.items, **job.controls))
    except Exception as error:
        return error


def _answers(generator: Generator, jobs: Sequence[list[Request]]) -> list[list[Output] | Exception]:
    """If a batch fails all the same, its halves run apart, until the fault has only its own job."""
    try:
        outputs = generator.stream([*chain.from_iterable(jobs)])
        return [list(islice(outputs, len(own))) for own in jobs]
    except Exception as error:
        if not (half := len(jobs) // 2):
            return [error]
        return _answers(generator, jobs[:half]) + _answers(generator, jobs[half:])
