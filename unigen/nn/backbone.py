"""Someone else's encoder, in the place of `Encoder`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from unigen.codecs.base import Codec
from unigen.errors import UserError
from unigen.nn.encoder import Memory
from unigen.nn.noise import Noise
from unigen.nn.transformer import Transformer


class Borrowed(nn.Module):
    """A part with someone else's weights."""

    rate_share = 1.0
    """The share of the learning rate that suits them."""

    has_outliers = False
    """Its frames differ too much in size to share an int8 scale, so each takes its own at run time."""

    def borrowed(self) -> Iterable[nn.Parameter]:
        """Its other weights are new, and learn at the full rate."""
        return self.parameters()


class Backbone(Borrowed, ABC):
    """It is built with random weights from its options alone; the checkpoint holds the real ones."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        """A subclass's own `Config` becomes its `model.backbone.*` options."""

    def __init__(self, config: Any, codec: Codec) -> None:
        super().__init__()
        self.config = config

    @abstractmethod
    def frames(self, values: Tensor, lengths: Tensor) -> Tensor:
        """(batch,) the output's lengths, each at least one."""

    @abstractmethod
    def forward(self, values: Tensor, lengths: Tensor, noise: Noise | None) -> Memory:
        """States of `model.width`, which must not depend on the padding. Only training gives `noise`."""

    def decoder(self, *, frozen: bool) -> Transformer:
        """A decoder stack with the shape of its layers."""
        raise UserError("model.pretrained_decoder needs a pretrained text encoder, as init=hf:NAME")

    def lend(self, model: nn.Module, codecs: Mapping[str, Codec]) -> None:
        """Start the rest of a new model from this encoder's weights."""
