"""`unigen generate`."""

import json
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TextIO

from unigen.cli.arguments import parse_with_loading
from unigen.cli.inputs import read_inputs
from unigen.config import Options
from unigen.console import note
from unigen.errors import UserError
from unigen.generator import Output
from unigen.loading import load_generator
from unigen.storage import replacing
from unigen.streams import Example


@dataclass(frozen=True, kw_only=True, slots=True)
class GenerateConfig:
    checkpoint: str
    input: str
    output: str | None = None
    overwrite: bool = False
    format: Literal["text", "jsonl"] = "text"


def generate(arguments: Sequence[str]) -> int:
    config, loading = parse_with_loading(GenerateConfig, arguments)
    refused = 0
    with _destination(config) as destination:
        generator = load_generator(config.checkpoint, loading)
        waiting: deque[tuple[str, Any]] = deque()

        def requests() -> Iterator[Example | UserError]:
            for origin, item in read_inputs(config.input, generator):
                waiting.append((origin, item))
                yield item if isinstance(item, UserError) else generator.task.request(item)

        typed = config.input == "-" and sys.stdin.isatty()
        for output in generator.stream(requests(), at_once=typed):
            origin, item = waiting.popleft()
            if output.error:
                refused += 1
                note(f"error: {origin}: {output.error.removeprefix(f'{origin}: ')}")
            if output.unfinished:
                note(f"{origin}: the model had not finished when the output reached its length limit")
            if config.format == "jsonl":
                print(json.dumps(_row(output, item), ensure_ascii=False), file=destination)
            else:
                for number, canvas in enumerate(output.trace, start=1):
                    note(f"{origin} pass {number}: {canvas}")
                print(output.text.replace("\r", " ").replace("\n", " "), file=destination)
    if refused:
        note(f"error: refused inputs, whose outputs are empty: {refused}")
    return 2 if refused else 0


def _row(output: Output, item: Any) -> Options:
    row = {"output": output.text, "confidence": round(output.confidence, 4), "passes": output.passes}
    extras = {"trace": output.trace, "unfinished": output.unfinished, "error": output.error}
    path = {"input": str(item)} if isinstance(item, Path) else {}
    return path | row | {key: value for key, value in extras.items() if value}


@contextmanager
def _destination(config: GenerateConfig) -> Iterator[TextIO]:
    if config.output in (None, "-"):
        yield sys.stdout
        return
    path = Path(config.output).resolve()
    if path.exists() and not path.is_file():  # a device or a pipe is written to, not replaced
        with path.open("w", encoding="utf-8") as file:
            yield file
        return
    if path.exists() and not config.overwrite:
        raise UserError(f"{config.output} exists; add overwrite=true to replace it")
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        yield file
