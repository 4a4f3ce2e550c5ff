"""The encoders of transformers' encoder-decoder models: T5, BART, Marian and Whisper."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.audio_utils import mel_filter_bank

from unigen.codecs.base import Codec
from unigen.codecs.hub_text import PrunedText
from unigen.config import Count, Share
from unigen.errors import UserError
from unigen.nn.backbone import Backbone
from unigen.nn.encoder import Memory
from unigen.nn.hub_attention import Reading, as_bias, empty_network
from unigen.nn.layers import divide_down, within
from unigen.nn.noise import Noise

WINDOW, HOP, RATE = 400, 160, 16_000  # Whisper's, in samples
SILENCE = 6 * HOP  # after a clip, so that its last frame is the same in any batch


class HubEncoder(Backbone):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        settings: dict[str, Any]
        """The model's configuration in transformers."""
        layers: Count | None = None
        """Keep only this many, from the bottom, for a student that is that much faster. By default all."""
        rate_share: Share = 0.1
        """The share of `train.rate` at which its layers learn; 0 freezes them."""
        width: Count | None = None
        """Project its states to this `model.width`, for a student with a narrower decoder."""

    has_outliers = True

    def __init__(self, config: Config, codec: Codec) -> None:
        super().__init__(config, codec)
        self.network = empty_network(config.settings).encoder
        layers = self.network.block if hasattr(self.network, "block") else self.network.layers
        if (config.layers or 0) > len(layers):
            raise UserError(f"model.backbone.layers={config.layers}, but the encoder has {len(layers)}")
        del layers[config.layers or len(layers) :]
        self.rate_share = config.rate_share
        self.requires_grad_(config.rate_share > 0)
        for part in self.modules():
            if isinstance(part, nn.Embedding):
                part.requires_grad_(False)
        own = self.network.config.d_model
        self.narrow = nn.Linear(own, config.width) if config.width else nn.Identity()
        self.norm = nn.LayerNorm(config.width) if config.width else nn.Identity()

    def borrowed(self) -> Iterable[nn.Parameter]:
        return self.network.parameters()  # type: ignore[no-any-return]

    def train(self, mode: bool = True) -> HubEncoder:
        return super().train(False)  # no dropout, so that a drafter learns from the states that it will get

    def frames(self, values: Tensor, lengths: Tensor) -> Tensor:
        return lengths

    def forward(self, values: Tensor, lengths: Tensor, noise: Noise | None) -> Memory:
        reading = Reading(source_bias=as_bias(within(lengths, values.shape[1])[:, None]))
        states = self.network(input_ids=values, reading=reading).last_hidden_state
        states = self.norm(self.narrow(states))
        return Memory(states, lengths, torch.arange(values.shape[1], device=values.device)[None], states)

    @torch.no_grad()
    def lend(self, model: nn.Module, codecs: Mapping[str, Codec]) -> None:
        target, pieces = codecs.get("target"), getattr(self.network, "embed_tokens", None)
        if (
            isinstance(target, PrunedText)
            and pieces is not None
            and pieces.num_embeddings == target.form.size
        ):
            vectors = pieces.weight[list(target.kept)]
            table = model.get_parameter("embeddings.target.weight")
            vectors = F.normalize(vectors - vectors.mean(dim=0))
            if table.shape[1] < vectors.shape[1]:  # their principal components
                vectors = F.normalize(
                    vectors @ torch.linalg.eigh(vectors.T @ vectors)[1][:, -table.shape[1] :]
                )
            table[target.size - len(vectors) : target.size] = vectors


class WhisperEncoder(HubEncoder):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(HubEncoder.Config):
        pads: bool = True
        """Hear every recording as thirty seconds, as Whisper's decoder needs. A student does not."""

    def __init__(self, config: Config, codec: Codec) -> None:
        super().__init__(config, codec)
        own = self.network.config
        self.samples = 2 * HOP * own.max_source_positions
        waves = torch.fft.rfft(torch.hann_window(WINDOW, dtype=torch.float64).diag()).T
        filters = mel_filter_bank(len(waves), own.num_mel_bins, 0.0, RATE / 2, RATE, "slaney", "slaney")
        self.waves = nn.Buffer(torch.cat([waves.real, waves.imag])[:, None].float(), persistent=False)
        self.filters = nn.Buffer(torch.tensor(filters.T).float(), persistent=False)

    def frames(self, values: Tensor, lengths: Tensor) -> Tensor:
        return divide_down(lengths, 2 * HOP).clamp(1, self.samples // (2 * HOP))

    def forward(self, values: Tensor, lengths: Tensor, noise: Noise | None) -> Memory:
        with torch.autocast(values.device.type, enabled=False):
            padded = F.pad(values, (0, self.samples if self.config.pads else SILENCE))[
                :, None, : self.samples
            ]
            parts = F.conv1d(F.pad(padded, (WINDOW // 2,) * 2, "reflect"), self.waves, stride=HOP)[..., :-1]
            real, imaginary = (parts * parts).chunk(2, dim=1)
            mel = (self.filters @ (real + imaginary)).clamp(min=1e-10).log10()
            mel = (mel.maximum(mel.amax(dim=(1, 2), keepdim=True) - 8) + 4) / 4
        network, frames = self.network, self.frames(values, lengths)
        states = F.gelu(network.conv2(F.gelu(network.conv1(mel)))).mT
        states = states + network.embed_positions(torch.arange(states.shape[1], device=states.device))
        bias = None if self.config.pads else as_bias(within(frames, states.shape[1])[:, None])
        for layer in network.layers:
            states = layer(states, None, reading=Reading(source_bias=bias))
        states = self.norm(self.narrow(network.layer_norm(states)))
        return Memory(states, frames, None, states)
