"""The weights that a run takes over from its `init=`, or else from its teacher."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from unigen.checkpoint import Checkpoint
from unigen.codecs.base import Codec
from unigen.console import note
from unigen.errors import UserError
from unigen.model import Model
from unigen.nn.backbone import Backbone
from unigen.nn.weights import borrow_weights


def borrow(
    model: Model, codecs: Mapping[str, Codec], folder: Path, fresh: Sequence[str], init: str | None
) -> None:
    """The `fresh` heads take nothing. A teacher need not have a weight that fits, but an `init` must."""
    start, stale = Checkpoint(folder), tuple(f"heads.{name}." for name in fresh)
    weights = {name: own for name, own in start.weights().items() if not name.startswith(stale)}
    share = borrow_weights(model, weights)
    for name in fresh:
        note(f"The {name} head starts anew, and knows only this data's classes.")
    if start.is_bare or start.options["task"].get("vocabulary") == "transformers":
        if isinstance(model.encoder, Backbone):
            model.encoder.lend(model, codecs)
        for head in model.heads.values():
            head.borrow(folder, weights)
        share = 1.0 if model.encoder is None else share  # its one stack is that model
    if init and not share:
        raise UserError(f"no weight of {folder} has a shape that this model can use")
    note(f"{share:.0%} of the weights start from {init or folder}.")
