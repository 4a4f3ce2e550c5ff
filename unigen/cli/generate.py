"""`unigen generate`."""

import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TextIO

from unigen.cli.arguments import parse_with_loading
from unigen.cli.control_tables import split_terms
from unigen.cli.inputs import read_inputs, with_drafts
from unigen.config import Options
from unigen.console import note
from unigen.controls import require
from unigen.errors import UserError
from unigen.generator import Output
from unigen.loading import load_generator
from unigen.storage import replacing


@dataclass(frozen=True, kw_only=True, slots=True)
class GenerateConfig:
    checkpoint: str
    input: str
    output: str | None = None
    terms: str = ""
    """Words or phrases that every output must have."""
    draft: str | None = None
    """A file with a line to start from for each input."""
    overwrite: bool = False
    format: Literal["text", "jsonl"] = "text"


def generate(arguments: Sequence[str]) -> int:
    config, loading = parse_with_loading(GenerateConfig, arguments)
    if Path(config.terms).suffix and Path(config.terms).is_file():
        raise UserError(
            f"terms= takes words, not a file; if that name is the term, write terms=[{config.terms}]"
        )
    terms, refused = split_terms(config.terms), 0
    with _destination(config) as destination:
        generator = load_generator(config.checkpoint, loading)
        inputs: Iterable[tuple[str, Any]] = read_inputs(config.input, generator)
        if config.draft:
            require(generator.decoder, ["draft"])
            inputs = with_drafts(inputs, config.input, config.draft)
        waiting: deque[tuple[str, Any]] = deque()

        def items() -> Iterator[Any]:
            for origin, item in inputs:
                waiting.append((origin, item))
                yield item

        typed = config.input == "-" and sys.stdin.isatty()
        for output in generator.stream(generator.requests(items()), terms=terms, at_once=typed):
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
    source = item.get("source") if isinstance(item, Mapping) else item
    path = {"input": str(source)} if isinstance(source, Path) else {}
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
