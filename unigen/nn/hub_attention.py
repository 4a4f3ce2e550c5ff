"""Attention for transformers' own layers, with our masks and our cache in the place of theirs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AttentionInterface
from transformers.initialization import no_init_weights
from transformers.pytorch_utils import Conv1D

from unigen.nn.foreign import network_of
from unigen.nn.layers import KeysValues

NAME = "unigen"


def as_bias(visible: Tensor) -> Tensor:
    """(batch, queries, keys) bool as (batch, 1, queries, keys) terms of the scores."""
    return torch.where(visible, 0.0, -1e9)[:, None]


@dataclass(slots=True)
class Reading:
    """What one call of a stack attends to, and the keys and values that it leaves."""

    own_bias: Tensor | None = None
    """Of a decoder's attention to itself."""
    source_bias: Tensor | None = None
    past: Sequence[KeysValues] = ()
    source: Sequence[KeysValues] = ()
    """Each (batch, frames, width), but in memory by head, so that a step only views it."""
    present: list[KeysValues] = field(default_factory=list)
    read: list[KeysValues] = field(default_factory=list)

    def own(self, new: KeysValues) -> KeysValues:
        """(batch, heads, K, size) to the same with the past in front."""
        flat = [part.transpose(1, 2).flatten(2) for part in new]
        if self.past:
            flat = [torch.cat(pair, dim=1) for pair in zip(self.past[len(self.present)], flat, strict=True)]
        self.present.append(KeysValues(*flat))
        return KeysValues(
            *(torch.unflatten(part, 2, (new.keys.shape[1], -1)).transpose(1, 2) for part in flat)
        )

    def other(self, new: KeysValues) -> KeysValues:
        batch, heads, _, size = new.keys.shape
        if not self.source:
            self.read.append(KeysValues(*(part.reshape(batch, -1, heads * size) for part in new)))
            return new
        self.read.append(stored := self.source[len(self.read)])
        return KeysValues(*(part.reshape(batch, heads, -1, size) for part in stored))


def _attend(
    module: Any, queries: Tensor, keys: Tensor, values: Tensor, _: object, *, reading: Reading, **options: Any
) -> tuple[Tensor, None]:
    bias = reading.source_bias
    if module.is_causal:
        bias, (keys, values) = reading.own_bias, reading.own(KeysValues(keys, values))
    elif reading.own_bias is not None:
        keys, values = reading.other(KeysValues(keys, values))
    elif (relative := options.get("position_bias")) is not None:  # T5's encoder
        bias = bias + relative
    mixed = F.scaled_dot_product_attention(
        queries,
        keys,
        values,
        None if bias is None else bias.expand(-1, -1, queries.shape[2], -1).to(queries.dtype),
        scale=options["scaling"],
        enable_gqa=keys.shape[1] < queries.shape[1],
    )
    return mixed.transpose(1, 2), None


AttentionInterface.register(NAME, _attend)


def linearised(network: Any) -> Any:
    """GPT-2's transposed layers as linear ones, which an engine can quantise."""
    for name, part in list(network.named_modules()):
        if isinstance(part, Conv1D):
            linear = nn.Linear(part.nx, part.nf, device="meta")
            linear.weight, linear.bias = nn.Parameter(part.weight.T.contiguous()), part.bias
            network.set_submodule(name, linear)
    return network


def empty_network(settings: Mapping[str, Any]) -> Any:
    """The model without its output layer, and with no weights drawn."""
    with no_init_weights():
        return linearised(network_of(settings, attn_implementation=NAME))
