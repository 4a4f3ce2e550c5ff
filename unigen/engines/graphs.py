"""The GPU engine: a stage whose shapes recur is replayed as a CUDA graph, in one launch."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from unigen.console import note
from unigen.engine import Stage
from unigen.engines.buckets import PADDINGS, Padded
from unigen.engines.capture import HostWaits, Recorder, Recording
from unigen.engines.eager import EagerEngine
from unigen.model import Model
from unigen.nn.backbone import Borrowed

SIGHTINGS = 3  # a capture costs about this many plain runs, so a rarer shape is not worth one
MOST_GRAPHS = 512
MOST_BYTES = 2**31  # in the inputs and outputs of all graphs
LARGEST_BYTES = 2**26  # in those of one; beyond that, launches are a small part of the time


class _Graph(NamedTuple):
    inputs: Sequence[Tensor]
    recording: Recording
    nbytes: int

    def __call__(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        for own, given in zip(self.inputs, inputs, strict=True):
            own.copy_(given)
        self.recording.replay()
        return [own.clone() for own in self.recording.outputs]


class GraphEngine(EagerEngine):
    def __init__(self, model: Model, record: Recorder, *, bf16: bool = False, compiles: bool = False) -> None:
        super().__init__(model, bf16=bf16)
        self.description = self.description.replace("torch", "compiled" if compiles else "graphs")
        self.graphs: OrderedDict[Hashable, _Graph] = OrderedDict()  # the least recently used first
        self._record, self._compiles = record, compiles
        self._sightings: dict[Hashable, int] = {}
        self._recordable: dict[Stage, Stage | None] = {}
        self._running = threading.Lock()  # graphs share memory
        # Padding could pass the end of a pretrained network's table of positions.
        self._paddings = {} if any(isinstance(part, Borrowed) for part in model.modules()) else PADDINGS

    def run(self, stage: Stage, *inputs: Tensor) -> Sequence[Tensor]:
        pad = self._paddings.get(stage)
        padded, crop = pad(*inputs) if pad else Padded(inputs, list)
        with self._running:
            return crop(self._run(stage, padded))

    def _run(self, stage: Stage, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        key = (stage, *((own.shape, own.dtype) for own in inputs))
        if graph := self.graphs.get(key):
            self.graphs.move_to_end(key)
            return graph(inputs)
        if stage not in self._recordable:
            self._recordable[stage] = self._inspect(stage, inputs)
        if not (recordable := self._recordable[stage]):
            return super().run(stage, *inputs)
        if self._compiles:  # the compiler would make a version for each layout in memory
            inputs = [own.clone(memory_format=torch.contiguous_format) for own in inputs]
        outputs = super().run(recordable, *inputs)
        nbytes = sum(own.nbytes for own in (*inputs, *outputs))
        if nbytes <= LARGEST_BYTES and self._recurs(key):
            fixed = [own.clone(memory_format=torch.contiguous_format) for own in inputs]
            self._keep(key, _Graph(fixed, self._record(partial(super().run, recordable, *fixed)), nbytes))
        return outputs

    def _inspect(self, stage: Stage, inputs: Sequence[Tensor]) -> Stage | None:
        """What to record for a stage, unless it waits for the host, which no graph can."""
        super().run(stage, *inputs)  # the first call may send a constant, and keep it
        with HostWaits() as waits:
            super().run(stage, *inputs)
        if waits.found:
            name, operators = f"{stage.__module__}.{stage.__name__}", ", ".join(sorted(waits.found))
            note(f"The stage {name} runs without a graph, because it waits for the host in {operators}.")
            return None
        return torch.compile(stage, dynamic=True) if self._compiles else stage

    def _recurs(self, key: Hashable) -> bool:
        """Count a sighting. One that is captured starts again, should its graph be dropped."""
        count = self._sightings.pop(key, 0) + 1
        if count < SIGHTINGS:
            self._sightings[key] = count
        if (
            len(self._sightings) > MOST_GRAPHS
        ):  # so shapes that recur too rarely to be kept are never captured
            del self._sightings[next(iter(self._sightings))]
        return count >= SIGHTINGS

    def _keep(self, key: Hashable, graph: _Graph) -> None:
        self.graphs[key] = graph
        while len(self.graphs) > MOST_GRAPHS or sum(own.nbytes for own in self.graphs.values()) > MOST_BYTES:
            self.graphs.popitem(last=False)
