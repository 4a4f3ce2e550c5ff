"""What an export runs on: a wheel of this very unigen without its dependencies, and the few that it needs."""

import hashlib
import re
import zipfile
from base64 import urlsafe_b64encode
from importlib.metadata import PackageNotFoundError, distribution, version
from importlib.util import find_spec
from pathlib import Path

from unigen.checkpoint import CODECS, Checkpoint
from unigen.codecs.pretrained import TOKENIZER
from unigen.storage import write_text

REQUIREMENTS, RUNTIME = "requirements.txt", "runtime"
DISTRIBUTION, PACKAGES = "unigen-nar", ("unigen", "unigen_tasks", "unigen_configs", "unigen_data_prep")
LEFT_OUT = (".pyc", ".opus")
DECODING = "msgspec numpy onnxruntime platformdirs pyyaml rapidfuzz regex rich safetensors sentencepiece"
BY_KIND = {"audio": "av soundfile soxr", "image": "pillow"}
SPEAKING, NEURAL_VOCODER = "espeakng-loader scipy soundfile soxr", "torch transformers"
SERVING = "fastapi prometheus-client python-multipart uvicorn[standard]"
INSTRUCTIONS = f"""
## Running this export

In a fresh environment of Python 3.14, on any processor:

    pip install -r THIS_FOLDER/{REQUIREMENTS}

That installs unigen from `{RUNTIME}/`, with only what `unigen.load`, `generate` and `serve` need.
"""


def libraries(checkpoint: Checkpoint) -> list[str]:
    """Those that it takes to get from this checkpoint's raw inputs to its outputs."""
    task = checkpoint.task
    groups = [DECODING, *(BY_KIND.get(kind, "") for kind in task.kinds().values())]
    if any((checkpoint.folder / CODECS).rglob(TOKENIZER)):
        groups.append("tokenizers")
    if task.speaks:
        is_neural = checkpoint.options["task"].get("vocoder", "griffin_lim") != "griffin_lim"
        groups += [SPEAKING, NEURAL_VOCODER if is_neural else ""]
    return sorted(set(" ".join(groups).split()))


def _pinned(name: str) -> str:
    try:
        return f"{name}=={version(re.split(r'\[', name)[0]).partition('+')[0]}\n"
    except PackageNotFoundError:
        return f"{name}\n"


def _sources() -> dict[str, bytes]:
    files = {}
    for package in PACKAGES:
        spec = find_spec(package)
        assert spec and spec.origin
        root = Path(spec.origin).parent
        for path in sorted(root.rglob("[!.]*")):
            if path.is_file() and path.suffix not in LEFT_OUT:
                files[f"{package}/{path.relative_to(root).as_posix()}"] = path.read_bytes()
    return files


def _write_wheel(folder: Path) -> str:
    """Return its version, whose local part PyPI cannot offer. An installed unigen has no project to build."""
    installed, files = distribution(DISTRIBUTION), _sources()
    release = installed.version.partition("+")[0]
    own = f"{release}+export.h{hashlib.sha256(b''.join(files.values())).hexdigest()[:8]}"
    stem = f"{DISTRIBUTION.replace('-', '_')}-{own}"
    about = {
        "METADATA": f"Metadata-Version: 2.4\nName: {DISTRIBUTION}\nVersion: {own}\n"
        + "".join(f"{key}: {installed.metadata[key]}\n" for key in ("Requires-Python", "License-Expression")),
        "WHEEL": "Wheel-Version: 1.0\nGenerator: unigen\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    } | {name: installed.read_text(name) or "" for name in ("entry_points.txt", "licenses/LICENSE")}
    files |= {f"{stem}.dist-info/{name}": text.encode() for name, text in about.items()}
    record = "".join(
        f"{name},sha256={urlsafe_b64encode(hashlib.sha256(content).digest()).decode()[:-1]},{len(content)}\n"
        for name, content in files.items()
    )
    files[f"{stem}.dist-info/RECORD"] = f"{record}{stem}.dist-info/RECORD,,\n".encode()
    folder.mkdir()
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return own


def write_runtime(checkpoint: Checkpoint) -> None:
    own = _write_wheel(checkpoint.folder / RUNTIME)
    decoding, serving = ("".join(map(_pinned, names)) for names in (libraries(checkpoint), SERVING.split()))
    write_text(
        checkpoint.folder / REQUIREMENTS,
        f"--find-links {RUNTIME}\n{DISTRIBUTION}=={own}\n{decoding}\n# Only for `unigen serve`:\n{serving}",
    )
