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
    """Copy in what fits, and return its share. A head starts from the one head that has the most for it."""
    own, donors, copied = weights_of(module), _by_head(weights), 0
    for head, tensors in _by_head(own).items():
        offers = [
            [(tensor, donor[name]) for name, tensor in tensors.items() if _fits(tensor, donor.get(name))]
            for donor in (donors.get(head, {}), *donors.values())  # its namesake wins a tie
        ]
        best = max(offers, key=lambda pairs: sum(tensor.numel() for tensor, _ in pairs), default=[])
        copied += sum(tensor.copy_(given).numel() for tensor, given in best)
    return copied / sum(tensor.numel() for tensor in own.values())


def _fits(tensor: Tensor, given: Tensor | None) -> bool:
    return given is not None and given.shape == tensor.shape


def _by_head(weights: Mapping[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    """Each head's weights by their names inside it; those of no head are under the empty name."""
    heads: dict[str, dict[str, Tensor]] = {}
    for name, tensor in weights.items():
        head, inner = name.split(".", 2)[1:] if name.startswith("heads.") else ("", name)
        heads.setdefault(head, {})[inner] = tensor
    return heads
