"""One number for each position, such as a duration or a pitch: predicting it, and embedding it."""

import torch
from torch import Tensor, nn

from unigen.nn.conformer import Convolution
from unigen.nn.layers import Dropout, Size, within, zeroed

LAYERS = 2


class Predictor(nn.Module):
    def __init__(self, size: Size, *, kernel: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Convolution(size.width, kernel) for _ in range(LAYERS))
        self.dropout = Dropout(size.dropout)
        self.output = zeroed(nn.Linear(size.width, 1))

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        """(batch, time) from (batch, time, width)."""
        real = within(lengths, states.shape[1])
        for layer in self.layers:
            states = states + self.dropout(layer(states, real))
        values: Tensor = self.output(states)[..., 0].float()
        return values


class Knots(nn.Module):
    """A vector at each of some evenly spaced values, and straight lines between. Bins would have jumps."""

    def __init__(self, width: int, low: float, high: float, count: int) -> None:
        super().__init__()
        self.low, self.high, self.step = low, high, (high - low) / (count - 1)
        self.places = nn.Buffer(torch.linspace(low, high, count), persistent=False)
        self.vectors = nn.Linear(count, width, bias=False)

    def forward(self, values: Tensor) -> Tensor:
        distances = (values.clamp(self.low, self.high)[..., None] - self.places).abs() / self.step
        vectors: Tensor = self.vectors((1 - distances).relu())
        return vectors  # (..., width)
