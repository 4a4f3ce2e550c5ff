"""A network's weights as a flat mapping, with each shared tensor once."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    """Views of the parameters and persistent buffers, not copies."""
    first_names: dict[Tensor, str] = {}
    for name, tensor in module.state_dict(keep_vars=True).items():
        first_names.setdefault(tensor, name)
    return {name: tensor.detach() for tensor, name in first_names.items()}


def load_weights(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Copy in exactly the module's weights, or raise `ValueError`."""
    own = weights_of(module)
    shapes = [{(name, tensor.shape) for name, tensor in side.items()} for side in (own, weights)]
    if differing := shapes[0] ^ shapes[1]:
        raise ValueError(f"{min(differing)[0]} is missing, extra or of another shape")
    with torch.no_grad():
        for name, tensor in own.items():
            tensor.copy_(weights[name])


def borrow_weights(module: nn.Module, weights: Mapping[str, Tensor]) -> float:
    """Copy in what fits, and return its share. A head that `weights` lacks starts from another head."""

    def role(name: str) -> str:
        return name.split(".", 2)[2] if name.startswith("heads.") else name

    by_role = {role(name): tensor for name, tensor in weights.items()}
    own, copied = weights_of(module), 0
    for name, tensor in own.items():
        donor = weights.get(name, by_role.get(role(name)))
        if donor is not None and donor.shape == tensor.shape:
            copied += tensor.copy_(donor).numel()
    return copied / sum(tensor.numel() for tensor in own.values())
