"""The reference engine: stages run as plain PyTorch, on any device."""

from collections.abc import Sequence
from typing import Any

import array_api_compat.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from unigen.engine import Engine, Stage
from unigen.errors import UserError
from unigen.model import Model


def find_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UserError(f"device={name} is not available: {str(error).splitlines()[0]}") from None


class EagerEngine(Engine):
    xp = array_api_compat.torch

    def __init__(self, model: Model, *, bf16: bool = False) -> None:
        self.model = model
        self.bf16 = bf16
        self.device = next(model.parameters()).device
        self.description = f"torch {'bf16' if bf16 else 'fp32'} on {self.device}"

    def run(self, stage: Stage, *inputs: Tensor) -> Sequence[Tensor]:
        with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            return stage(self.model, *inputs)

    def to_numpy(self, array: Tensor) -> NDArray[Any]:
        return (array.float() if array.dtype == torch.bfloat16 else array).cpu().numpy()
