"""The option `loss=`, which a plan writes into the heads."""

from collections.abc import Mapping

from unigen import plugins
from unigen.config import Options, merge, named_losses, without
from unigen.errors import UserError
from unigen.losses.choice import apply_losses
from unigen.model import head_class


def with_losses(heads: Mapping[str, Options], section: Options) -> dict[str, Options]:
    """`section["name"]` lists the losses to use in place of the heads' own; its other keys hold options."""
    own = {key: _own_losses(key, head) for key, head in heads.items()}
    used = list(dict.fromkeys(section.get("name") or [name for losses in own.values() for name in losses]))
    tuned = without(section, "name")
    for name, options in tuned.items():
        if not isinstance(options, Mapping):
            raise UserError(f"loss.{name}={options}: write a loss's option as loss.NAME.OPTION=VALUE")
        if name not in used:
            plugins.find("loss", name)
            raise UserError(
                f"loss.{name} sets options of a loss that is not in use; "
                f"choose it too, as in loss=[{','.join([*used, name])}]"
            )
    changed = dict(heads)
    for key, losses in own.items():
        theirs = {} if "name" in section else {name: tuned[name] for name in losses if name in tuned}
        if theirs or (losses and heads[key].get("loss")):  # checks them, and writes out their defaults
            changed |= apply_losses({key: heads[key]}, merge(losses, theirs))
    return (
        apply_losses(changed, {name: tuned.get(name, {}) for name in used}) if "name" in section else changed
    )


def _own_losses(key: str, head: Options) -> Options:
    kind = head_class(key, head)
    if not kind.predicts:
        return {}
    losses = named_losses(head["loss"]) if head.get("loss") else dict(kind.usual_loss)
    if wrong := [name for name, options in losses.items() if not isinstance(options, Mapping)]:
        raise UserError(
            f"model.heads.{key}.loss.{wrong[0]} is a group of options; set one, such as its weight"
        )
    return losses
