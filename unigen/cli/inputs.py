"""What `input=` names: lines of text, or recordings."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from unigen.data.lines import display_name, scan_lines
from unigen.errors import UserError
from unigen.generator import Generator

RECORDINGS = {".wav", ".flac", ".opus", ".ogg", ".oga", ".mp3", ".aif", ".aiff", ".sph", ".m4a", ".aac"}
TABLES = {".csv", ".tsv", ".jsonl", ".json", ".parquet"}


def read_inputs(name: str, generator: Generator) -> Iterator[tuple[str, Any]]:
    """Each input with its origin, or the error for a bad line. Paths in a list start from its folder."""
    path, source = Path(name), generator.codecs.get("source")
    hears = source is not None and source.kind == "audio"
    if hears and path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.suffix.lower() in RECORDINGS)
        if not files:
            raise UserError(f"{name} holds no recordings")
        yield from ((str(file), file) for file in files)
    elif name != "-" and not path.exists():
        raise UserError(f"{name}: no such file; input= takes a path, or - for standard input")
    elif path.suffix.lower() in RECORDINGS:
        if not hears:
            raise UserError(f"{name} is a recording, and this checkpoint reads text")
        yield name, path
    elif hears and path.suffix.lower() in TABLES:
        from unigen.data.files import read_records

        columns = {"source": generator.task.columns["source"]}
        yield from ((record.origin, record.media("source")) for record in read_records([name], columns))
    else:
        for number, line in enumerate(scan_lines(name), start=1):
            yield (
                f"{display_name(name)}:{number}",
                path.parent / line if hears and isinstance(line, str) and line.strip() else line,
            )
