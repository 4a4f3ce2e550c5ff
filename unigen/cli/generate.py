"""`unigen generate`."""

import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TextIO

from unigen.checkpoint import Checkpoint
from unigen.cli.arguments import parse_with_loading
from unigen.cli.control_tables import split_terms
from unigen.cli.destinations import destination
from unigen.cli.inputs import Document, read_inputs, recording_of, require_input, with_drafts
from unigen.cli.progress import report, show_trace
from unigen.cli.speaking import speaks, write_recordings
from unigen.cli.subtitling import destinations, write_subtitles
from unigen.cluster import led
from unigen.config import Options
from unigen.console import note
from unigen.controls import require
from unigen.data.files import is_table
from unigen.errors import UserError
from unigen.generator import Generator
from unigen.hub import locate
from unigen.outputs import Output, Part, whole
from unigen.spreading import load_shared


@dataclass(frozen=True, kw_only=True, slots=True)
class GenerateConfig:
    checkpoint: str
    """A checkpoint's folder, or `hf:NAME`."""
    input: str = ""
    """A model of the task text_diffusion needs none."""
    column: str | None = None
    """The header of the inputs, where `input` is a table."""
    output: str | None = None
    """A file, by default standard output; a folder for speech, or for several recordings' subtitles."""
    terms: str = ""
    """Words or phrases that an editing or masked model must write, or that a CTC beam favours."""
    draft: str | None = None
    """A file with a line to start from for each input."""
    overwrite: bool = False
    """Replace output files that exist."""
    format: Literal["text", "jsonl", "srt", "vtt"] = "text"


def generate(arguments: Sequence[str]) -> int:
    return led(lambda: _generate(arguments))


def _generate(arguments: Sequence[str]) -> int:
    config, loading = parse_with_loading(GenerateConfig, arguments)
    if Path(config.terms).suffix and Path(config.terms).is_file():
        raise UserError(
            f"terms= takes words, not a file; if that name is the term, write terms=[{config.terms}]"
        )
    if config.input:
        require_input(config.input)  # before any download
    if not config.input:
        refused = _write_samples(config, loading)
    elif speaks(config.checkpoint):
        refused = write_recordings(config, loading)
    elif config.format == "srt" or config.format == "vtt":
        generator, inputs = _open(config, loading | {"timestamps": True})
        listed = [(origin, item) for origin, item in inputs if not isinstance(item, str) or item.strip()]
        overwrite = config.overwrite
        files = destinations(listed, config.input, config.output, config.format, overwrite=overwrite)
        parts = generator.parts(
            generator.requests(item for _, item in listed), terms=split_terms(config.terms)
        )
        refused = write_subtitles(
            parts, [own for own, _ in listed], files, config.format, overwrite=overwrite
        )
    else:
        with destination(config.output, overwrite=config.overwrite) as stream:
            refused = _write_lines(config, *_open(config, loading), stream)
    if refused:
        note(f"error: refused inputs, whose outputs are empty or incomplete: {refused}")
    return 2 if refused else 0


def _write_samples(config: GenerateConfig, loading: Options) -> int:
    """A line for each sample; return how many were refused."""
    if not Checkpoint(locate(config.checkpoint)).task.is_sampled:
        raise UserError("the option input= is required")
    if config.column or config.draft or config.format in ("srt", "vtt"):
        raise UserError("column=, draft= and subtitles need an input=")
    refused = 0
    with destination(config.output, overwrite=config.overwrite) as stream:
        generator = load_shared(config.checkpoint, loading)
        for number, output in enumerate(
            generator.stream(generator.draws(terms=split_terms(config.terms))), 1
        ):
            refused += report(f"sample {number}", Part(output), with_text=True)
            if config.format == "jsonl":
                print(json.dumps(_row(output, None, timed=False), ensure_ascii=False), file=stream)
            else:
                show_trace(f"sample {number}", output.trace)
                print(_one_line(output.text), file=stream, flush=generator.trace)
    return refused


def _one_line(text: str) -> str:
    return text.replace("\r", " ").replace("\n", " ")


def _open(config: GenerateConfig, loading: Options) -> tuple[Generator, Iterable[tuple[str, Any]]]:
    generator = load_shared(config.checkpoint, loading, has_terms=bool(config.terms))
    if generator.timestamps and config.format == "text":
        raise UserError("timestamps=true needs format=jsonl, srt or vtt")
    if generator.sampling and (generator.sampling.samples or 1) > 1 and config.format == "text":
        raise UserError("several samples for an input need format=jsonl")
    if generator.task.keeps_layout and config.format == "text" and Path(config.input).is_dir():
        raise UserError("a folder's documents keep their line breaks, so they need format=jsonl")
    inputs: Iterable[tuple[str, Any]] = read_inputs(config.input, generator, config.column)
    if config.draft:
        require(generator.decoder, ["draft"])
        inputs = with_drafts(inputs, config.input, config.draft)
    return generator, inputs


def _write_lines(
    config: GenerateConfig, generator: Generator, inputs: Iterable[tuple[str, Any]], stream: TextIO
) -> int:
    """A line for each input; return how many were refused."""
    waiting: deque[tuple[str, Any]] = deque()

    def items() -> Iterator[Any]:
        for origin, item in inputs:
            waiting.append((origin, item))
            yield item
            stream.flush()  # the next input may be long in coming

    typed, refused, held = config.input == "-" and sys.stdin.isatty(), 0, list[Part]()
    hears = generator.task.kinds().get("source") == "audio"
    keeps_lines = generator.task.keeps_layout and not (config.column or is_table(config.input))
    shares_screen = stream.isatty() and sys.stderr.isatty()
    requests, terms = generator.requests(items()), split_terms(config.terms)
    for part in generator.parts(requests, terms=terms, at_once=typed, lasting=config.input != "-"):
        origin, item = waiting.popleft() if part.last else waiting[0]
        refused += report(origin, part, with_text=True)
        if config.format == "jsonl" or stream is not sys.stdout:  # a file never gets half a recording's text
            held.append(part)
            if not part.last:
                continue
            part, held = Part(next(whole(held))), []
        if config.format == "jsonl":
            row = _row(part.output, item, timed=generator.timestamps)
            print(json.dumps(row, ensure_ascii=False), file=stream, flush=hears)
            continue
        show_trace(origin, part.output.trace)
        if not (part.seconds and shares_screen):  # where `report` has shown it
            text = part.output.text if keeps_lines else _one_line(part.output.text)
            print(text, end="\n" * part.last, file=stream, flush=hears)
    return refused


def _row(output: Output, item: Any, *, timed: bool) -> Options:
    source = item.path if isinstance(item, Document) else recording_of(item)
    return ({"input": str(source)} if source else {}) | output.row(timed=timed)
