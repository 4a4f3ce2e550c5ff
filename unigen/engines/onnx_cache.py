"""Finding a checkpoint's ONNX graphs, and building them once if they are missing or stale."""

import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from unigen.checkpoint import ENGINES, Checkpoint
from unigen.console import note
from unigen.decoder import Decoder
from unigen.engine import Engine, Stage
from unigen.engines.onnx import OnnxEngine
from unigen.engines.processor import int8_weight_bits
from unigen.errors import UserError, require_pytorch
from unigen.storage import write_text
from unigen.stored import checksums

GRAPH_CODE = ("nn/*.py", "models/*.py", "decoders/*.py", "engines/onnx_*.py", "model.py", "schedules.py")
NOT_PLUGINS = ("unigen", "torch", "transformers", "__main__")
PORTABLE, PORTABLE_BITS = "portable", 7
"""This file among an export's engines keeps their weights to what every processor can sum."""
MOST_GRAPH_BYTES, MOST_RECORD_BYTES = 2**31, 2**16


def _digest(paths: Iterable[Path], settings: object = None) -> str:
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def _source(module: str) -> Path | None:
    """`find_spec` would import a module's parents, and a record must not choose code to run."""
    first, *rest = [module] if module in sys.modules else module.split(".")
    spec = find_spec(first)
    for name in rest:
        spec = spec and PathFinder.find_spec(name, spec.submodule_search_locations or [])
    return Path(spec.origin) if spec and spec.origin and spec.has_location else None


def _plugin_code(modules: Iterable[str]) -> dict[str, str]:
    return {name: _digest([path]) for name in modules if (path := _source(name))}


def _is_built(graph: Path) -> bool:
    """Whether it exists, and no plugin has changed since. Without PyTorch it is taken as it is."""
    if not find_spec("torch"):
        return graph.is_file()
    try:
        with graph.with_suffix(".json").open("rb") as file:
            plugins = dict(json.loads(file.read(MOST_RECORD_BYTES)))
        return graph.is_file() and plugins == _plugin_code(plugins)
    except OSError, ValueError, ImportError, TypeError, RecursionError:
        return False


def open_onnx_engine(checkpoint: Checkpoint, decoder: Decoder, *, int8: bool, threads: int) -> OnnxEngine:
    build, eager = partial(_built, checkpoint, int8), partial(_eager, checkpoint, threads)
    engine = OnnxEngine(build, eager, f"onnx {'int8' if int8 else 'fp32'}", threads)
    engine.prepare(decoder)
    return engine


def _eager(checkpoint: Checkpoint, threads: int) -> Engine:
    require_pytorch("this score")
    import torch

    from unigen.engines.eager import EagerEngine

    torch.set_num_threads(threads)
    return EagerEngine(checkpoint.model())


def _key(checkpoint: Checkpoint, bits: int | None) -> str:
    package = Path(__file__).parents[1]
    code = sorted(path for pattern in GRAPH_CODE for path in package.glob(pattern))
    digest = _digest(code, [checkpoint.options["model"], bits, checkpoint.checksum])
    return f"{'int8' if bits else 'fp32'}-{digest}"


def make_portable(copy: Checkpoint, source: Checkpoint) -> None:
    """Have `copy` build engines for any processor, and give it those of `source` that are such already."""
    write_text(copy.folder / ENGINES / PORTABLE, "These graphs run on any processor.\n")
    for key in (_key(copy, PORTABLE_BITS), _key(copy, None)):
        if (source.folder / ENGINES / key).is_dir():
            shutil.copytree(source.folder / ENGINES / key, copy.folder / ENGINES / key)


def _built(checkpoint: Checkpoint, int8: bool, decoder: Decoder) -> dict[Stage, Path]:
    is_portable = (checkpoint.folder / ENGINES / PORTABLE).exists()
    bits = (PORTABLE_BITS if is_portable else int8_weight_bits()) if int8 else None
    precision, key = "int8" if int8 else "fp32", _key(checkpoint, bits)

    def graphs(root: Path) -> dict[Stage, Path]:
        modules = {
            stage: re.sub(r"_py_\w+$", "", stage.__module__) for stage in decoder.stages
        }  # a file moves
        return {stage: root / key / f"{module}.{stage.__name__}.onnx" for stage, module in modules.items()}

    root = checkpoint.folder / ENGINES
    writable = os.access(root if root.exists() else checkpoint.folder, os.W_OK)
    if not writable and not all(map(_is_built, graphs(root).values())):
        from platformdirs import user_cache_path

        root = user_cache_path("unigen") / ENGINES
    if missing := {stage: graph for stage, graph in graphs(root).items() if not _is_built(graph)}:
        if not find_spec("torch"):
            raise UserError(
                f"{checkpoint.folder} has no {precision} engine for this decoder and this release of unigen, "
                "and building one needs PyTorch; use an export that was made with these options, "
                "and install from its requirements.txt"
            )
        note(f"Building the {precision} engine; this happens once.")
        from unigen.engines.onnx_export import export_stages

        modules = export_stages(checkpoint, decoder, missing, bits)
        plugins = (name for name in modules if name.partition(".")[0] not in NOT_PLUGINS)
        record = json.dumps(_plugin_code(plugins))
        for graph in missing.values():
            write_text(graph.with_suffix(".json"), record)
    for graph in graphs(root).values():
        if graph.stat().st_size > MOST_GRAPH_BYTES or not checksums.unseal(
            graph, key + graph.name, required=True
        ):
            raise checksums.altered(graph, "copy it again, or delete it and PyTorch builds it anew")
    return graphs(root)
