"""Muon for the hidden matrices and AdamW for everything else, under one learning rate."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, overload

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from unigen.nn.backbone import Borrowed
from unigen.training.shards import local, on_whole_matrices

THINNEST = 16  # a matrix with a shorter side is a few vectors, which AdamW suits better
MOMENTUM = 0.95
ADAM_BETAS = (0.9, 0.98)
ADAM_STEP_SIZE = 0.2  # the usual root mean square of AdamW's update (Liu et al., 2025)
# An iteration with (a, b, c) maps every singular value s to a s + b s^3 + c s^5 (Jordan et al., 2024).
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.7750, 2.0315), 5


def has_fast_bf16(device: torch.device | str) -> bool:
    """Whether the device multiplies bf16 in hardware. Emulated, it is far slower than fp32."""
    device = torch.device(device)
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return False
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def _factor(gram: Tensor, iterations: int) -> Tensor:
    """What so many iterations multiply a matrix by, from its Gram matrix (count, short, short)."""
    a, b, c = NEWTON_SCHULZ
    first = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    first.diagonal(dim1=1, dim2=2).add_(a)
    return first if iterations == 1 else _factor(first @ gram @ first, iterations - 1) @ first


def orthogonalise(matrices: Tensor) -> Tensor:
    """Move the singular values of (count, rows, columns) matrices close to one, keeping their vectors."""
    tall = matrices.shape[1] > matrices.shape[2]  # handled from the right, since a transposed copy is slow
    matrices = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp_min(1e-12)
    # Iterating on an oblong matrix's Gram matrix alone saves a third of the work, but is unstable in bf16.
    is_oblong = max(matrices.shape[1:]) >= 2 * min(matrices.shape[1:]) and matrices.itemsize > 2
    for count in [ITERATIONS] if is_oblong else [1] * ITERATIONS:
        factor = _factor(matrices.mT @ matrices if tall else matrices @ matrices.mT, count)
        matrices = matrices @ factor if tall else factor @ matrices
    return matrices


class MuonAdamW(torch.optim.Optimizer):
    """Groups with `muon` set take orthogonalised Nesterov steps, and the others AdamW's."""

    def __init__(self, groups: list[dict[str, Any]], rate: float) -> None:
        # `fused` makes `load_state_dict` put the step counts on the parameters' device.
        super().__init__(
            groups, {"lr": rate, "weight_decay": 0.0, "muon": False, "share": 1.0, "fused": True}
        )

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], float]) -> float: ...
    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        loss = closure() if closure else None
        for group in self.param_groups:
            grads = {weight: weight.grad for weight in group["params"] if weight.grad is not None}
            if grads:
                with torch.no_grad():
                    update = self._muon if group["muon"] else self._adamw
                    update(grads, group["share"] * group["lr"], group["weight_decay"])
        return loss

    def _muon(self, grads: dict[Tensor, Tensor], rate: float, decay: float) -> None:
        by_shape: dict[tuple[torch.Size, torch.device], list[Tensor]] = defaultdict(list)
        for weight in grads:
            by_shape[weight.shape, weight.device].append(weight)
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        for (shape, device), weights in by_shape.items():
            gradients = [local(grads[weight]) for weight in weights]
            momenta = [local(self.state[weight]["momentum"]) for weight in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            dtype = torch.bfloat16 if has_fast_bf16(device) else weights[0].dtype
            ahead = torch.empty(len(weights), *momenta[0].shape, dtype=dtype, device=device)
            torch._foreach_copy_(ahead.unbind(), torch._foreach_lerp(gradients, momenta, MOMENTUM))
            updates = on_whole_matrices(orthogonalise, ahead, weights[0]).to(weights[0].dtype)
            own = list(map(local, weights))
            torch._foreach_mul_(own, 1 - rate * decay)
            # An orthogonal matrix's root mean square is 1 / sqrt(its long side).
            scale = rate * ADAM_STEP_SIZE * max(shape) ** 0.5
            torch._foreach_add_(own, updates.unbind(), alpha=-scale)

    def _adamw(self, grads: dict[Tensor, Tensor], rate: float, decay: float) -> None:
        for weight in grads:
            if not self.state[weight]:
                self.state[weight] = {
                    "step": torch.zeros((), dtype=torch.float32, device=weight.device),
                    "mean": torch.zeros_like(weight),
                    "square": torch.zeros_like(weight),
                }
        states = [self.state[weight] for weight in grads]
        adamw(
            list(map(local, grads)),
            list(map(local, grads.values())),
            [local(state["mean"]) for state in states],
            [local(state["square"]) for state in states],
            [],
            [state["step"] for state in states],
            fused=True,
            amsgrad=False,
            beta1=ADAM_BETAS[0],
            beta2=ADAM_BETAS[1],
            lr=rate,
            weight_decay=decay,
            eps=1e-8,
            maximize=False,
        )


def build_optimizer(model: nn.Module, *, rate: float, weight_decay: float) -> torch.optim.Optimizer:
    """One optimizer for the whole model. Biases and the gains of norms do not decay."""
    linear = {part.weight for part in model.modules() if isinstance(part, nn.Linear)}
    embeddings = {part.weight for part in model.modules() if isinstance(part, nn.Embedding)}
    hidden = {weight for weight in linear - embeddings if min(weight.shape) >= THINNEST}
    backbones = [part for part in model.modules() if isinstance(part, Borrowed) and part.rate_share != 1]
    borrowed = {weight for part in backbones for weight in part.borrowed()}
    trained = [weight for weight in model.parameters() if weight.requires_grad and weight not in borrowed]
    rest = [weight for weight in trained if weight not in hidden]
    groups: list[dict[str, Any]] = [
        {
            "params": [weight for weight in trained if weight in hidden],
            "weight_decay": weight_decay,
            "muon": True,
        },
        {"params": [weight for weight in rest if weight.ndim > 1], "weight_decay": weight_decay},
        {"params": [weight for weight in rest if weight.ndim <= 1]},
        *(  # weights that AdamW trained go on with it, gently
            {
                "params": [weight for weight in part.borrowed() if weight.requires_grad],
                "share": part.rate_share,
            }
            for part in backbones
        ),
    ]
    return MuonAdamW([group for group in groups if group["params"]], rate)
