"""The few log-probabilities that a loss reads, without an fp32 (positions, vocabulary) tensor."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from unigen.nn.vocabulary import OutputLayer

CPU_CHUNK = 2**21  # logits at a time: they stay in cache, yet repay packing the matrix for each product
ACCELERATOR_CHUNK = 2**27
MOST_KEPT = 2**27  # probabilities held for the backward pass; beyond this it computes them again
ROW_STEP = 32  # oneDNN compiles a kernel for each new shape, so the number of rows is rounded up


def at_least_fp32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def product_dtype(weight: Tensor) -> torch.dtype:
    """bf16 under its autocast. Never fp16, in which small probabilities would vanish."""
    device = weight.device.type
    autocast = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.bfloat16
    return torch.bfloat16 if autocast and weight.dtype == torch.float32 else weight.dtype


def chunk_rows(weight: Tensor) -> int:
    return max(256, (CPU_CHUNK if weight.is_cpu else ACCELERATOR_CHUNK) // len(weight) // ROW_STEP * ROW_STEP)


class _LogSoftmaxAt(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor, ids: Tensor) -> Tensor:
        rows = chunk_rows(weight)
        picked, probabilities = [], []
        for part, columns in zip(torch.split(states, rows), torch.split(ids, rows), strict=True):
            logits = (part @ weight.T).add_(bias)  # (rows, vocabulary)
            shares = logits.softmax(-1)
            # Any logit less its log-probability is the normaliser, and the largest cannot underflow.
            top, top_share = (at_least_fp32(values.amax(-1, keepdim=True)) for values in (logits, shares))
            picked.append(logits.gather(1, columns) - top + top_share.log())
            probabilities.append(shares if len(states) * len(weight) <= MOST_KEPT else None)
        ctx.save_for_backward(states, weight, bias, ids, *probabilities)
        return torch.cat(picked)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        states, weight, bias, ids, *probabilities = ctx.saved_tensors
        rows = chunk_rows(weight)
        to_states, to_weight = [], torch.zeros_like(weight, dtype=grad.dtype)
        chunks = zip(*(torch.split(whole, rows) for whole in (states, ids, grad)), probabilities, strict=True)
        for part, columns, upstream, shares in chunks:
            if shares is None:
                shares = (part @ weight.T).add_(bias).softmax(-1)
            to_logits = shares * -upstream.sum(-1, keepdim=True).to(shares.dtype)  # (rows, vocabulary)
            to_logits.scatter_add_(1, columns, upstream.to(shares.dtype))
            to_states.append(to_logits @ weight)
            to_weight += to_logits.T @ part
        return torch.cat(to_states), to_weight, None, None


def log_softmax_at(states: Tensor, output: OutputLayer, ids: Tensor) -> Tensor:
    """`output(states).log_softmax(-1).gather(1, ids)` in at least fp32, for (n, width) and (n, k)."""
    dtype = product_dtype(output.weight)
    count, padding = len(states), (0, 0, 0, -len(states) % ROW_STEP)
    states, ids = F.pad(states, padding), F.pad(ids, padding)
    with torch.autocast(states.device.type, enabled=False):
        inputs = (part.to(dtype) for part in (states, output.weight, output.bias))
        picked: Tensor = _LogSoftmaxAt.apply(*inputs, ids)
    return picked[:count]
