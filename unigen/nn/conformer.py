"""The speech encoder: attention for what is far away, convolution for what is near."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional as F

from unigen.nn.layers import Dropout, FeedForward, SelfAttention, Size, within


class Convolution(nn.Module):
    """Pre-norm gated depthwise convolution, without the residual."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 2 * width)
        # Two-dimensional because the one-dimensional kernels of the CPU engines are slower.
        self.depthwise = nn.Conv2d(width, width, (1, kernel), padding=(0, kernel // 2), groups=width)
        self.mixed_norm = nn.LayerNorm(width)  # BatchNorm would let rows see each other
        self.output = nn.Linear(width, width)

    def forward(self, states: Tensor, real: Tensor) -> Tensor:
        gated = F.glu(self.project(self.norm(states))) * real[..., None]  # (batch, frames, width)
        mixed = self.depthwise(gated[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(1)
        output: Tensor = self.output(F.silu(self.mixed_norm(mixed)))
        return output


class ConformerLayer(nn.Module):
    def __init__(self, size: Size, kernel: int) -> None:
        super().__init__()
        self.first_feed_forward = FeedForward(size)
        self.attention = SelfAttention(size)
        self.convolution = Convolution(size.width, kernel)
        self.last_feed_forward = FeedForward(size)
        self.norm = nn.LayerNorm(size.width)
        self.dropout = Dropout(size.dropout)

    def forward(self, states: Tensor, real: Tensor) -> Tensor:
        states = states.add(self.dropout(self.first_feed_forward(states)), alpha=0.5)
        states = states + self.dropout(self.attention(states, real[:, None])[0])
        states = states + self.dropout(self.convolution(states, real))
        states = states.add(self.dropout(self.last_feed_forward(states)), alpha=0.5)
        normalised: Tensor = self.norm(states)
        return normalised


class Conformer(nn.Module):
    """Conformer layers (Gulati et al., 2020).

    They get no absolute positions: the convolutions tell what is next to what, and CTC learns faster so.
    """

    def __init__(self, size: Size, layers: int, *, kernel: int = 15) -> None:
        super().__init__()
        if kernel < 1 or kernel % 2 == 0:
            raise ValueError(f"kernel must be a positive odd number of frames, not {kernel}")
        self.dropout = Dropout(size.dropout)
        self.layers = nn.ModuleList(ConformerLayer(size, kernel) for _ in range(layers))

    def norm(self, states: Tensor) -> Tensor:
        """The last layer's norm."""
        normalised: Tensor = self.layers[-1].get_submodule("norm")(states)
        return normalised

    def forward(
        self, states: Tensor, lengths: Tensor, after_layer: Callable[[int, Tensor], Tensor] | None = None
    ) -> Tensor:
        """Return normalised states (batch, frames, width); those past a row's length mean nothing."""
        real = within(lengths, states.shape[1])
        hidden: Tensor = self.dropout(states)
        for index, layer in enumerate(self.layers):
            hidden = layer(hidden, real)
            if after_layer is not None:
                hidden = after_layer(index, hidden)
        return hidden
