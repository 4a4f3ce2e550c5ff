"""A server on the loopback address against the Python call: alone, at a steady rate, and under load.

python -m benchmarks.serving checkpoint=DIR input=FILE [clients=64] [seconds=120] [rate=100]

The clients are in this process and share the cores. Under load, every tenth request is a bad one.
"""

import asyncio
import json
import re
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import uvloop

import unigen
from benchmarks.children import serving
from benchmarks.measuring import machine, status_of
from unigen.cli.arguments import parse, report
from unigen.config import Count, build
from unigen.data.lines import read_lines
from unigen.timing import clock, take_turns, throughputs

BAD = (b"{", b'{"inputs": []}', b'{"inputs": ["a"], "controls": {"draft": "b"}}')


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    checkpoint: str
    input: str
    clients: Count = 64
    seconds: Count = 120
    rate: Count = 100
    """Requests a second, at random moments, for the latency's tail."""


class Client:
    """Bare HTTP on one connection, so that the clients leave the cores to the server."""

    async def open(self, port: int) -> Client:
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", port)
        return self

    async def post(self, body: bytes) -> tuple[int, bytes]:
        head = "POST /v1/generate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        self.writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        header = await self.reader.readuntil(b"\r\n\r\n")
        return int(header[9:12]), await self.reader.readexactly(int(re.search(rb"length: (\d+)", header)[1]))

    async def generate(self, text: str) -> str | None:
        status, content = await self.post(json.dumps({"inputs": [text]}).encode())
        return json.loads(content)["outputs"][0]["output"] if status == 200 else None


def megabytes(pid: int) -> float:
    return int(re.search(r"VmRSS:\s+(\d+)", status_of(pid))[1]) / 1024


async def steady(port: int, texts: Sequence[str], rate: int) -> list[float]:
    """Each time counts from when the request was due."""

    async def one(text: str, due: float) -> float:
        client = idle.pop() if idle else await Client().open(port)
        await client.generate(text)
        idle.append(client)
        return 1000 * (time.perf_counter() - due)

    idle, tasks, start = [], [], time.perf_counter()
    for number, offset in enumerate(np.random.default_rng(0).exponential(1 / rate, 20 * rate).cumsum()):
        await asyncio.sleep(start + offset - time.perf_counter())
        idle[:] = [own for own in idle if not own.reader.at_eof()]
        tasks.append(
            asyncio.create_task(one(texts[number % len(texts)], min(start + offset, time.perf_counter())))
        )
    return await asyncio.gather(*tasks)


async def loaded(port: int, pid: int, expected: dict[str, str], config: Config) -> dict[str, float]:
    texts, numbers, end, right = list(expected), count(), time.monotonic() + config.seconds, []

    async def work() -> None:
        client = await Client().open(port)
        while time.monotonic() < end:
            if (number := next(numbers)) % 10 == 9:
                assert (await client.post(BAD[number % len(BAD)]))[0] == 400
            else:
                right.append(await client.generate(text := texts[number % len(texts)]) == expected[text])

    workers = asyncio.gather(*(work() for _ in range(config.clients)))
    await asyncio.sleep(config.seconds / 4)
    early = megabytes(pid)
    await workers
    return {
        "served, a second": len(right) / config.seconds,
        "replies": len(right),
        "that differ": right.count(False),
        "MB after a quarter": early,
        "MB at the end": megabytes(pid),
    }


def main(config: Config) -> None:
    texts, model = [line for line in read_lines(config.input) if line.strip()], unigen.load(config.checkpoint)
    expected = dict(zip(texts, (output.text for output in model.generate(texts)), strict=True))
    with (
        serving(config.checkpoint) as (pid, port),
        asyncio.Runner(loop_factory=uvloop.new_event_loop) as loop,
    ):
        client = loop.run(Client().open(port))

        async def singly(inputs: Sequence[str]) -> list[float]:
            moments = [time.perf_counter()]
            moments += [(await client.generate(text), time.perf_counter())[1] for text in inputs]
            return np.diff(moments).tolist()

        clocks = {"Python": clock(model.generate), "HTTP": lambda own: loop.run(singly(own))}
        results = {
            f"{name}, median ms": own["p50_ms"] for name, own in take_turns(clocks, texts[:500]).items()
        }
        waits = loop.run(steady(port, texts, config.rate))
        results[f"p99 ms at {config.rate} a second"] = float(np.percentile(waits, 99))
        results["offline, a second"] = throughputs({"": model.generate}, texts)[""]
        report(results | loop.run(loaded(port, pid, expected, config)), "text")


if __name__ == "__main__":
    print(machine())
    main(build(Config, parse(sys.argv[1:])))
