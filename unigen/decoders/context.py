"""Attention keys and values as the flat lists of arrays that stages take and return."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.nn.layers import KeysValues
    from unigen.nn.transformer import Context


def flatten(layers: Sequence[KeysValues]) -> list[Tensor]:
    from unigen.nn import transformer

    return transformer.flatten(layers)


def pair_up(arrays: Sequence[Tensor]) -> list[KeysValues]:
    from unigen.nn import transformer

    return transformer.pair_up(arrays)


def pack(context: Context) -> list[Tensor]:
    return context.arrays()


def unpack(arrays: Sequence[Tensor]) -> Context:
    from unigen.nn.transformer import Context

    return Context.of(arrays)
