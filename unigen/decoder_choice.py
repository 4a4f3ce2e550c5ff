"""Which decoders fit a model's heads, and making one from its options."""

from collections.abc import Mapping

from unigen import plugins
from unigen.checkpoint import ASSETS, Checkpoint
from unigen.codecs.base import Codec
from unigen.config import Options, field_names
from unigen.decoder import Decoder
from unigen.errors import UserError


def choose_decoder(checkpoint: Checkpoint, asked: Options) -> tuple[str, Decoder]:
    """The checkpoint's own decoder with these options changed, or another one; and its name."""
    own = checkpoint.options["decoder"]
    section = own | asked if asked.get("name", own["name"]) == own["name"] else asked
    decoder = create_decoder(section, checkpoint.options["model"]["heads"], checkpoint.codecs)
    decoder.assets = checkpoint.folder / ASSETS
    return section["name"], decoder


def _lack(name: str, heads: Mapping[str, Options]) -> str | None:
    decoder: type[Decoder] = plugins.find("decoder", name)
    if lacking := set(decoder.needs).difference(heads):
        return f"a {' and a '.join(sorted(lacking))} head, which the model lacks"
    return decoder.misfit(heads)


def fitting_decoders(heads: Mapping[str, Options]) -> list[str]:
    return [name for name in plugins.names("decoder") if not _lack(name, heads)]


def _options_of(decoder: str) -> list[str]:
    return field_names(plugins.find("decoder", decoder).Config)


def create_decoder(section: Options, heads: Mapping[str, Options], codecs: Mapping[str, Codec]) -> Decoder:
    if "name" not in section:
        raise UserError(f"choose a decoder=; these fit the model: {', '.join(fitting_decoders(heads))}")
    if lack := _lack(section["name"], heads):
        raise UserError(
            f"the decoder {section['name']!r} needs {lack}; "
            f"these decoders fit it: {', '.join(fitting_decoders(heads))}"
        )
    for option in section.keys() - {"name", *_options_of(section["name"])}:
        if able := [name for name in fitting_decoders(heads) if option in _options_of(name)]:
            raise UserError(
                f"the decoder {section['name']!r} has no option 'decoder.{option}'; "
                f"add decoder={' or '.join(able)}"
            )
    decoder: Decoder = plugins.create("decoder", section, codecs)
    decoder.heads = heads
    decoder.check()
    return decoder if "source" in codecs else decoder.for_sampling() or decoder
