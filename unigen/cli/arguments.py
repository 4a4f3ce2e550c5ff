"""What the commands share: `key=value` arguments in, text or JSON out."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from unigen import plugins
from unigen.config import Options, build, field_names, nest, without
from unigen.console import show, table
from unigen.errors import UserError

type Format = Literal["text", "json"]


def parse(arguments: Sequence[str]) -> Options:
    """Values stay text until a field's type says otherwise, so any path or phrase is taken literally."""
    pairs: dict[str, str] = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals or key.startswith("-"):
            raise UserError(f"options are written key=value, with no dashes or spaces; found {argument!r}")
        if not value:
            raise UserError(f"{key}= needs a value")
        if pairs.setdefault(key, value) != value:
            raise UserError(f"{key}= is given twice, as {pairs[key]!r} and {value!r}")
    return nest(pairs.items())


def parse_with_loading[T](schema: type[T], arguments: Sequence[str]) -> tuple[T, Options]:
    """A command's own options, and those for opening a checkpoint."""
    from unigen.loading import LoadConfig

    options, loading = parse(arguments), field_names(LoadConfig)
    for key in options.keys() - {*loading, *field_names(schema)}:
        if any(key in field_names(plugins.find("decoder", name).Config) for name in plugins.names("decoder")):
            raise UserError(f"unknown option {key!r}; did you mean 'decoder.{key}'?")
    own = build(schema, without(options, *loading), beside=loading)
    return own, {key: options[key] for key in loading if key in options}


def report(result: Mapping[str, Any] | Sequence[Mapping[str, Any]], form: Format) -> None:
    """Print one flat object, or rows."""
    if form == "json":
        print(json.dumps(result, ensure_ascii=False))
    elif isinstance(result, Mapping):
        width = max(map(len, result))
        print("\n".join(f"{name:<{width}}  {show(value)}" for name, value in result.items()))
    else:
        print(table(result))
