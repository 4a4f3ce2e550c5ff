"""The CPU engine: stages run as ONNX Runtime graphs on NumPy arrays, without PyTorch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from unigen.engine import Engine, Stage


class _Graph:
    def __init__(self, path: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # a plan for each shape is wasted when shapes keep changing
        # Each graph has its own threads, which must not spin on a core while the next graph runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(
            path,
            options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=["SkipLayerNormFusion"],  # the fused kernel is not vectorised
        )
        self.inputs = [node.name for node in self.session.get_inputs()]
        self.outputs = [node.name for node in self.session.get_outputs()]


class OnnxEngine(Engine):
    xp = np

    def __init__(self, files: Mapping[Stage, Path], precision: str, threads: int) -> None:
        self.files = files
        self.precision = precision
        self.threads = threads
        self.description = f"onnx {precision}"
        self.graphs = {stage: _Graph(path, threads) for stage, path in files.items()}

    def run(self, stage: Stage, *inputs: NDArray[Any]) -> Sequence[NDArray[Any]]:
        graph = self.graphs[stage]
        outputs: list[NDArray[Any]] = graph.session.run(
            graph.outputs, dict(zip(graph.inputs, inputs, strict=True))
        )
        return outputs

    def to_numpy(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    @cached_property
    def _single_threaded(self) -> OnnxEngine:
        return OnnxEngine(self.files, self.precision, threads=1)

    def map[Job, Result](
        self, work: Callable[[Engine, Job], Result], jobs: Sequence[Job]
    ) -> Iterable[Result]:
        """With enough jobs, a core for each beats all cores on each: small operators do not split well."""
        if self.threads == 1 or len(jobs) < 2 * self.threads:
            return super().map(work, jobs)
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(partial(work, self._single_threaded), jobs))
