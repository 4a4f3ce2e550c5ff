"""Vision encoders from transformers: ViT and DINOv2."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.codecs.base import Codec
from unigen.codecs.image import PATCH, ImageCodec
from unigen.config import Count, Share
from unigen.errors import UserError
from unigen.nn.backbone import Backbone
from unigen.nn.encoder import Memory
from unigen.nn.foreign import network_of
from unigen.nn.noise import Noise

REMEMBERED_BYTES = 2**30


class PretrainedVision(Backbone):
    """A frame for the whole picture, and one for each cell of a coarse grid."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        settings: dict[str, Any]
        """The model's configuration in transformers."""
        mean: tuple[float, ...]
        """Subtracted from each colour channel, as its image processor does."""
        deviation: tuple[float, ...]
        """Each channel is then divided by this."""
        rate_share: Share = 0.0
        """The share of `train.rate` at which its layers learn; 0 freezes them."""
        pooling: Count = 2
        """Average its patches in squares of this side."""

    has_outliers = True

    def __init__(self, config: Config, codec: Codec) -> None:
        if not isinstance(codec, ImageCodec):
            raise UserError("this encoder reads pictures, which the task does not give")
        super().__init__(config, codec)
        self.network = network_of(config.settings)
        settings = self.network.config
        self.options = {"interpolate_pos_encoding": True} if settings.model_type == "vit" else {}
        self.network.pooler = None
        self.side, self.across = codec.side, codec.side // settings.patch_size
        if codec.side % (settings.patch_size * config.pooling):
            step = settings.patch_size * config.pooling
            raise UserError(f"task.image_size={codec.side} must be a multiple of {step} for this encoder")
        self.mean, self.deviation = (
            nn.Buffer(255 * torch.tensor(own)[:, None, None], persistent=False)
            for own in (config.mean, config.deviation)
        )
        self.rate_share = config.rate_share
        self.requires_grad_(config.rate_share > 0)
        self.seen: dict[bytes, Tensor] = {}

    def frames(self, values: Tensor, lengths: Tensor) -> Tensor:
        return torch.full_like(lengths, 1 + (self.across // self.config.pooling) ** 2)

    def _see(self, values: Tensor) -> Tensor:
        grid = values.float().reshape(-1, self.side // PATCH, self.side // PATCH, PATCH, PATCH, 3)
        pixels = grid.permute(0, 5, 1, 3, 2, 4).reshape(-1, 3, self.side, self.side)
        states = self.network((pixels - self.mean) / self.deviation, **self.options).last_hidden_state
        cells = F.avg_pool2d(states[:, 1:].mT.unflatten(2, (self.across, self.across)), self.config.pooling)
        states = torch.cat([states[:, :1], cells.flatten(2).mT], dim=1)
        return F.layer_norm(states, states.shape[2:])

    def _recall(self, values: Tensor) -> Tensor:
        """A frozen network sees each picture once, while there is room to remember it."""
        keys = [sha256(row.tobytes()).digest() for row in values.cpu().numpy()]
        new = {key: row for row, key in enumerate(keys) if key not in self.seen}
        found = dict(zip(new, self._see(values[list(new.values())]).cpu(), strict=True)) if new else {}
        states = torch.stack([found[key] if key in found else self.seen[key] for key in keys])
        if len(self.seen) * states[0].nbytes < REMEMBERED_BYTES:
            self.seen |= found
        return states.to(values.device)

    def forward(self, values: Tensor, lengths: Tensor, noise: Noise | None) -> Memory:
        states = self._see(values) if noise is None or self.rate_share else self._recall(values)
        positions = torch.arange(states.shape[1], device=values.device)[None]
        return Memory(states, self.frames(values, lengths), positions)
