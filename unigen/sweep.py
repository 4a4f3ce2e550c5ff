"""From options that hold lists, such as `decoder.iterations=[1,4,10]`, to the generators to compare."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, get_origin, get_type_hints

from unigen import plugins
from unigen.checkpoint import Checkpoint
from unigen.config import Options, as_list, build, field_names, nest, without
from unigen.console import note
from unigen.decoder_choice import choose_decoder, fitting_decoders
from unigen.errors import UserError, unknown_name
from unigen.generator import Generator
from unigen.hub import locate
from unigen.loading import LoadConfig, load_generator

VARIED = ("engine", "precision", "batch_size")
"""Beside the decoder and its options. `threads` is not among them: PyTorch has one count for a process."""


@dataclass(frozen=True, slots=True)
class Variant:
    """One checkpoint under one choice from each list."""

    checkpoint: str
    decoder: str
    settings: Options
    """The values that the lists gave, by their dotted names."""
    options: Options
    """All that `load_generator` needs."""


def items_of(text: str) -> list[str]:
    """The items of `[A,B]`. A path that exists is one item, whatever brackets and commas it holds."""
    if Path(text).exists() or as_list(text) == [text]:
        return [text]
    pieces, items = text[1:-1].split(","), []
    while pieces:
        joined = [",".join(pieces[:count]).strip() for count in range(1, len(pieces) + 1)]
        count = next((count for count, path in enumerate(joined, 1) if path and Path(path).exists()), 1)
        items.append(joined[count - 1])
        del pieces[:count]
    return [item for item in items if item]


def variants(folders: Sequence[str], options: Mapping[str, Any]) -> list[Variant]:
    """Every combination, checked. A decoder, or an option of one, applies wherever it fits."""
    options = nest(options.items())
    asked = options.get("decoder", {})
    checkpoints = {folder: Checkpoint(locate(folder)) for folder in folders}
    pairs = list(_decoders(checkpoints, _choices("decoder", asked["name"]) if "name" in asked else []))
    known = {key for _, name in pairs for key in field_names(plugins.find("decoder", name).Config)}
    for key in sorted(asked.keys() - {"name", *known}):
        reason = unknown_name("option", f"decoder.{key}", (f"decoder.{name}" for name in known))
        raise UserError(f"for {', '.join(dict.fromkeys(name for _, name in pairs))}: {reason}")
    found = []
    for folder, name in pairs:
        schema = plugins.find("decoder", name).Config
        types = get_type_hints(schema)
        lists = {  # an option that takes a list itself is not varied
            f"decoder.{key}": [value]
            if get_origin(types[key]) is tuple
            else _choices(f"decoder.{key}", value)
            for key, value in asked.items()
            if key in field_names(schema) and key != "name"
        } | {key: _choices(key, options[key]) for key in VARIED if key in options}
        for values in product(*lists.values()):
            chosen = dict(zip(lists, values, strict=True))
            own = nest((without(options, "decoder") | {"decoder": name} | chosen).items())
            config = build(LoadConfig, own)
            _, decoder = choose_decoder(checkpoints[folder], config.decoder)
            settings = {
                key: getattr(config if key in VARIED else decoder.config, key.removeprefix("decoder."))
                for key in chosen
                if len(lists[key]) > 1
            }
            found.append(Variant(folder, name, settings, own))
    return found


def load_variants(wanted: Sequence[Variant]) -> list[Generator]:
    """Variants that differ only in their batch size share an engine."""
    loaded: dict[str, Generator] = {}
    generators = []
    for variant in wanted:
        key = repr((variant.checkpoint, without(variant.options, "batch_size")))
        if key not in loaded:
            loaded[key] = load_generator(variant.checkpoint, variant.options)
        generators.append(replace(loaded[key], batch_size=build(LoadConfig, variant.options).batch_size))
    return generators


def _choices(key: str, value: Any) -> list[Any]:
    values = items_of(value) if isinstance(value, str) else value if isinstance(value, list) else [value]
    if not values:
        raise UserError(f"{key}={value} needs at least one value")
    return list(dict.fromkeys(values))


def _decoders(checkpoints: Mapping[str, Checkpoint], names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each checkpoint with each of the named decoders that fit it, or else with its own."""
    fitting = {
        folder: fitting_decoders(checkpoint.options["model"]["heads"]) if names else []
        for folder, checkpoint in checkpoints.items()
    }
    usable = sorted({name for own in fitting.values() for name in own})
    for name in names:
        if name not in usable:
            plugins.find("decoder", name)
            raise UserError(f"the decoder {name!r} fits no checkpoint here; these fit: {', '.join(usable)}")
    for folder, checkpoint in checkpoints.items():
        own, chosen = (
            checkpoint.options["decoder"]["name"],
            [name for name in names if name in fitting[folder]],
        )
        if names and not chosen:
            note(f"No decoder of {', '.join(names)} fits {folder}, so it keeps {own}.")
        yield from ((folder, name) for name in chosen or [own])
