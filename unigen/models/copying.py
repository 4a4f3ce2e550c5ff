"""A masked head that can copy from the source, which a small model is slow to learn by itself."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.errors import UserError
from unigen.model import Parts
from unigen.models.masked import MaskedHead
from unigen.nn.encoder import Memory
from unigen.nn.layers import KeysValues, zeroed
from unigen.nn.transformer import Context

CONTINUING = 4.0  # the first score of a source token whose neighbour is the position's neighbour too


def _neighbours(row: Memory) -> Tensor:
    """(batch, time, 2 * width) the unit vectors to the left and to the right of each position."""
    padded = F.pad(F.normalize(row.states, dim=2) * row.visible.mT, (0, 0, 1, 1))
    return torch.cat([padded[:, :-2], padded[:, 2:]], dim=2)


class CopyingHead(MaskedHead):
    """Adds a mix of the source's embeddings to each state. The output layer shares and repeats them."""

    reads: ClassVar[tuple[str, ...]] = ("tokens",)

    def __init__(self, config: Any, parts: Parts) -> None:
        if parts.codecs["source"] is not parts.codec:
            raise UserError(
                "the copying head needs one vocabulary for both sides, and so no pretrained encoder"
            )
        super().__init__(config, parts)
        width = parts.size.width
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width)
        self.gates = zeroed(nn.Linear(width, 2))

    def read(self, memory: Memory) -> Context:
        """With one more pair after the layers': what finds a source token, and its embedding."""
        assert memory.inputs is not None
        context, tokens = super().read(memory), Memory(memory.inputs, memory.lengths)
        keys = torch.cat([self.key(memory.states), _neighbours(tokens)], dim=2)
        return Context(context.visible, [*context.layers, KeysValues(keys, memory.inputs)])

    def decode(
        self, canvas: Memory, context: Context | None, inner_tokens: Callable[[Tensor], Tensor] | None = None
    ) -> Tensor:
        assert context is not None
        states, (keys, values) = super().decode(canvas, context, inner_tokens), context.layers[-1]
        continuing, copying = (2 * (self.gates(states) / 2).sigmoid()).chunk(2, dim=2)
        queries = torch.cat(
            [self.query(states) * states.shape[2] ** -0.5, CONTINUING * continuing * _neighbours(canvas)],
            dim=2,
        )
        shares = (queries @ keys.mT).where(context.visible, -1e9).softmax(dim=2)
        mixed: Tensor = states + copying * (shares @ values) / 2
        return mixed
