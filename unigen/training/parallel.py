"""How a model is laid out over the processes: alone, a copy in each (DDP), or a shard in each (FSDP)."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from unigen.cluster import Cluster
from unigen.model import Lesson, Loss, Model
from unigen.nn.layers import CrossAttention, FeedForward, SelfAttention
from unigen.nn.weights import load_weights, weights_of
from unigen.streams import Batch
from unigen.training.shards import whole


def gathered(tensors: Mapping[str, Tensor], cluster: Cluster) -> dict[str, Tensor]:
    """Whole tensors, in the first process's main memory. All processes must call it."""
    wholes = ((name, whole(tensor)) for name, tensor in tensors.items())
    return {name: tensor.cpu() for name, tensor in wholes if cluster.leads}


class Layout:
    """One process. With several, a backward pass leaves the mean of their gradients."""

    def __init__(self, model: Model, cluster: Cluster) -> None:
        self.model, self.cluster = model, cluster
        self.losses: Callable[[Batch, Lesson], dict[str, Loss]] = model

    def start(self, device: torch.device, optimizer: Optimizer) -> Model:
        """Move the model there, and return a copy for evaluation that is laid out alike."""
        return copy.deepcopy(self.model.to(device)).eval()

    def turn(self, *, last: bool) -> AbstractContextManager[None]:
        """Around each part's forward and backward pass."""
        return nullcontext()

    def usable(self, model: Model) -> AbstractContextManager[Model]:
        """The model or its copy, as the first process can decode with it. All processes must enter."""
        return nullcontext(model)

    def _join(self, device: torch.device) -> Any:
        """Take the first process's weights; return the group for gradients, which has the usual timeout."""
        self.cluster.exchange(None)  # a process that could not build its model shows here, with one message
        with torch.no_grad():
            for tensor in chain(self.model.parameters(), self.model.buffers()):
                distributed.broadcast(first := tensor.contiguous(), src=0)
                tensor.copy_(first)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        return distributed.new_group(backend=distributed.get_default_backend_for_device(device))


class Replicated(Layout):
    def start(self, device: torch.device, optimizer: Optimizer) -> Model:
        group, twin = self._join(device), super().start(device, optimizer)
        self.losses = self._wrapped = DistributedDataParallel(
            self.model,
            process_group=group,
            init_sync=False,
            forward_sync_buffers=False,  # training changes none
            find_unused_parameters=True,  # which weights a pass uses depends on its rows
            gradient_as_bucket_view=True,
        )
        return twin

    def turn(self, *, last: bool) -> AbstractContextManager[None]:
        return nullcontext() if last else self._wrapped.no_sync()


class Sharded(Layout):
    def start(self, device: torch.device, optimizer: Optimizer) -> Model:
        from torch.distributed.device_mesh import DeviceMesh
        from torch.distributed.fsdp import FSDPModule, fully_shard

        # A linear layer's output is such a view, and no layer changes another's output in place.
        warnings.filterwarnings("ignore", "FSDP2-wrapped module .* returned a view tensor")
        self._group = self._join(device)
        mesh = DeviceMesh.from_group(self._group, device.type)
        self._device, twin = device, copy.deepcopy(self.model).eval()
        self._spare = copy.deepcopy(self.model) if self.cluster.leads else None
        wholes = list(self.model.parameters())
        for model in (self.model, twin):
            scalars = {weight for weight in model.parameters() if not weight.ndim}  # each process keeps them
            for weight in scalars:
                weight.data = weight.data.to(device)
            for unit in (*_layers(model), model):  # each moves to the device as it is sharded
                sharded = fully_shard(unit, mesh=mesh, ignored_params=scalars)
                sharded.set_reduce_scatter_unused_params(True, recurse=False)
        shards = dict(zip(wholes, self.model.parameters(), strict=True))
        for group in optimizer.param_groups:
            group["params"] = [shards[weight] for weight in group["params"]]
        # FSDP gives an unused weight a gradient of zeros, where one process gives none and leaves it alone.
        self._used: set[int] = set()
        numbers = {name: number for number, (name, _) in enumerate(self.model.named_parameters())}
        for prefix, unit in self.model.named_modules():
            if isinstance(unit, FSDPModule):
                unit.unshard()
                for name, weight in self.model.get_submodule(prefix).named_parameters(prefix):
                    if type(weight) is nn.Parameter and weight.requires_grad:  # whole, so this unit's own
                        weight.register_post_accumulate_grad_hook(self._marker(numbers[name]))  # type: ignore[no-untyped-call]
                unit.reshard()
        return twin

    def _marker(self, number: int) -> Callable[[Tensor], None]:
        return lambda _: self._used.add(number)

    @contextmanager
    def turn(self, *, last: bool) -> Iterator[None]:
        yield
        if last:
            used = set[int]().union(*self.cluster.exchange(self._used))
            for number, weight in enumerate(self.model.parameters()):
                if number not in used:
                    weight.grad = None
                elif not weight.ndim:
                    grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
                    distributed.all_reduce(grad, group=self._group)
                    weight.grad = grad / self.cluster.size
            self._used.clear()

    @contextmanager
    def usable(self, model: Model) -> Iterator[Model]:
        weights = gathered(weights_of(model), self.cluster)
        if self._spare is None:
            yield model
            return
        load_weights(self._spare, weights)
        try:
            yield self._spare.to(self._device)
        finally:
            self._spare.cpu()


def _layers(model: Model) -> list[nn.Module]:
    """The parts that are gathered only while they run. Heads read the other weights in ways of their own."""
    units: list[nn.Module] = []
    for stack in model.modules():
        layers, config = getattr(stack, "layers", None), getattr(stack, "config", None)
        # Every process must run the same layers, so none that are dropped at random.
        if not isinstance(layers, nn.ModuleList) or getattr(config, "layerdrop", None):
            continue
        for layer in layers:
            parts = [part for part in layer.children() if isinstance(part, SelfAttention | FeedForward)]
            reads = any(isinstance(part, CrossAttention) for part in layer.children())  # also from outside
            units += parts if parts or reads else [layer]
    # Nor frozen ones, which an encoder may skip for the rows that it has seen.
    return [unit for unit in units if any(weight.requires_grad for weight in unit.parameters())]


def lay_out(model: Model, cluster: Cluster, kind: str) -> Layout:
    return (Layout if cluster.size == 1 else Sharded if kind == "fsdp" else Replicated)(model, cluster)
