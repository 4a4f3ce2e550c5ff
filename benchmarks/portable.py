"""Exports in clean environments: their size, and whether they write what their checkpoints do.

python -m benchmarks.portable 'checkpoint=[runs/de,runs/asr]' root=DATA

It needs uv, and PyPI. With refusals=true it also damages each export, and measures the refusals.
"""

import base64
import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.children import UNIGEN, serving
from benchmarks.corpora import test_rows
from unigen.cli.arguments import parse, report
from unigen.config import Count, build

LOAD = """
import importlib.util, sys, unigen
assert not importlib.util.find_spec("torch")
for output in unigen.load(sys.argv[1]).generate(open(sys.argv[2]).read().splitlines()): print(output.text)
"""


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    checkpoint: tuple[str, ...]
    root: str
    rows: Count = 200
    refusals: bool = False


def _lines(*command: object, **options: Path | dict[str, str]) -> list[str]:
    done = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options)
    return done.stdout.splitlines()


def _megabytes(folder: Path) -> float:
    return sum(path.lstat().st_size for path in folder.rglob("*")) / 1e6


def _ask(port: int, item: object) -> str:
    sent = base64.b64encode(item.read_bytes()).decode() if isinstance(item, Path) else item
    body, headers = json.dumps({"inputs": [sent]}).encode(), {"Content-Type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/v1/generate", body, headers)
    with urllib.request.urlopen(request) as reply:
        return str(json.load(reply)["outputs"][0]["output"])


def compare(export: Path, checkpoint: str, inputs: Sequence[object], file: Path) -> dict[str, object]:
    scratch = export.parent
    expected = _lines(*UNIGEN, "generate", f"checkpoint={checkpoint}", f"input={file}")
    _lines("uv", "venv", "--quiet", "--python", sys.executable, scratch / "venv")
    python = scratch / "venv/bin/python"
    install = ("uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", python)
    _lines(*install, "-r", export / "requirements.txt")
    clean = {"cwd": scratch, "env": {"HOME": str(scratch / "home")}}
    unigen = (python.with_name("unigen"),)
    written = {
        "generate": _lines(*unigen, "generate", f"checkpoint={export}", f"input={file}", **clean),
        "load": _lines(python, "-c", LOAD, export, file, **clean),
    }
    with serving(export, unigen, **clean) as server:
        written["serve"] = [_ask(server.port, item) for item in inputs]
    same = {
        f"same by {way}": sum(own == other for own, other in zip(lines, expected, strict=True))
        for way, lines in written.items()
    }
    sizes = {"environment MB": _megabytes(scratch / "venv"), "export MB": _megabytes(export)}
    return sizes | {"rows": len(expected)} | same


def _damaged(export: Path) -> Iterator[str]:
    """Damage one file after another, and put each back."""
    biggest = (
        max(export.glob(own), key=lambda path: path.stat().st_size)
        for own in ("codecs/*/*", "engines/*/*.onnx")
    )
    for path in (export / "config.yaml", export / "model.safetensors", *biggest):
        content = path.read_bytes()
        at = len(content) * 3 // 4
        changes = {
            "altered": content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :],
            "cut": content[:at],
        }
        if path.name == "config.yaml":
            unsealed = re.sub(rb"checksum: .*\n", b"", content)
            changes["newer"] = content.replace(b"format_version: 2", b"format_version: 3")
            changes["wide, with no checksum"] = re.sub(rb"width: \d+", b"width: 1572864", unsealed)
            changes["deep, with no checksum"] = re.sub(rb"layers: \d+", b"layers: 1000000", unsealed)
        for name, changed in changes.items():
            path.write_bytes(changed)
            yield f"{path.name}, {name}"
        for size in (2**31, 2**38):
            os.truncate(path, size)
            yield f"{path.name}, {size >> 30} GB"
        path.write_bytes(content)


def refusals(export: Path, file: Path) -> Iterator[dict[str, object]]:
    for damage in _damaged(export):
        command = [*UNIGEN, "generate", f"checkpoint={export}", f"input={file}"]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            message = process.stderr.read().strip().splitlines()[-1].replace(f"{export}/", "")
            _, status, used = os.wait4(process.pid, 0)
        yield {
            "damage": damage,
            "status": os.waitstatus_to_exitcode(status),
            "CPU s": used.ru_utime + used.ru_stime,
            "peak MB": used.ru_maxrss // 1024,
            "message": message[-90:],
        }


def main(config: Config) -> None:
    for checkpoint in config.checkpoint:
        examples = test_rows(Path(checkpoint), config.root, "test")[: config.rows]
        inputs = [row.example["source"] for row in examples]
        with tempfile.TemporaryDirectory() as scratch:
            export, file = Path(scratch, "export"), Path(scratch, "inputs.txt")
            file.write_text("".join(f"{item}\n" for item in inputs))
            _lines(*UNIGEN, "export", f"checkpoint={checkpoint}", f"out={export}")
            report({"checkpoint": checkpoint} | compare(export, checkpoint, inputs, file), "text")
            if config.refusals:
                report(list(refusals(export, file)), "text")


if __name__ == "__main__":
    main(build(Config, parse(sys.argv[1:])))
