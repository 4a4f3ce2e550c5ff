"""The option `loss=`, which a plan writes into the heads."""

from collections.abc import Mapping

from unigen.config import Options, merge, without
from unigen.errors import UserError
from unigen.losses.choice import apply_losses


def with_losses(heads: dict[str, Options], section: Options) -> dict[str, Options]:
    """`section["name"]` lists the losses to use in place of the heads' own; its other keys hold options."""
    tuned = without(section, "name")
    own = [name for head in heads.values() for name in head.get("loss") or ()]
    used = list(dict.fromkeys(section.get("name", own)))
    for name, options in tuned.items():
        if not isinstance(options, Mapping):
            raise UserError(f"loss.{name}={options}: write a loss's option as loss.NAME.OPTION=VALUE")
        if name not in used:
            raise UserError(
                f"loss.{name} sets options of a loss that is not in use; "
                f"choose it too, as in loss=[{','.join([*used, name])}]"
            )
    if "name" in section:
        return apply_losses(heads, {name: dict(tuned.get(name, {})) for name in used})
    return {
        key: merge(
            head, *({"loss": {name: tuned[name]}} for name in tuned if name in (head.get("loss") or ()))
        )
        for key, head in heads.items()
    }
