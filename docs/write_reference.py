"""Writes commands.md and options.md from the code: python docs/write_reference.py"""

import ast
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from inspect import getfile
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from unigen import plugins
from unigen.cli import accelerate, bench, check, evaluate, export, generate, importing, listing, new, serve
from unigen.cli.usage import COMMANDS
from unigen.config import as_options
from unigen.data.splits import DataConfig
from unigen.loading import LoadConfig
from unigen.model import Model
from unigen.training.config import RunConfig

SCHEMAS = {
    "train": [RunConfig],
    "distill": [RunConfig],
    "check": [check.CheckConfig, RunConfig],
    "generate": [generate.GenerateConfig, LoadConfig],
    "evaluate": [evaluate.EvaluateConfig, LoadConfig],
    "score": [evaluate.ScoreConfig],
    "accelerate": [accelerate.AccelerateConfig, LoadConfig],
    "bench": [bench.BenchConfig, LoadConfig],
    "export": [export.ExportConfig],
    "serve": [serve.ServeConfig, LoadConfig],
    "import": [importing.ImportConfig],
    "list": [listing.ListConfig],
    "new": [new.NewConfig],
}
"""Each command's options."""
SHARED = {RunConfig: "Training options", LoadConfig: "Decoding options"}
PARTS = {
    "task": ("Tasks", "task."),
    "head": ("Heads", "model.heads.HEAD."),
    "backbone": ("Backbones", "model.backbone."),
    "decoder": ("Decoders", "decoder."),
    "loss": ("Losses", "loss.LOSS."),
    "corpus": ("Corpora", "data."),
}
COLUMNS = ("Option", "Default", "Meaning")
GENERATED = "`python docs/write_reference.py` writes this page from the code."


@cache
def _docstrings(file: str) -> dict[tuple[str, str], str]:
    """The text under each field, by the names of its class and itself."""
    found = {}

    def visit(scope: Any, prefix: str) -> None:
        for node in (own for own in scope.body if isinstance(own, ast.ClassDef)):
            visit(node, f"{prefix}{node.name}.")
            for field, below in pairwise(node.body):
                if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
                    found[prefix + node.name, field.target.id] = " ".join(below.value.value.split())

    visit(ast.parse(Path(file).read_bytes()), "")
    return found


def _meaning(schema: type, name: str, kind: Any) -> str:
    texts = (_docstrings(getfile(own)).get((own.__qualname__, name)) for own in schema.__mro__[:-1])
    kind = getattr(kind, "__value__", kind)
    choices = [
        own for part in (kind, *get_args(kind)) if get_origin(part) is Literal for own in get_args(part)
    ]
    listed = f"One of {', '.join(f'`{own}`' for own in choices)}." if choices else None
    return " ".join(filter(None, (listed, next(filter(None, texts), None))))


def _rows(schema: type, prefix: str = "") -> Iterator[tuple[str, str, str]]:
    kinds = get_type_hints(schema)
    for field in fields(schema):
        name, kind = prefix + field.name, kinds[field.name]
        if is_dataclass(kind):
            yield from _rows(kind, f"{name}.")
            continue
        default = field.default if field.default_factory is MISSING else field.default_factory()
        plain = None if default is MISSING else as_options(default)
        shown = "" if plain in (None, "", [], {}) else f"`{json.dumps(plain).replace('"', '')}`"
        name += ".*" * (get_origin(kind) is dict)
        yield f"`{name}`", "required" if default is MISSING else shown, _meaning(schema, field.name, kind)


def _table(rows: Iterable[Iterable[str]], *columns: str) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(f"| {' | '.join(cell.replace('|', r'\|') for cell in line)} |" for line in lines)


def commands() -> Iterator[str]:
    yield "# Commands"
    yield f"{GENERATED} Every command takes `plugins=FILE.py`. A `.*` marks a group of [options](options.md)."
    for name, command in COMMANDS.items():
        yield from (f"## `{name}`", f"```text\n{command.usage}\n```")
        for schema in SCHEMAS[name]:
            title = SHARED.get(schema, "")
            link = f"It takes the [{title.lower()}](#{title.lower().replace(' ', '-')})."
            yield link if title else _table(_rows(schema), *COLUMNS)
    for schema, title in SHARED.items():
        yield from (f"## {title}", _table(_rows(schema), *COLUMNS))


def options() -> Iterator[str]:
    yield "# Options of the parts"
    yield f"{GENERATED} A preset may change these defaults; `dry_run=true` prints those of a run."
    yield from ("## Data", _table(_rows(DataConfig, "data."), *COLUMNS))
    yield from ("## Every model", _table(_rows(Model.Config, "model."), *COLUMNS))
    for kind, (title, prefix) in PARTS.items():
        owners = defaultdict(list)
        parts = {name: plugins.find(kind, name) for name in plugins.names(kind)}
        ours = ("unigen", "unigen_tasks", "unigen_data_prep")
        parts = {name: part for name, part in parts.items() if part.__module__.partition(".")[0] in ours}
        for name, part in parts.items():
            for row in _rows(part.Config):
                owners[row].append(name)
        rows = [(*row, "all" if len(own) == len(parts) else ", ".join(own)) for row, own in owners.items()]
        yield from (
            f"## {title}",
            f"Each is written as `{prefix}OPTION`.",
            _table(sorted(rows), *COLUMNS, "Of"),
        )


def pages() -> dict[Path, str]:
    return {
        Path(__file__).with_name(f"{page.__name__}.md"): "\n\n".join(page()) + "\n"
        for page in (commands, options)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
