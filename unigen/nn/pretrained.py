"""Speech encoders from transformers: wav2vec 2.0 and the models that share its layout."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from unigen.codecs.base import Codec
from unigen.config import Share
from unigen.nn.backbone import Backbone
from unigen.nn.encoder import Memory
from unigen.nn.foreign import network_of
from unigen.nn.layers import within
from unigen.nn.noise import Noise
from unigen.nn.waveform import PatchConvolution, standardise

SPAN = 10  # frames that training hides at a time


class PretrainedSpeech(Backbone):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        settings: dict[str, Any]
        """The model's configuration in transformers."""
        standardise: bool = True
        """Its feature extractor's `do_normalize`."""
        rate_share: Share = 0.01
        """The share of `train.rate` at which its layers learn; 0 freezes them, like its convolutions."""
        hidden: Share = 0.05
        """The share of frames that training hides."""

    has_outliers = True

    def __init__(self, config: Config, codec: Codec, network: Any = None) -> None:
        super().__init__(config, codec)
        if network is None:
            network = network_of(config.settings)
        self.convolutions: Any = nn.ModuleList(map(PatchConvolution, network.feature_extractor.conv_layers))
        self.projection, self.stack = network.feature_projection, network.encoder
        for part in list(filter(parametrize.is_parametrized, self.stack.modules())):
            parametrize.remove_parametrizations(part, "weight")
        self.rate_share = config.rate_share
        self.requires_grad_(config.rate_share > 0).convolutions.requires_grad_(False)

    def frames(self, values: Tensor, lengths: Tensor) -> Tensor:
        for convolution in self.convolutions:
            lengths = convolution.frames(lengths)
        return lengths

    def forward(self, values: Tensor, lengths: Tensor, noise: Noise | None) -> Memory:
        with torch.autocast(values.device.type, enabled=False):
            states = (standardise(values, lengths) if self.config.standardise else values)[..., None]
            for convolution in self.convolutions:
                lengths = convolution.frames(lengths)
                states = convolution(states, lengths)
        projected = self.projection(states)
        states = projected[0] if isinstance(projected, tuple) else projected
        real = within(lengths, states.shape[1])
        if noise is not None:
            shown = noise.uniform(-(-states.shape[1] // SPAN)) >= self.config.hidden
            states = states * shown.repeat_interleave(SPAN, dim=1)[:, : states.shape[1], None]
        positions = torch.arange(states.shape[1], device=values.device)[None]
        with ExitStack() as hooks:
            # data2vec stacks its positional convolutions, and each would read what the last wrote on padding.
            for layer in getattr(self.stack.pos_conv_embed, "layers", ()):
                hooks.enter_context(layer.register_forward_hook(lambda _, __, maps: maps * real[:, None]))
            return Memory(self.stack(states, attention_mask=real)[0], lengths, positions)
