"""Finding a checkpoint's ONNX graphs, and building them once if they are missing or stale."""

import hashlib
import json
import os
from collections.abc import Iterable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import onnxruntime

from unigen.checkpoint import ENGINES, WEIGHTS, Checkpoint
from unigen.console import note
from unigen.decoder import Decoder
from unigen.engine import Engine, Stage
from unigen.engines.onnx import OnnxEngine
from unigen.engines.processor import int8_weight_bits
from unigen.storage import write_text

GRAPH_CODE = ("nn/*.py", "models/*.py", "decoders/*.py", "engines/onnx_*.py", "model.py", "schedules.py")
NOT_PLUGINS = ("unigen", "torch", "transformers", "__main__")


def _digest(paths: Iterable[Path], settings: object = None) -> str:
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def _plugin_code(modules: Iterable[str]) -> dict[str, str]:
    """A digest of each module's source, found without importing it."""
    origins = {name: Path(spec.origin) for name in modules if (spec := find_spec(name)) and spec.origin}
    return {name: _digest([path]) for name, path in origins.items() if path.is_file()}


def _is_built(graph: Path) -> bool:
    try:
        plugins = json.loads(graph.with_suffix(".json").read_bytes())
        return graph.is_file() and plugins == _plugin_code(plugins)
    except OSError, ValueError, ImportError:
        return False


def open_onnx_engine(checkpoint: Checkpoint, decoder: Decoder, *, int8: bool, threads: int) -> OnnxEngine:
    build, eager = partial(_built, checkpoint, int8), partial(_eager, checkpoint, threads)
    engine = OnnxEngine(build, eager, f"onnx {'int8' if int8 else 'fp32'}", threads)
    engine.prepare(decoder)
    return engine


def _eager(checkpoint: Checkpoint, threads: int) -> Engine:
    import torch

    from unigen.engines.eager import EagerEngine

    torch.set_num_threads(threads)
    return EagerEngine(checkpoint.model())


def _built(checkpoint: Checkpoint, int8: bool, decoder: Decoder) -> dict[Stage, Path]:
    bits = int8_weight_bits() if int8 else None
    precision = "int8" if int8 else "fp32"
    package = Path(__file__).parents[1]
    code = sorted(path for pattern in GRAPH_CODE for path in package.glob(pattern))
    settings = [checkpoint.options["model"], onnxruntime.__version__, bits, checkpoint.findings.ranges]
    key = f"{precision}-{_digest([checkpoint.folder / WEIGHTS, *code], settings)}"

    def graphs(root: Path) -> dict[Stage, Path]:
        return {stage: root / key / f"{stage.__module__}.{stage.__name__}.onnx" for stage in decoder.stages}

    root = checkpoint.folder / ENGINES
    writable = os.access(root if root.exists() else checkpoint.folder, os.W_OK)
    if not writable and not all(map(_is_built, graphs(root).values())):
        from platformdirs import user_cache_path

        root = user_cache_path("unigen") / ENGINES
    if missing := {stage: graph for stage, graph in graphs(root).items() if not _is_built(graph)}:
        note(f"Building the {precision} engine; this happens once.")
        from unigen.engines.onnx_export import export_stages

        modules = export_stages(checkpoint, decoder, missing, bits)
        plugins = (name for name in modules if name.partition(".")[0] not in NOT_PLUGINS)
        record = json.dumps(_plugin_code(plugins))
        for graph in missing.values():
            write_text(graph.with_suffix(".json"), record)
    return graphs(root)
