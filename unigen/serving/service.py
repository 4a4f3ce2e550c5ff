"""One generator as a service: from a request's values to its outputs."""

import asyncio
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.json import encode
from starlette.exceptions import HTTPException

from unigen.codecs.recordings import opened
from unigen.errors import UserError
from unigen.generator import Generator
from unigen.outputs import Output
from unigen.serving.batcher import Batcher, Mode
from unigen.serving.guard import Metrics
from unigen.serving.limits import Limits

BLOCK = 2**16  # frames
LONGEST_TEXT = 1_000_000  # bytes in one request


def seconds_of(recordings: Sequence[bytes], most: float) -> float:
    """Samples are counted where a header could understate them. An unreadable one is refused later, alone."""
    total = 0.0
    for recording in recordings:
        try:
            with opened(recording) as (rate, frames, read, is_bounded):
                if is_bounded:
                    total += frames / rate
                else:
                    while total <= most and (count := len(read(BLOCK))):
                        total += count / rate
        except UserError:
            continue
    if total > most:
        raise HTTPException(413, f"the audio is longer than max_audio_seconds={most:g}")
    return total


class Service:
    def __init__(self, generator: Generator, name: str, limits: Limits) -> None:
        self.generator, self.name, self.limits, self.metrics = generator, name, limits, Metrics()
        self.reads = generator.codecs["source"].kind if "source" in generator.codecs else None
        if self.reads not in (None, "tokens", "audio", "image"):  # its inputs might be paths
            raise UserError(f"serve takes text, recordings and pictures, and this model reads {self.reads}")
        self.batcher = Batcher(generator, limits.max_queue, self.metrics.batches.observe)
        self.metrics.queued.set_function(lambda: self.batcher.queued)
        self.is_ready = False

    async def warm_up(self) -> None:
        """Build the stages that a request could need, and run one input and then a batch."""
        await asyncio.to_thread(self.generator.prepare_everything)
        noise = np.random.default_rng(0)
        media = {"audio": (noise.normal(0, 0.1, 16_000), 16_000), "image": np.zeros((8, 8, 3), np.uint8)}
        chosen = {name: own[0] for name, own in self.generator.task.choices().items() if own}
        item = {"source": media.get(self.reads or "", "Warm up."), **chosen}
        for counts in ([1], [4], [1, 1]):  # requests side by side run on sessions of their own
            inputs = [] if self.generator.task.is_sampled else [item]
            await asyncio.gather(
                *(self.batcher.submit(inputs * count, {}, count, Mode()) for count in counts)
            )
        self.is_ready = True

    async def hear(self, recordings: Sequence[bytes]) -> float:
        return await asyncio.to_thread(seconds_of, recordings, self.limits.max_audio_seconds)

    def admit(self, inputs: int, mode: Mode) -> int:
        """What a request counts for in the queue, or its refusal."""
        if not self.is_ready:
            raise HTTPException(503, "the model is warming up", {"Retry-After": "1"})
        sampling, most = mode.sampling or self.generator.sampling, self.limits.max_inputs
        if (size := max(inputs, 1) * ((sampling and sampling.samples) or 1)) > most:
            raise HTTPException(413, f"{size} inputs and samples are more than max_inputs={most}")
        return size

    async def run(self, items: Sequence[Any], controls: dict[str, Any], mode: Mode) -> list[Output]:
        size = self.admit(len(items), mode)
        try:
            text = encode([items if self.reads in (None, "tokens") else [], controls])
        except UnicodeEncodeError:
            raise HTTPException(400, "the text holds half a character") from None
        if len(text) > LONGEST_TEXT:
            raise HTTPException(413, f"a request may have {LONGEST_TEXT:,} bytes of text")
        try:
            return await self.batcher.submit(items, controls, size, mode)
        except UserError as error:
            raise HTTPException(400, str(error)) from None

    async def one(self, item: Any, mode: Mode) -> Output:
        (output,) = await self.run([item], {}, mode)
        if output.error:
            raise HTTPException(400, output.error)
        return output
