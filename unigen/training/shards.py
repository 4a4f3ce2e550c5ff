"""Tensors of which, under FSDP, each process holds some rows. An ordinary tensor is its own shard."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeIs

import torch
from torch import Tensor

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor


def _is_sharded(tensor: Tensor) -> TypeIs[DTensor]:
    return hasattr(tensor, "device_mesh")  # importing the class would slow every start


def local(tensor: Tensor) -> Tensor:
    """A view of this process's rows."""
    return tensor.to_local() if _is_sharded(tensor) else tensor


def whole(tensor: Tensor) -> Tensor:
    """All processes must ask for it together."""
    return tensor.full_tensor() if _is_sharded(tensor) else tensor


def clip_gradients(weights: Iterable[Tensor], most: float) -> float:
    """As `clip_grad_norm_`, which cannot mix shards with whole tensors. Return the norm that they had."""
    grads = [weight.grad for weight in weights if weight.grad is not None]
    kinds = [grad for grad in grads if _is_sharded(grad)], [grad for grad in grads if not _is_sharded(grad)]
    norms = [whole(torch.nn.utils.get_total_norm(own, foreach=True)) for own in kinds if own]
    norm = torch.linalg.vector_norm(torch.stack(norms))
    torch._foreach_mul_(list(map(local, grads)), (most / (norm + 1e-6)).clamp(max=1))
    return float(norm)


def sharded_like(model: Tensor, tensor: Tensor) -> Tensor:
    """This process's part of a whole `tensor`, if it has the shape of `model`."""
    if not _is_sharded(model) or tensor.shape != model.shape:
        return tensor
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, model.device_mesh, model.placements, src_data_rank=None)


def on_whole_matrices(function: Callable[[Tensor], Tensor], rows: Tensor, model: Tensor) -> Tensor:
    """Apply `function` to matrices that are sharded like `model`, of which `rows` are this process's.

    `rows` and the result are (count, own rows, columns). Each process does some of the matrices.
    """
    if not _is_sharded(model):
        return function(rows)
    from torch.distributed.tensor import DTensor, Shard

    mesh, stack = model.device_mesh, torch.empty(len(rows), *model.shape, device="meta")

    def recut(part: Tensor, old: int, new: int) -> Tensor:
        spread = DTensor.from_local(part, mesh, [Shard(old)], shape=stack.shape, stride=stack.stride())
        return spread.redistribute(mesh, [Shard(new)]).to_local()

    return recut(function(recut(rows, 1, 0)).contiguous(), 0, 1)
