"""`unigen generate format=srt|vtt`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from unigen.cli.destinations import destination, subtitle_files
from unigen.cli.inputs import RECORDINGS, recording_of
from unigen.cli.progress import parts_of_one, report
from unigen.console import note
from unigen.errors import UserError
from unigen.outputs import Part
from unigen.subtitles import subtitles
from unigen.words import Word


def destinations(
    inputs: Sequence[tuple[str, Any]], name: str, output: str | None, form: str, *, overwrite: bool
) -> Sequence[str | Path | None]:
    """One recording's subtitles go to a file or to standard output, and others' to a folder."""
    source = Path(name)
    is_one = source.suffix.lower() in RECORDINGS and not source.is_dir()
    if is_one and not (output and (output.endswith("/") or Path(output).is_dir())):
        return [output]
    if output in (None, "-"):
        raise UserError(f"format={form} writes a file for each recording of {name}; give output=FOLDER")
    places = []
    for origin, item in inputs:
        if not isinstance(path := recording_of(item), Path):
            raise (
                item
                if isinstance(item, UserError)
                else UserError(f"{origin}: only a whole file gets subtitles")
            )
        home = (source if source.is_dir() else source.parent).resolve()
        whole = path.parent.resolve() / path.name
        places.append((origin, whole.relative_to(home) if whole.is_relative_to(home) else Path(path.name)))
    return subtitle_files(places, Path(output), form, overwrite=overwrite)


def write_subtitles(
    parts: Iterator[Part],
    origins: Sequence[str],
    files: Sequence[str | Path | None],
    form: Literal["srt", "vtt"],
    *,
    overwrite: bool,
) -> int:
    """Return the number of recordings that were refused. They get no file."""
    refused = 0

    class Refused(Exception):
        pass

    def words(origin: str, shown: bool) -> Iterator[Word]:
        for part in parts_of_one(parts):
            if report(origin, part, with_text=shown):
                raise Refused
            yield from part.output.words

    for origin, file in zip(origins, files, strict=True):
        try:
            with destination(file, overwrite=overwrite) as stream:
                for cue in subtitles(words(origin, shown=not stream.isatty()), form):
                    print(cue, end="", file=stream, flush=True)
        except Refused:
            refused += 1
        else:
            if isinstance(file, Path):
                note(f"Wrote {file}")
    return refused
