"""Stand-ins that export as ONNX Runtime's fused operators. They compute nothing in PyTorch."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.onnx.ops import symbolic

from unigen.nn.layers import DotProduct

THINNEST = (
    16  # a layer with fewer inputs or outputs costs nothing in fp32, and these are usually measurements
)
STEPPING = ("heads.causal.", "heads.medusa.", "heads.block_draft.")
OUTLIER = 6.0  # times the mean size of a layer's inputs; below it, evening them out does not repay its time
HEADROOM = 1.1  # for inputs a little beyond those of the validation set

# One node to PyTorch's exporter, whose time grows with their number. ONNX Runtime inlines it.
FRAME_SCALED = """
<domain: "unigen", opset_import: ["": 23, "com.microsoft": 1]>
FrameScaled (inputs, weight, weight_steps) => (outputs) {
    last = Constant <value_ints = [-1]> ()
    faintest = Constant <value_float = 1e-12> ()
    highest = Constant <value_float = 127.0> ()
    one = Constant <value_float = 1.0> ()
    zero = Constant <value = uint8 {128}> ()
    most = ReduceMax (inputs, last)
    least = ReduceMin (inputs, last)
    depth = Neg (least)
    peaks = Max (most, depth, faintest)
    steps = Div (peaks, highest)
    listed = Reshape (steps, last)
    count = Shape (listed)
    zeros = Expand (zero, count)
    frames = Flatten <axis = -1> (inputs)
    flat_levels = QuantizeLinear <axis = 0> (frames, listed, zeros)
    shape = Shape (inputs)
    levels = Reshape (flat_levels, shape)
    products = com.microsoft.MatMulIntegerToFloat (levels, weight, one, weight_steps, zero)
    outputs = Mul (products, steps)
}
"""

# The same for a decoder's few positions, where each operator's start costs more than its work.
# A frame of zeros gets arbitrary levels, which its peak of zero then cancels.
STEP_SCALED = """
<domain: "unigen", opset_import: ["": 23, "com.microsoft": 1]>
StepScaled (inputs, weight, weight_steps) => (outputs) {
    last = Constant <value_ints = [-1]> ()
    step = Constant <value_float = 0.007874016> ()
    zero = Constant <value = uint8 {128}> ()
    sizes = Abs (inputs)
    peaks = ReduceMax (sizes, last)
    shares = Div (inputs, peaks)
    levels = QuantizeLinear (shares, step, zero)
    products = com.microsoft.MatMulIntegerToFloat (levels, weight, step, weight_steps, zero)
    outputs = Mul (products, peaks)
}
"""


class Int8Product(nn.Module):
    """A linear layer's weights in bytes, with a scale for each output."""

    def __init__(self, linear: nn.Linear, bits: int, gains: Tensor | None = None) -> None:
        """The weights take on `gains`, one for each input, by which the caller divides its inputs."""
        super().__init__()
        weight = (
            linear.weight.detach() if gains is None else linear.weight.detach() * gains
        )  # (outputs, inputs)
        largest = weight.abs().amax(dim=1)
        if bits < 8:  # two neighbours' products are summed in 16 bits, so the two together must fit in 7
            pairs = F.pad(weight, (0, weight.shape[1] % 2)).reshape(len(weight), -1, 2)
            largest = largest.maximum((pairs[..., 0] + pairs[..., 1]).abs().amax(dim=1))
        steps = largest.clamp(min=1e-8) / 127
        self.weight = nn.Buffer((weight / steps[:, None]).round().to(torch.int8).T.contiguous())
        self.weight_steps = nn.Buffer(steps)
        self.bias = None if linear.bias is None else nn.Buffer(linear.bias.detach().clone())


class Int8Linear(Int8Product):
    """Inputs have one scale fixed by calibration, so that a row never depends on its batch or its padding."""

    def __init__(self, linear: nn.Linear, input_range: Sequence[float], bits: int) -> None:
        super().__init__(linear, bits)
        low, high = (HEADROOM * end for end in input_range)
        step = max(high - low, 1e-6) / 255
        self.step = nn.Buffer(torch.tensor(step))
        self.zero = nn.Buffer(torch.tensor(round(-low / step), dtype=torch.uint8))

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


class FrameScaledLinear(Int8Product):
    """Each frame takes its own scale: slower, but it needs no calibration and resolves the quiet frames.

    A few inputs that are always huge would leave the others no levels, so half of their excess moves into
    the weights (SmoothQuant). `sizes` has each input's root mean square.
    """

    def __init__(self, linear: nn.Linear, bits: int, sizes: Tensor | None, *, in_steps: bool) -> None:
        excess = None if sizes is None else sizes / sizes.mean()
        gains = excess.clamp(min=1).sqrt() if excess is not None and excess.max() > OUTLIER else None
        super().__init__(linear, bits, gains)
        self.evening = None if gains is None else nn.Buffer(1 / gains)
        self.function = "unigen::StepScaled" if in_steps else "unigen::FrameScaled"

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = symbolic(
            self.function,
            (inputs if self.evening is None else inputs * self.evening, self.weight, self.weight_steps),
            dtype=torch.float32,
            shape=(*inputs.shape[:-1], self.weight.shape[1]),
            version=1,
        )
        return outputs if self.bias is None else outputs + self.bias


class FusedDotProduct(DotProduct):
    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, visible: Tensor) -> Tensor:
        bias = torch.where(visible, 0.0, -1e9)[:, None].expand(-1, -1, queries.shape[1], -1)
        return symbolic(
            "Attention",
            (queries, keys, values, bias),
            {"q_num_heads": self.heads, "kv_num_heads": self.heads},
            dtype=torch.float32,
            shape=queries.shape,
        )


def fuse(
    model: nn.Module,
    ranges: Mapping[str, Sequence[float] | None],
    sizes: Mapping[str, Tensor],
    bits: int | None,
) -> None:
    """Swap the stand-ins in. With `bits`, every linear layer in `ranges` becomes int8."""
    for name, module in list(model.named_modules()):
        if type(module) is DotProduct:
            model.set_submodule(name, FusedDotProduct(module.heads))
        elif (
            isinstance(module, nn.Linear) and bits and name in ranges and min(module.weight.shape) >= THINNEST
        ):
            fixed = ranges[name]
            model.set_submodule(
                name,
                FrameScaledLinear(module, bits, sizes.get(name), in_steps=name.startswith(STEPPING))
                if fixed is None
                else Int8Linear(module, fixed, bits),
            )
