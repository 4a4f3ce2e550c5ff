"""The noise schedule of Gaussian diffusion, which a head and its search must agree on."""

from unigen.streams import Array

FIRST_VARIANCE = 0.01


def variance_at(times: Array) -> Array:
    """The noise's share of a point's variance: Diffusion-LM's square root, from time 0 to 1."""
    return (FIRST_VARIANCE**2 + (1 - FIRST_VARIANCE**2) * times) ** 0.5
