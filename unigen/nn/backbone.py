"""Someone else's encoder, in the place of `Encoder`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from unigen.codecs.base import Codec
from unigen.nn.encoder import Memory
from unigen.nn.noise import Noise


class Backbone(nn.Module, ABC):
    """It is built with random weights from its options alone; the checkpoint holds the real ones."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        """A subclass's own `Config` becomes its `model.backbone.*` options."""

    has_outliers: ClassVar[bool] = False
    """Its frames differ too much in size to share an int8 scale, so each takes its own at run time."""

    rate_share = 1.0
    """The share of the learning rate that suits its weights."""

    def __init__(self, config: Any, codec: Codec) -> None:
        super().__init__()
        self.config = config

    @abstractmethod
    def frames(self, values: Tensor, lengths: Tensor) -> Tensor:
        """(batch,) the output's lengths, each at least one."""

    @abstractmethod
    def forward(self, values: Tensor, lengths: Tensor, noise: Noise | None) -> Memory:
        """States of `model.width`, which must not depend on the padding. Only training gives `noise`."""
