"""A network from transformers, built from the settings that a checkpoint stores."""

from collections.abc import Mapping
from typing import Any

from transformers import CONFIG_MAPPING, AutoModel

from unigen.errors import UserError


def network_of(settings: Mapping[str, Any], **options: Any) -> Any:
    """Only the architecture's own fields are read: others name code to fetch, such as an attention kernel."""
    kind = str(settings.get("model_type"))
    if kind not in CONFIG_MAPPING or kind.startswith("timm"):  # timm's settings name files
        raise UserError(f"unigen does not build a {kind!r:.40} model from transformers")
    schema = CONFIG_MAPPING[kind]
    own = {key for key in schema().to_dict() if not key.startswith("_")} - {"model_type"}
    plain = {key: value for key, value in settings.items() if key in own and not isinstance(value, dict)}
    plain |= {key: settings[key] for key in own & settings.keys() & {"rope_parameters"}}
    return AutoModel.from_config(schema(**plain), trust_remote_code=False, **options)  # type: ignore[no-untyped-call]
