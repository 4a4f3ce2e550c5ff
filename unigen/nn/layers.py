"""The pieces that the Transformer and the Conformer share."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


@dataclass(frozen=True, kw_only=True, slots=True)
class Size:
    """The dimensions of one layer."""

    width: int
    attention_heads: int
    feed_forward: int
    dropout: float


class KeysValues(NamedTuple):
    keys: Tensor  # (batch, time, width)
    values: Tensor  # (batch, time, width)


def within(lengths: Tensor, time: int) -> Tensor:
    """(batch, time) bool, False on padding."""
    return torch.arange(time, device=lengths.device) < lengths[:, None]


def divide_down(counts: Tensor, divisors: Tensor | int) -> Tensor:
    """`//` for counts, which are never negative: it exports as one operator in place of ten."""
    return torch.div(counts, divisors, rounding_mode="trunc")


def zeroed(layer: nn.Linear) -> nn.Linear:
    """A layer that adds nothing at first, so that a network with it can start from one without."""
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer


class Dropout(nn.Module):
    """Dropout that spends one random byte a value on the CPU, where drawing floats dominates a step."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped = round(rate * 256)  # of 256 byte values

    def forward(self, states: Tensor) -> Tensor:
        if not self.training or not self.dropped:
            return states
        if states.device.type != "cpu":
            return F.dropout(states, self.dropped / 256)
        words = torch.empty(-(-states.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        kept = words.view(torch.uint8)[: states.numel()].view(states.shape).ge_(self.dropped)
        return states * kept.to(states.dtype).mul_(256 / (256 - self.dropped))


class Sinusoids(nn.Module):
    """Position vectors from a formula, so that no length is out of range."""

    rates: Tensor
    phases: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        rates = torch.exp(torch.arange(width) // 2 * (-2 * math.log(10_000) / width))
        self.register_buffer("rates", rates, persistent=False)
        self.register_buffer("phases", torch.arange(width) % 2 * (math.pi / 2), persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        return torch.sin(positions[..., None] * self.rates + self.phases)  # (..., width)


class DotProduct(nn.Module):
    """Multi-head attention without its projections: a module, so that an engine can fuse it."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(
        self,
        queries: Tensor,  # (batch, queries, width)
        keys: Tensor,  # (batch, time, width)
        values: Tensor,  # (batch, time, width)
        visible: Tensor,  # (batch, 1 or queries, time) bool; every query sees at least one key
    ) -> Tensor:
        split = (
            torch.unflatten(part, -1, (self.heads, -1)).transpose(1, 2) for part in (queries, keys, values)
        )
        q, k, v = split  # (batch, heads, time, width / heads)
        if q.is_cpu and q.requires_grad and q.dtype == torch.bfloat16:
            # The fused CPU kernel's bf16 backward pass takes two to five times as long as plain products.
            hidden = torch.where(visible[:, None], 0.0, -torch.inf).to(q.dtype)
            scores = hidden.add(q.contiguous() @ k.contiguous().mT, alpha=q.shape[-1] ** -0.5)
            mixed = scores.softmax(-1) @ v
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, visible[:, None])
        return mixed.transpose(1, 2).flatten(2)


class SelfAttention(nn.Module):
    """Pre-norm self-attention, without the residual. It returns its keys and values for a cache."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size.width)
        self.project = nn.Linear(size.width, 3 * size.width)
        self.attend = DotProduct(size.attention_heads)
        self.output = nn.Linear(size.width, size.width)

    def forward(
        self, states: Tensor, visible: Tensor, past: KeysValues | None = None, seen: Tensor | None = None
    ) -> tuple[Tensor, KeysValues]:
        """With `seen`, keys and values come from those vectors and not from the states."""
        queries, keys, values = self.project(self.norm(states)).chunk(3, dim=-1)
        if seen is not None:
            _, keys, values = self.project(self.norm(seen)).chunk(3, dim=-1)
        if past is not None:
            keys, values = torch.cat([past.keys, keys], dim=1), torch.cat([past.values, values], dim=1)
        return self.output(self.attend(queries, keys, values, visible)), KeysValues(keys, values)


class CrossAttention(nn.Module):
    """Pre-norm attention to the encoder, whose keys and values are computed once by `read`."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size.width)
        self.query = nn.Linear(size.width, size.width)
        self.key_value = nn.Linear(size.width, 2 * size.width)
        self.attend = DotProduct(size.attention_heads)
        self.output = nn.Linear(size.width, size.width)

    def read(self, memory: Tensor) -> KeysValues:
        return KeysValues(*self.key_value(memory).chunk(2, dim=-1))

    def forward(self, states: Tensor, source: KeysValues, visible: Tensor) -> Tensor:
        mixed: Tensor = self.output(self.attend(self.query(self.norm(states)), *source, visible))
        return mixed


class FeedForward(nn.Sequential):
    """Pre-norm feed-forward block, without the residual."""

    def __init__(self, size: Size, activation: type[nn.Module] = nn.ReLU) -> None:
        super().__init__(
            nn.LayerNorm(size.width),
            nn.Linear(size.width, size.feed_forward),
            activation(),
            nn.Linear(size.feed_forward, size.width),
        )
