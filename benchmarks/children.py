"""The processes that benchmarks start."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unigen.config import Options
from unigen.errors import UserError

type Ask = Callable[..., Any]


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
