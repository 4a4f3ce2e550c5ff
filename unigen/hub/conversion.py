"""Which converter takes a model from transformers."""

from pathlib import Path

import transformers

from unigen.checkpoint import CARD
from unigen.errors import UserError
from unigen.hub import encoders, generators, recognisers
from unigen.hub.fetching import fetch
from unigen.storage import write_text

CONVERTERS = (
    dict.fromkeys(recognisers.FAMILY, recognisers.convert)
    | dict.fromkeys(generators.LOADERS, generators.convert)
    | dict.fromkeys(encoders.TEXT, encoders.convert_text)
    | dict.fromkeys(encoders.VISION, encoders.convert_vision)
)


def convert(name: str, folder: Path) -> None:
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    config = fetch(transformers.AutoConfig, name)
    if config.model_type not in CONVERTERS:
        raise UserError(f"hf:{name} is a {config.model_type} model; these open: {', '.join(CONVERTERS)}")
    CONVERTERS[config.model_type](name, config, folder)
    write_text(folder / CARD, f"# {name}\n\nConverted for unigen. That model's card and licence apply.\n")
