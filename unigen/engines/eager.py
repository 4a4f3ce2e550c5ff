"""The reference engine: stages run as plain PyTorch, on any device."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import array_api_compat.torch
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from unigen.engine import Engine, Stage
from unigen.errors import UserError
from unigen.model import Model

# Not cuDNN's, which plans anew for each shape, and nearly every batch of text has a new one.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def find_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UserError(f"device={name} is not available: {str(error).splitlines()[0]}") from None


@contextmanager
def computing(device: torch.device, bf16: bool) -> Iterator[None]:
    """The precision and kernels of a forward pass."""
    with torch.autocast(device.type, torch.bfloat16, enabled=bf16), sdpa_kernel(ATTENTION_KERNELS):
        yield


class EagerEngine(Engine):
    xp = array_api_compat.torch

    def __init__(self, model: Model, *, bf16: bool = False) -> None:
        self.model = model
        self.bf16 = bf16
        self.device = next(model.parameters()).device
        self.description = f"torch {'bf16' if bf16 else 'fp32'} on {self.device}"

    def run(self, stage: Stage, *inputs: Tensor) -> Sequence[Tensor]:
        with torch.no_grad(), computing(self.device, self.bf16):
            return stage(self.model, *inputs)

    def to_numpy(self, array: Tensor) -> NDArray[Any]:
        return (array.float() if array.dtype == torch.bfloat16 else array).cpu().numpy()
