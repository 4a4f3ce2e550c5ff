"""The CPU engine: stages run as ONNX Runtime graphs on NumPy arrays, without PyTorch."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from unigen.decoder import Decoder
from unigen.engine import Engine, Stage
from unigen.errors import UserError

# A call on a graph and a first input no larger than these is over before a second thread has woken up.
SMALL_GRAPH_BYTES, SMALL_INPUT_VALUES = 4 * 2**20, 32


class Graph:
    """One stage's file, opened on demand for each number of threads."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._content = path.read_bytes()  # the folder may move or change while the engine is in use
        self.is_small = len(self._content) <= SMALL_GRAPH_BYTES
        self._sessions: dict[int, tuple[Any, dict[str, int], list[str]]] = {}
        self._opening = threading.Lock()

    def _open(self, threads: int) -> tuple[Any, dict[str, int], list[str]]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # a plan for each shape is wasted when shapes keep changing
        # Each graph has its own threads, which must not spin on a core while the next graph runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # A graph can name files to read tensors from. Ours never do, so they are sought where nothing is.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        try:
            session = onnxruntime.InferenceSession(
                self._content,
                options,
                providers=["CPUExecutionProvider"],
                disabled_optimizers=["SkipLayerNormFusion"],  # the fused kernel takes nine times as long
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower class
            raise UserError(f"ONNX Runtime cannot open {self._path}: {error}") from error
        # An input that nothing reads is not in the graph, so each is found by the number in its name.
        inputs = {node.name: int(re.findall(r"\d+", node.name)[0]) for node in session.get_inputs()}
        return session, inputs, [node.name for node in session.get_outputs()]

    def run(self, arrays: Sequence[NDArray[Any]], threads: int) -> Sequence[NDArray[Any]]:
        with self._opening:
            if threads not in self._sessions:
                self._sessions[threads] = self._open(threads)
        session, inputs, outputs = self._sessions[threads]
        results: list[NDArray[Any]] = session.run(outputs, {name: arrays[at] for name, at in inputs.items()})
        return results


class OnnxEngine(Engine):
    xp = np

    def __init__(
        self,
        build: Callable[[Decoder], Mapping[Stage, Path]],
        eager: Callable[[], Engine],
        description: str,
        threads: int,
    ) -> None:
        self._build, self._eager = build, eager
        self.graphs: dict[Stage, Graph] = {}
        self.description = description
        self.threads = threads

    def run(self, stage: Stage, *inputs: NDArray[Any]) -> Sequence[NDArray[Any]]:
        graph = self.graphs[stage]
        return graph.run(
            inputs, 1 if graph.is_small and inputs[0].size <= SMALL_INPUT_VALUES else self.threads
        )

    def to_numpy(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def map[Job, Result](
        self, work: Callable[[Engine, Job], Result], jobs: Iterable[Job]
    ) -> Iterator[Result]:
        """With enough jobs, a core for each beats all cores on each: small operators do not split well."""
        ahead, rest = None if isinstance(jobs, Sequence) else 2 * self.threads, iter(jobs)
        first = list(islice(rest, self.threads))
        if self.threads == 1 or len(first) < self.threads:
            yield from super().map(work, chain(first, rest))
            return
        alone = self.apart()[0]
        with ThreadPoolExecutor(self.threads) as pool:
            results = pool.map(partial(work, alone), chain(first, rest), buffersize=ahead)
            yield from results if ahead else list(results)

    def apart(self) -> list[Engine]:
        alone = copy(self)
        alone.threads = 1
        return [alone] * self.threads

    def eager(self) -> Engine:
        return self._eager()

    def prepare(self, decoder: Decoder) -> None:
        if not self.graphs.keys() >= set(decoder.stages):
            self.graphs |= {stage: Graph(path) for stage, path in self._build(decoder).items()}
