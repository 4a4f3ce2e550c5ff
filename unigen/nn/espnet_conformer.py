"""The Conformer encoder (Gulati et al., 2020) in the arrangement that ESPnet trains."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from unigen.codecs.base import Codec
from unigen.config import Count, Natural, Share
from unigen.nn.augment import Augmentation, hide, stretch
from unigen.nn.backbone import Backbone
from unigen.nn.encoder import Memory
from unigen.nn.espnet_front_end import CentredLogMel, Normalisation, PatchSubsampling, Window
from unigen.nn.layers import Dropout, FeedForward, SelfAttention, Size, within
from unigen.nn.noise import Noise

ACTIVATIONS = {"swish": nn.SiLU, "relu": nn.ReLU, "tanh": nn.Tanh, "hardtanh": nn.Hardtanh, "selu": nn.SELU}
EPSILON = 1e-12  # of its layer norms


class Distances(NamedTuple):
    """What every layer's attention needs to score a query against its distance from a key."""

    vectors: Tensor  # (distances, width)
    places: Tensor  # (batch, heads, frames * frames) into the flattened scores (frames, distances)
    counted: Tensor | None  # (frames, frames) 0 where a pair has no such score
    hidden: Tensor  # (batch, 1, 1, frames) 0, or far below it on padding


class RelativeAttention(nn.Module):
    """Pre-norm Transformer-XL attention, without the residual. The content bias is part of the queries'."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.heads = size.attention_heads
        self.norm = nn.LayerNorm(size.width)
        self.project = nn.Linear(size.width, 3 * size.width)
        self.distance = nn.Linear(size.width, size.width, bias=False)
        self.distance_bias = nn.Parameter(torch.zeros(size.width))
        self.output = nn.Linear(size.width, size.width)

    def forward(self, states: Tensor, distances: Distances) -> Tensor:
        batch, frames, _ = states.shape
        parts = self.project(self.norm(states)).reshape(batch, frames, 3 * self.heads, -1).transpose(1, 2)
        queries, keys, values = parts.chunk(3, dim=1)  # (batch, heads, frames, width / heads)
        vectors = self.distance(distances.vectors).unflatten(1, (self.heads, -1)).permute(1, 2, 0)
        placed = (queries + self.distance_bias.view(self.heads, 1, -1)) @ vectors
        bias = placed.flatten(2).gather(2, distances.places).reshape(batch, self.heads, frames, frames)
        if distances.counted is not None:
            bias = bias * distances.counted
        mixed = (queries @ keys.mT + bias + distances.hidden).softmax(dim=3) @ values
        output: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return output


class GatedConvolution(nn.Module):
    """Pre-norm, without the residual. The depthwise weights hold the batch norm that they learnt under."""

    def __init__(self, width: int, kernel: int, activation: type[nn.Module]) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 2 * width)
        self.depthwise = nn.Conv2d(width, width, (1, kernel), padding=(0, kernel // 2), groups=width)
        self.activation = activation()
        self.output = nn.Linear(width, width)

    def forward(self, states: Tensor, real: Tensor) -> Tensor:
        gated = F.glu(self.project(self.norm(states))) * real[..., None]
        mixed = self.depthwise(gated[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(1)
        output: Tensor = self.output(self.activation(mixed))
        return output


class Layer(nn.Module):
    """Where two feed-forward blocks each add a half, that is in their weights."""

    def __init__(self, config: EspnetConformer.Config) -> None:
        super().__init__()
        activation, width = ACTIVATIONS[config.activation], config.width
        size = Size(
            width=width, attention_heads=config.attention_heads, feed_forward=config.feed_forward, dropout=0
        )
        self.first_feed_forward = FeedForward(size, activation) if config.macaron else None
        self.attention = (SelfAttention if config.positions == "absolute" else RelativeAttention)(size)
        self.convolution = GatedConvolution(width, config.kernel, activation) if config.kernel else None
        self.last_feed_forward = FeedForward(size, activation)
        self.norm = nn.LayerNorm(width) if config.kernel else nn.Identity()
        self.dropout = Dropout(config.dropout)

    def forward(self, states: Tensor, real: Tensor, distances: Distances | None) -> Tensor:
        if self.first_feed_forward is not None:
            states = states + self.dropout(self.first_feed_forward(states))
        mixed = self.attention(states, distances) if distances else self.attention(states, real[:, None])[0]
        states = states + self.dropout(mixed)
        if self.convolution is not None:
            states = states + self.dropout(self.convolution(states, real))
        normalised: Tensor = self.norm(states + self.dropout(self.last_feed_forward(states)))
        return normalised


class EspnetConformer(Backbone):
    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        """`unigen import espnet` sets all but the last three, which are for fine-tuning."""

        fourier: Count
        """Samples in each Fourier transform (`n_fft`)."""
        window: Window | None
        """The window function."""
        window_length: Count
        """In samples."""
        hop: Count
        """Samples from one frame to the next."""
        mel_bins: Count
        utterance_means: bool
        """Subtract each recording's own mean from its features."""
        utterance_variances: bool
        """Divide them by that recording's own deviation."""
        subsampling: tuple[tuple[Count, Count], ...]
        """Each convolution's kernel and stride."""
        width: Count
        attention_heads: Count
        feed_forward: Count
        layers: Count
        macaron: bool
        """Each layer has a feed-forward block before its attention too."""
        kernel: Natural
        """0 for layers with no convolution."""
        activation: str
        positions: Literal["absolute", "relative", "legacy"]
        horizon: Count
        """Legacy positions count down from here."""
        conditioned: tuple[Count, ...]
        """The layers, from 1, after which a guess at the `symbols` is fed back (self-conditioned CTC)."""
        symbols: Count
        """The size of the CTC vocabulary."""
        rate_share: Share = 0.1
        """The share of `train.rate` at which it learns; 0 freezes it."""
        dropout: Share = 0.1
        """On what each block adds to its input."""
        augmentation: Augmentation = field(default_factory=Augmentation)

    def __init__(self, config: Config, codec: Codec) -> None:
        super().__init__(config, codec)
        bins, width = config.mel_bins, config.width
        self.log_mel = CentredLogMel(config.fourier, config.window, config.window_length, config.hop, bins)
        self.normalise = Normalisation(
            bins, own_means=config.utterance_means, own_variances=config.utterance_variances
        )
        self.subsampling = PatchSubsampling(bins, width, config.subsampling)
        self.rates = nn.Buffer(
            torch.exp(torch.arange(0.0, width, 2) * (-math.log(10_000) / width)), persistent=False
        )
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(width)
        if config.conditioned:
            self.guess, self.feedback = nn.Linear(width, config.symbols), nn.Linear(config.symbols, width)
        for part in self.modules():
            if isinstance(part, nn.LayerNorm):
                part.eps = EPSILON
        self.rate_share = config.rate_share
        self.requires_grad_(config.rate_share > 0)

    def frames(self, values: Tensor, lengths: Tensor) -> Tensor:
        return self.subsampling.frames(self.log_mel.frames(lengths))

    def _sinusoids(self, positions: Tensor) -> Tensor:
        """Unlike `Sinusoids` it adds no phase, which would round the large angles of legacy positions."""
        angles = positions[:, None] * self.rates
        return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)

    def _distances(self, lengths: Tensor, real: Tensor) -> Distances:
        batch, frames = real.shape
        keys = torch.arange(frames, device=real.device)
        queries, counted = keys[:, None], None
        ahead = keys - queries
        if self.config.positions == "relative":
            positions = frames - 1 - torch.arange(2 * frames - 1, device=real.device)
            places = (queries * (2 * frames - 1) + (frames - 1) + ahead)[None]
        else:
            # One vector a frame, shifted as for a left-to-right model. So the past is counted from the
            # row's own end, the next key gets nothing, and later keys are scored by the next query.
            positions, counted = self.config.horizon - 1 - keys, (ahead != 1).float()
            columns = torch.where(ahead > 0, frames + ahead - 2, lengths[:, None, None] - 1 + ahead)
            places = (queries * frames + columns).clamp(min=0)
        places = places.flatten(1)[:, None].expand(batch, self.config.attention_heads, -1)
        hidden = torch.where(real, 0.0, -1e9)[:, None, None]
        return Distances(self._sinusoids(positions), places, counted, hidden)

    def _features(self, values: Tensor, lengths: Tensor, noise: Noise | None) -> tuple[Tensor, Tensor]:
        frames, augmentation = self.log_mel.frames(lengths), self.config.augmentation
        features = self.normalise(self.log_mel(values, lengths, self.subsampling.least), frames)
        if noise is not None:
            features, frames = stretch(features, frames, augmentation, noise)
            features = (
                hide(features, frames, augmentation, noise) * within(frames, features.shape[1])[..., None]
            )
        return features, frames

    def forward(self, values: Tensor, lengths: Tensor, noise: Noise | None) -> Memory:
        with torch.autocast(values.device.type, enabled=False):  # bf16 would drown the quiet bins
            features, frames = self._features(values, lengths, noise)
        states, lengths = self.subsampling(features), self.subsampling.frames(frames)
        real, distances = within(lengths, states.shape[1]), None
        if self.config.positions == "absolute":
            states = states + self._sinusoids(torch.arange(states.shape[1], device=states.device))
        else:
            distances = self._distances(lengths, real)
        for number, layer in enumerate(self.layers, start=1):
            states = layer(states, real, distances)
            if number in self.config.conditioned:
                states = states + self.feedback(self.guess(self.norm(states)).softmax(dim=2))
        return Memory(self.norm(states), lengths)
