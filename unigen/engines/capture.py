"""Recording a function's kernels as a CUDA graph, and finding what would keep it out of one."""

import gc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten

INDEXING = (aten.index, aten.index_put, aten.index_put_)


def _waits(operator: Any, arguments: Sequence[Any], options: dict[str, Any]) -> bool:
    kind = operator.overloadpacket
    tensors = [own for own in arguments if isinstance(own, Tensor)]
    if kind in INDEXING:  # a mask has to be counted; an index or a value on the host has to be sent
        indices = [own for own in arguments[1] if own is not None]
        masks = any(own.dtype == torch.bool for own in indices)
        return masks or len({own.device for own in (*tensors, *indices)}) > 1
    if kind is aten.lift_fresh:  # `torch.tensor`; only a number on the host becomes a kernel's argument
        return tensors[0].ndim > 0 or not tensors[0].is_cpu
    if kind is aten._to_copy:
        return bool(torch.device(options.get("device") or tensors[0].device).type != tensors[0].device.type)
    if kind is aten.copy_:
        return tensors[0].device != tensors[1].device
    return not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}.isdisjoint(operator.tags)


class HostWaits(TorchDispatchMode):
    """Collects the operators inside the block at which the host would wait for a GPU."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.found: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if _waits(func, args, kwargs or {}):
            self.found.add(func.overloadpacket.__name__)
        return func(*args, **(kwargs or {}))


class Recording(NamedTuple):
    replay: Callable[[], None]
    outputs: Sequence[Tensor]  # valid until any recording of the same recorder is replayed


type Recorder = Callable[[Callable[[], Sequence[Tensor]]], Recording]


class CudaRecorder:
    """Its graphs share their working memory, for as long as one of them lives."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, function: Callable[[], Sequence[Tensor]]) -> Recording:
        # `torch.cuda.graph` would empty the allocator's cache for every shape.
        graph, usual = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            function()  # libraries make their plans and workspaces on first use, which cannot be recorded
            collects = gc.isenabled()
            gc.disable()  # freeing some other graph would spoil the capture
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                outputs = function()
            finally:
                if collects:
                    gc.enable()
                graph.capture_end()
        usual.wait_stream(self._stream)
        return Recording(graph.replay, outputs)
