"""How soon a 100 MB line and a damaged recording are refused, in one process that has imported PyTorch.

python -m benchmarks.bad_input TEXT_CHECKPOINT SPEECH_CHECKPOINT
"""

import contextlib
import gzip
import io
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import numpy as np
import soundfile

from unigen.cli.main import run
from unigen.console import table

AROUND_THE_LINE = {
    "tsv": (b"a b\tc\n", b"\tc\n"),
    "tsv.gz": (b"a b\tc\n", b"\tc\n"),
    "csv": (b"source,target\n", b",c\n"),
    "jsonl": (b'{"source": "', b'", "target": "c"}\n'),
    "json": (b'[{"source": "', b'", "target": "c"}]'),
    "txt": (b"", b"\n"),
    "txt.gz": (b"", b"\n"),
}
SOUNDS = {"wav": ("WAV", None), "flac": ("FLAC", None), "mp3": ("MP3", None), "opus": ("OGG", "OPUS")}
RATE = 16_000

type Case = tuple[str, list[str]]


def long_lines(folder: Path, checkpoint: str) -> Iterator[Case]:
    for suffix, (before, after) in AROUND_THE_LINE.items():
        path = folder / f"long.{suffix}"
        with gzip.open(path, "wb", 1) if suffix.endswith(".gz") else path.open("wb") as file:
            file.writelines([before, *[b"word " * 200_000] * 100, after])
        data = f"[{path},{path}]" if suffix.startswith("txt") else path
        yield path.name, ["train", "task=mt", f"data.train={data}", f"out={path}.run"]
        yield path.name, ["generate", f"checkpoint={checkpoint}", f"input={path}", "engine=torch"]
        yield path.name, ["score", "task=mt", f"hyp={path}", f"ref={path}"]
        path.unlink()


def damaged_recordings(folder: Path, checkpoint: str) -> Iterator[Case]:
    chance = np.random.default_rng(0)
    for suffix, (form, subtype) in SOUNDS.items():
        soundfile.write(file := io.BytesIO(), chance.normal(0, 0.1, 4 * RATE), RATE, subtype, format=form)
        whole = file.getvalue()
        at = 12 if suffix == "wav" else len(whole) // 2  # any bytes are valid samples
        for kind, content in {
            "cut": whole[: len(whole) // 2],
            "corrupt": whole[:at] + chance.bytes(2000) + whole[at + 2000 :],
        }.items():
            (path := folder / f"{kind}.{suffix}").write_bytes(content)
            (manifest := folder / "list.tsv").write_text(f"{path.name}\tsome words\n")
            data = [f"data.train={manifest}", f"data.valid={manifest}"]
            yield path.name, ["train", "task=asr", *data, f"out={path}.run"]
            yield path.name, ["generate", f"checkpoint={checkpoint}", f"input={path}", "engine=torch"]


def measure(name: str, arguments: list[str], folder: str) -> dict[str, object]:
    start = time.process_time()
    with contextlib.redirect_stderr(said := io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
        status = run(arguments)
    errors = (line for line in said.getvalue().replace(f"{folder}/", "").splitlines() if "error:" in line)
    return {
        "file": name,
        "command": arguments[0],
        "status": status,
        "CPU seconds": time.process_time() - start,
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "message": next(errors, "")[:110],
    }


def main(text: str, speech: str) -> None:
    import_module("unigen.cli.train")
    with tempfile.TemporaryDirectory() as folder:
        kinds = long_lines(Path(folder), text), damaged_recordings(Path(folder), speech)
        print(table([measure(name, arguments, folder) for cases in kinds for name, arguments in cases]))


if __name__ == "__main__":
    main(*sys.argv[1:])
