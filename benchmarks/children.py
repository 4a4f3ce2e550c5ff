"""The processes that benchmarks start."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

from unigen.config import Options
from unigen.errors import UserError

UNIGEN = (sys.executable, "-m", "unigen")

type Ask = Callable[..., Any]


class Server(NamedTuple):
    pid: int
    port: int


@contextmanager
def serving(
    checkpoint: str | Path, unigen: Sequence[str | Path] = UNIGEN, **options: Any
) -> Iterator[Server]:
    """`unigen serve` on the loopback address, once it has warmed up. The options are `Popen`'s."""
    options.setdefault("env", {name: own for name, own in os.environ.items() if name != "UNIGEN_API_KEY"})
    command = [*unigen, "serve", f"checkpoint={checkpoint}", "port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            said = ""
            while not (address := re.search(r"^Serving .*:(\d+)$", said, re.MULTILINE)):
                if not (line := process.stderr.readline()):
                    raise UserError(f"unigen serve failed: {said}")
                said += line
            while not _is_healthy(port := int(address[1])):
                time.sleep(0.05)
            yield Server(process.pid, port)
        finally:
            process.terminate()


def _is_healthy(port: int) -> bool:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200


@contextmanager
def fairseq_worker(python: str, spec: Options) -> Iterator[Ask]:
    """Start `fairseq_peer.py`, and yield a function that sends its keyword arguments as a request."""
    command = [python, "-I", str(Path(__file__).with_name("fairseq_peer.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(**request: object) -> Any:
            print(json.dumps(request), file=process.stdin, flush=True)
            if not (reply := process.stdout.readline()):
                raise UserError("the fairseq worker stopped; its message is above")
            return json.loads(reply)

        print(json.dumps(spec), file=process.stdin, flush=True)
        yield ask
