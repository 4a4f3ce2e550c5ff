"""Muon for the hidden matrices and AdamW for everything else, under one learning rate."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import batched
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
# They bring every value above 0.002 to between 0.68 and 1.2. A line and the sum of w s / (s^2 + p) over
# these (w, p) bring it to between 0.8 and 1.1. Two inverses take half the iterations' work, but need fp32.
SLOPE, POLES = 0.914, ((0.176, 9.186e-3), (8.758e-3, 1.896e-5))
FAINTEST = 1e-12  # norm
CPU_STACK = 2**21  # values that are orthogonalised at once; larger stacks leave the cache


def has_fast_bf16(device: torch.device | str) -> bool:
    """Whether the device multiplies bf16 in hardware. Emulated, it is far slower than fp32."""
    device = torch.device(device)
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return False
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


def _polynomial(gram: Tensor) -> Tensor:
    a, b, c = NEWTON_SCHULZ
    factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal(dim1=1, dim2=2).add_(a)
    return factor


def _rational(gram: Tensor) -> Tensor:
    """The factor for a matrix of any norm, whose square is the trace of its Gram matrix."""
    squares = gram.diagonal(dim1=1, dim2=2).sum(dim=1).clamp_min(FAINTEST**2)[:, None, None]
    unit, identity = gram / squares, torch.eye(gram.shape[1])
    factor = (SLOPE * identity).repeat(len(gram), 1, 1)
    for weight, pole in POLES:
        factor.add_(
            torch.cholesky_inverse(torch.linalg.cholesky(unit.add(identity, alpha=pole))), alpha=weight
        )
    return factor.mul_(squares.rsqrt())


def orthogonalise(matrices: Tensor) -> Tensor:
    """Move the singular values of (count, rows, columns) matrices close to one, keeping their vectors."""
    tall = matrices.shape[1] > matrices.shape[2]  # handled from the right, since a transposed copy is slow

    def times(factor: Callable[[Tensor], Tensor], own: Tensor) -> Tensor:
        return own @ factor(own.mT @ own) if tall else factor(own @ own.mT) @ own

    if matrices.is_cpu and matrices.dtype == torch.float32:
        return times(_rational, matrices)
    matrices = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp_min(FAINTEST)
    for _ in range(ITERATIONS):
        matrices = times(_polynomial, matrices)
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
            count = max(1, CPU_STACK // shape.numel()) if device.type == "cpu" else len(weights)
            for stack in batched(weights, count, strict=False):
                self._step_stack(stack, [local(grads[weight]) for weight in stack], rate, decay)

    def _step_stack(self, weights: Sequence[Tensor], grads: list[Tensor], rate: float, decay: float) -> None:
        first, momenta = weights[0], [local(self.state[weight]["momentum"]) for weight in weights]
        torch._foreach_lerp_(momenta, grads, 1 - MOMENTUM)
        dtype = torch.bfloat16 if has_fast_bf16(first.device) else first.dtype
        ahead = torch.empty(len(weights), *momenta[0].shape, dtype=dtype, device=first.device)
        torch._foreach_copy_(ahead.unbind(), torch._foreach_lerp(grads, momenta, MOMENTUM))
        updates = on_whole_matrices(orthogonalise, ahead, first).to(first.dtype)
        own = list(map(local, weights))
        torch._foreach_mul_(own, 1 - rate * decay)
        # An orthogonal matrix's root mean square is 1 / sqrt(its long side).
        torch._foreach_add_(own, updates.unbind(), alpha=-rate * ADAM_STEP_SIZE * max(first.shape) ** 0.5)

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
