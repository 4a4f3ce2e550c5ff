"""`unigen generate` for a model that speaks: a WAV file for each input, and its path on standard output."""

import json
import sys
from collections.abc import Iterable
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unigen.checkpoint import Checkpoint
from unigen.cli.control_tables import read_controls
from unigen.cli.inputs import read_inputs
from unigen.cli.progress import report
from unigen.codecs.prosody import Script
from unigen.config import Options, field_names
from unigen.console import note
from unigen.data.files import is_table, read_records
from unigen.errors import UserError
from unigen.generator import Generator
from unigen.hub import locate
from unigen.outputs import Output, Part
from unigen.spreading import load_shared
from unigen.synthesis.files import write_wav

if TYPE_CHECKING:
    from unigen.cli.generate import GenerateConfig

DIGITS = 5


def speaks(checkpoint: str) -> bool:
    return Checkpoint(locate(checkpoint)).task.speaks


def write_recordings(config: GenerateConfig, loading: Options) -> int:
    """Return how many inputs were refused. Such an input, like a blank one, has an empty line and no file."""
    folder, refused, number = _folder(config), 0, 0
    generator = load_shared(config.checkpoint, loading)
    inputs, origins = tee(_read(config.input, generator, config.column))
    typed = config.input == "-" and sys.stdin.isatty()
    outputs = generator.stream(generator.requests(item for _, item in inputs), at_once=typed)
    for number, (output, (origin, _)) in enumerate(zip(outputs, origins, strict=True), start=1):
        path = folder / f"{number:0{DIGITS}}.wav"
        refused += report(origin, Part(output), with_text=False)
        if speech := output.values.get("target"):
            write_wav(path, speech.samples, speech.rate)
        elif config.overwrite:  # or an earlier run's speech would stand for this line
            path.unlink(missing_ok=True)
        name = str(path) if speech else ""
        print(
            json.dumps(_row(output, name), ensure_ascii=False) if config.format == "jsonl" else name,
            flush=True,
        )
    if (stale := folder / f"{number + 1:0{DIGITS}}.wav").exists():
        note(f"{stale} and any later files are from an earlier run")
    return refused


def _folder(config: GenerateConfig) -> Path:
    if config.terms or config.draft or config.format not in ("text", "jsonl"):
        raise UserError("this checkpoint writes speech, so terms=, draft= and subtitles cannot apply")
    if config.output in (None, "-"):
        raise UserError(
            "this checkpoint writes a WAV file for each input; name their folder as output=FOLDER"
        )
    folder = Path(config.output)
    if not folder.is_dir() and (folder.exists() or folder.suffix.lower() == ".wav"):
        raise UserError(f"output={folder} must be a folder, which gets a WAV file for each input")
    earlier = (file for file in folder.glob("*.wav", case_sensitive=False) if file.stem.isdecimal())
    if not config.overwrite and (first := min(earlier, default=None)):
        raise UserError(f"{first} exists; choose another output=, or add overwrite=true to replace it")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _read(name: str, generator: Generator, column: str | None) -> Iterable[tuple[str, Any]]:
    """A table may give each row its own controls. Its header is never read out."""
    if not (column or is_table(name)):
        return read_inputs(name, generator)
    source = {"source": generator.task.columns["source"]}
    controls = {control: () for control in field_names(Script) if control != "source"}
    rows = read_controls(name, source, controls, column=column) or (
        (row, {}) for row in read_records([name], source)
    )
    return ((record.origin, {"source": record.text("source"), **own}) for record, own in rows)


def _row(output: Output, path: str) -> Options:
    row = {"output": path, "confidence": round(output.confidence, 4), "passes": output.passes}
    if speech := output.values.get("target"):
        row |= {"phonemes": output.values["source"], "durations": speech.durations.round(4).tolist()}
    return row | ({"error": output.error} if output.error else {})
