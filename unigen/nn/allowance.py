"""Building a network from sizes that nobody has vouched for."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn, torch.arange}
SPARE_TENSORS, SPARE_VALUES = 1000, 2**25  # for fixed tables, and for layers that are made and dropped


class Allowance(TorchFunctionMode):
    """Raises `ValueError` before allocating far more than the stored weights could fill."""

    def __init__(self, tensors: int, values: int) -> None:
        super().__init__()
        self.tensors, self.values = 4 * tensors + SPARE_TENSORS, 4 * values + SPARE_VALUES

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func in FACTORIES and args:
            sizes = args[0] if isinstance(args[0], tuple | list) else args
            self.tensors -= 1
            self.values -= max(sizes) if func is torch.arange else math.prod(sizes)
            if min(self.tensors, self.values) < 0:
                raise ValueError("it asks for a far larger model")
        return func(*args, **(kwargs or {}))
