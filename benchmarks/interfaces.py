"""One checkpoint behind each way of calling it. Each takes a workload, and returns what it wrote."""

import base64
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.children import Server, serving
from benchmarks.measuring import peak_megabytes, status_of
from benchmarks.workloads import Workload
from unigen.errors import UserError
from unigen.generator import Generator

REPORTING = """
import atexit, pathlib, sys
from unigen.cli.main import main
atexit.register(lambda: sys.stderr.write(pathlib.Path("/proc/self/status").read_text()))
main()
"""

type Call = Callable[[], list[str]]
"""Whatever a user would have at hand, such as a file or a request's body, is made before this is timed."""


class Python:
    def __init__(self, generator: Generator) -> None:
        self.generator = generator

    def call(self, work: Workload) -> Call:
        return lambda: [output.text for output in self.generator.generate(work.items)]

    def peak(self) -> float:
        return peak_megabytes(status_of())


class CommandLine:
    """A whole process for each call."""

    def __init__(self, folder: Path, scratch: Path, *, speaks: bool) -> None:
        self.scratch, self.most = scratch, 0.0
        self.command = [sys.executable, "-c", REPORTING, "generate", f"checkpoint={folder}", "format=jsonl"]
        self.command += [f"output={scratch / 'speech'}", "overwrite=true"] if speaks else []

    def call(self, work: Workload) -> Call:
        table = work.table(self.scratch / f"{len(work.items)}.jsonl")

        def run() -> list[str]:
            done = subprocess.run(
                [*self.command, f"input={table}"], capture_output=True, text=True, check=False
            )
            if done.returncode:
                raise UserError(f"unigen generate failed: {done.stderr.partition('Name:')[0]}")
            self.most = max(self.most, peak_megabytes(done.stderr))
            return [json.loads(line)["output"] for line in done.stdout.split("\n")[:-1]]

        return run

    def peak(self) -> float:
        return self.most


class Http:
    def __init__(self, server: Server, connection: HTTPConnection) -> None:
        self.server, self.connection = server, connection

    def post(self, body: bytes) -> tuple[int, bytes]:
        self.connection.request("POST", "/v1/generate", body, {"Content-Type": "application/json"})
        reply = self.connection.getresponse()
        return reply.status, reply.read()

    def call(self, work: Workload) -> Call:
        items = work.items
        if work.reads in ("audio", "image"):
            items = [{"source": base64.b64encode(Path(own["source"]).read_bytes()).decode()} for own in items]
        body = json.dumps({"inputs": items}).encode()

        def run() -> list[str]:
            try:
                status, content = self.post(body)
            except ConnectionError:  # the server closes a connection that idles during the others' turns
                self.connection.close()
                status, content = self.post(body)
            if status != 200:
                raise UserError(f"unigen serve answered {status}: {content.decode()}")
            return [row["output"] for row in json.loads(content)["outputs"]]

        return run

    def peak(self) -> float:
        return peak_megabytes(status_of(self.server.pid))


@contextmanager
def served(folder: Path) -> Iterator[Http]:
    with serving(folder) as server, closing(HTTPConnection("127.0.0.1", server.port)) as connection:
        yield Http(server, connection)
