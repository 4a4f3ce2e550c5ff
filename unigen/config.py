"""Options: nested mappings from the command line or YAML, checked against typed dataclasses."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, get_origin, get_type_hints

import msgspec
import yaml

from unigen.errors import UserError, unknown_name

type Options = dict[str, Any]

Count = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]
Natural = Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]

NAMED_SECTIONS = ("task", "model", "decoder", "data", "teacher_decoder")
"""`model=ctc` is short for `model.name=ctc`."""


def nest(pairs: Iterable[tuple[str, Any]]) -> Options:
    """Turn dotted keys into nested mappings."""
    options: Options = {}
    for key, value in pairs:
        if key in NAMED_SECTIONS and not isinstance(value, Mapping):
            value = {"name": value}
        elif key == "loss":
            value = _loss_section(value)
        for part in reversed(str(key).split(".")):
            value = {part: value}
        options = merge(options, value)
    for section in NAMED_SECTIONS:
        if not isinstance(name := options.get(section, {}).get("name", ""), str):
            raise UserError(f"{section} takes a name, such as `unigen list` shows; found {name!r}")
    return options


def _loss_section(value: Any) -> Options:
    """`name` lists the choice, which tells `loss=bon loss.bon.n=3` from a lone `loss.bon.n=3`."""
    if isinstance(value, Mapping) and "name" in value:
        return dict(value)
    losses = named_losses(value)
    return {"name": list(losses)} | {name: options for name, options in losses.items() if options != {}}


def named_losses(value: Any) -> Options:
    """Each loss with its options, from a name, a list of names or a mapping."""
    if isinstance(value, Mapping) and value:
        return nest((name, {} if options is None else options) for name, options in value.items())
    names = as_list(value) if isinstance(value, str) else value
    if not names or not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise UserError(f"loss takes one or more names, such as `unigen list losses` shows; found {value!r}")
    if len(set(names)) < len(names):
        raise UserError(f"loss={value} names a loss twice")
    return {name: {} for name in names}


def merge(*layers: Mapping[str, Any]) -> Options:
    """Combine mappings at every depth; later ones win."""
    merged: Options = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping):
                below = merged.get(key)
                value = merge(below if isinstance(below, Mapping) else {}, value)
            merged[key] = value
    return merged


def without(options: Mapping[str, Any], *keys: str) -> Options:
    return {key: value for key, value in options.items() if key not in keys}


def field_names(schema: type[Any]) -> list[str]:
    return [field.name for field in dataclasses.fields(schema)]


def build[T](schema: type[T], options: Any, prefix: str = "", beside: Iterable[str] = ()) -> T:
    """Fill a dataclass. Text becomes a number, a flag or a list only where the field's type asks for one.

    `beside` names options that the caller has handled, to offer for a misspelling.
    """
    if not isinstance(options, Mapping):
        raise UserError(f"{prefix[:-1]} is a group of options; set one, as in {prefix}NAME=VALUE")
    types = get_type_hints(schema, include_extras=True)
    names = field_names(schema)
    values: Options = {}
    for key, value in options.items():
        if key not in names:
            for group in (name for name in names if dataclasses.is_dataclass(types[name])):
                if key in field_names(types[group]):
                    raise UserError(f"unknown option '{prefix}{key}'; did you mean '{prefix}{group}.{key}'?")
            raise unknown_name("option", f"{prefix}{key}", (prefix + name for name in (*names, *beside)))
        if dataclasses.is_dataclass(types[key]):
            values[key] = build(types[key], value, f"{prefix}{key}.")
            continue
        if isinstance(value, str) and get_origin(types[key]) is tuple:
            value = as_list(value)
        try:
            values[key] = msgspec.convert(value, types[key], strict=False)
        except msgspec.ValidationError as error:
            raise UserError(f"{prefix}{key}={value}: {error}") from None
    for field in dataclasses.fields(schema):  # type: ignore[arg-type]
        if field.name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise UserError(f"the option {prefix}{field.name}= is required")
    return schema(**values)


def as_list(text: str) -> list[str]:
    if text.startswith("[") and text.endswith("]"):
        return [item.strip() for item in text[1:-1].split(",") if item.strip()]
    return [text]


def as_options(config: object) -> Options:
    """The inverse of `build`, in plain types."""
    options: Options = msgspec.json.decode(msgspec.json.encode(config))
    return options


def read_yaml(path: Path) -> Options:
    try:
        with path.open("rb") as file:
            content = yaml.safe_load(file) or {}
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"cannot read {path}: {error}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold `option: value` lines")
    return nest(content.items())


def to_yaml(options: Options) -> str:
    return yaml.safe_dump(options, allow_unicode=True, sort_keys=False)
