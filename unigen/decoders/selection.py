"""Selections that stages share, so that only ids and a few scores leave the network."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from unigen.nn.layers import KeysValues
    from unigen.nn.transformer import Context


def best_tokens(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest id and its probability, for logits (..., vocabulary)."""
    from unigen.nn.vocabulary import BLOCK

    # Engines vectorise a maximum but not an argmax, so find the best block first and then search only it.
    blocks = logits.float().softmax(dim=-1).reshape(-1, logits.shape[-1] // BLOCK, BLOCK)
    peaks = blocks.amax(dim=1)  # (positions, BLOCK): a block is every BLOCK-th id
    lanes = peaks.argmax(dim=1, keepdim=True)
    within = blocks.gather(2, lanes[:, None].expand(-1, blocks.shape[1], 1))[..., 0].argmax(dim=1)
    ids, probabilities = within * BLOCK + lanes[:, 0], peaks.gather(1, lanes)
    return ids.reshape(logits.shape[:-1]), probabilities.reshape(logits.shape[:-1])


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
