"""Attention keys and values as the flat lists of arrays that stages take and return."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.nn.layers import KeysValues
    from unigen.nn.transformer import Context


def flatten(layers: Sequence[KeysValues]) -> list[Tensor]:
    return [array for layer in layers for array in layer]


def pair_up(arrays: Sequence[Tensor]) -> list[KeysValues]:
    from unigen.nn.layers import KeysValues

    return [KeysValues(*pair) for pair in zip(arrays[::2], arrays[1::2], strict=True)]


def pack(context: Context) -> list[Tensor]:
    """A context as a stage's outputs: arrays whose first axis is the batch."""
    return [context.visible, *flatten(context.layers)]


def unpack(arrays: Sequence[Tensor]) -> Context:
    from unigen.nn.transformer import Context

    return Context(arrays[0], pair_up(arrays[1:]))
