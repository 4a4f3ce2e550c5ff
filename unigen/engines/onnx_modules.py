"""Stand-ins that export as ONNX Runtime's fused operators. They compute nothing in PyTorch."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.onnx.ops import symbolic

from unigen.nn.layers import DotProduct

THINNEST = 16  # a layer with fewer outputs costs nothing in fp32, and its output is usually a measurement
HEADROOM = 1.1  # for inputs a little beyond those of the validation set


class Int8Linear(nn.Module):
    """Inputs have one scale fixed by calibration, so that a row never depends on its batch or its padding."""

    def __init__(self, linear: nn.Linear, input_range: Sequence[float], bits: int) -> None:
        super().__init__()
        low, high = (HEADROOM * end for end in input_range)
        step = max(high - low, 1e-6) / 255
        weight = linear.weight.detach().T.contiguous()  # (inputs, outputs)
        weight_steps = weight.abs().amax(dim=0).clamp(min=1e-8) / (2 ** (bits - 1) - 1)
        self.step = nn.Buffer(torch.tensor(step))
        self.zero = nn.Buffer(torch.tensor(round(-low / step), dtype=torch.uint8))
        self.weight = nn.Buffer((weight / weight_steps).round().to(torch.int8))
        self.weight_steps = nn.Buffer(weight_steps)
        self.bias = None if linear.bias is None else nn.Buffer(linear.bias.detach().clone())

    def forward(self, inputs: Tensor) -> Tensor:
        levels = symbolic(
            "QuantizeLinear", (inputs, self.step, self.zero), dtype=torch.uint8, shape=inputs.shape
        )
        return symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (levels, self.weight, self.step, self.weight_steps, self.zero, None, self.bias),
            dtype=torch.float32,
            shape=(*inputs.shape[:-1], self.weight.shape[1]),
            version=1,
        )


class FusedDotProduct(DotProduct):
    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor) -> Tensor:
        shape = (queries.shape[0], 1, queries.shape[1], keys.shape[1])
        bias = torch.where(visible, 0.0, -1e9)[:, None].expand(shape)
        return symbolic(
            "Attention",
            (queries, keys, values, bias),
            {"q_num_heads": self.heads, "kv_num_heads": self.heads},
            dtype=torch.float32,
            shape=queries.shape,
        )


def fuse(model: nn.Module, ranges: Mapping[str, Sequence[float]], bits: int | None) -> None:
    """Swap the stand-ins in. With `bits`, every linear layer that has an input range becomes int8."""
    for name, module in list(model.named_modules()):
        if type(module) is DotProduct:
            model.set_submodule(name, FusedDotProduct(module.heads))
        elif isinstance(module, nn.Linear) and bits and name in ranges and module.out_features >= THINNEST:
            model.set_submodule(name, Int8Linear(module, ranges[name], bits))
