"""Plugins in single files, which need no package."""

import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib.metadata import EntryPoint
from importlib.util import module_from_spec, spec_from_file_location
from inspect import isabstract
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from zlib import crc32

from unigen.errors import UserError

GROUPS = {  # by the names of the base classes, whose modules may import PyTorch
    "unigen.task.Task": "unigen.tasks",
    "unigen.model.Head": "unigen.heads",
    "unigen.nn.backbone.Backbone": "unigen.backbones",
    "unigen.decoder.Decoder": "unigen.decoders",
    "unigen.losses.criterion.Criterion": "unigen.losses",
    "unigen.metrics.base.Metric": "unigen.metrics",
    "unigen.metrics.base.CountedMetric": "unigen.metrics",
    "unigen.data.corpus.Corpus": "unigen.corpora",
}


@cache
def _module(path: Path) -> ModuleType:
    name = re.sub(r"\W", "_", f"{path.stem}_py_{crc32(bytes(path)):x}")  # so that it hides no other module
    spec = spec_from_file_location(name, path)
    if not (spec and spec.loader and path.is_file()):
        raise UserError(f"the plugin {path} is not a Python file")
    sys.modules[name] = module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f", at line {lines[-1]}" if lines else ""
        raise UserError(f"the plugin {path} failed to load: {error!r}{where}") from error
    return module


def entries_of(path: Path) -> list[EntryPoint]:
    if not (entries := list(dict.fromkeys(_entries(path)))):
        raise UserError(f"the plugin {path} defines no task, head, decoder, loss, metric or corpus")
    return entries


def _entries(path: Path) -> Iterator[EntryPoint]:
    """Each public class under its name in snake case, and any presets in folders beside the file."""
    module = _module(path)
    for name, own in vars(module).items():
        if isinstance(own, type) and own.__module__ == module.__name__ and not name.startswith("_"):
            groups = [GROUPS.get(f"{base.__module__}.{base.__name__}") for base in own.__mro__]
            if (group := next(filter(None, groups), None)) and isabstract(own):
                lacking = ", ".join(sorted(getattr(own, "__abstractmethods__")))  # noqa: B009
                raise UserError(
                    f"the plugin {path}: {name} lacks {lacking}; name a base class with a leading _"
                )
            if group:
                snake = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
                yield EntryPoint(snake, f"{module.__name__}:{name}", group)
    if getattr(module, "HAS_PRESETS", False):
        yield EntryPoint(path.stem, module.__name__, "unigen.configs")
