"""The options that name something outside a checkpoint: never uploaded, and not obeyed in a download."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from unigen.config import Options, without

HELPERS = ("init", "teacher", "backward_teacher", "extra_sources", "extra_targets")
NAMING = ("lm", "parses", "vocoder", "recogniser", "classifier", "language_model")
"""The options of a task, head or decoder whose values name a file or a model."""
BUILT_IN = ("griffin_lim", "none")
WITH_LM = ("lm_order", "lm_weight")
DATA_FILES = ("train", "valid", "test", "reference_files")
DIRECTION = ("backward", "directions", "denoise")
"""What stays of `data` without its files."""
INSIDE = "checkpoint:"
"""It begins a path within the folder, so that the folder can move."""
PUBLIC = re.compile(r"hf:\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?|recipe:[\w-]+")

type Stays = Callable[[str, str], bool]


def leaves(options: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _texts(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) else []


def _leads_away(text: str) -> bool:
    """A path from the root or through `..`, on any system. A plugin's option is known only by this."""
    path = PureWindowsPath(text.removeprefix("hf:"))
    return len(path.parts) > 1 and bool(path.root or {"..", "~"} & {*path.parts})


def _divide(options: Options, stays: Stays, naming: tuple[str, ...]) -> tuple[Options, Options]:
    kept: Options = {}
    apart: Options = {}
    for key, value in options.items():
        if isinstance(value, dict):
            kept[key], within = _divide(value, stays, NAMING)
            apart |= {key: within} if within else {}
            continue
        names = (own for own in _texts(value) if own not in BUILT_IN and (key in naming or _leads_away(own)))
        (kept if all(stays(key, name) for name in names) else apart)[key] = value
    if "lm" in apart:
        apart |= {key: kept.pop(key) for key in WITH_LM if key in kept}
    return kept, apart


def _divide_data(data: Options) -> tuple[Options, Options]:
    has_files = any(
        (key.rpartition(".")[2] in DATA_FILES and value)
        or not all(re.fullmatch(r"[\w-]+", text) for text in _texts(value))
        for key, value in leaves(without(data, "root"))
    )
    kept = {key: data[key] for key in DIRECTION if key in data} if has_files else without(data, "root")
    return kept, without(data, *kept)


def divide(options: Options, stays: Stays) -> tuple[Options, Options]:
    """The options without what lies outside, and those that were taken out. `stays` makes exceptions."""
    kept, apart = _divide(options | {"data": {}}, stays, HELPERS)
    kept["data"], data = _divide_data(options.get("data", {}))
    return kept, apart | ({"data": data} if data else {})


def in_use(keys: Iterable[str]) -> str:
    """Those of these options that change outputs or scores, and do not only record the training."""
    return ", ".join(key for key in keys if key.startswith(("task.", "decoder.")))


def is_public(_: str, name: str) -> bool:
    return name.startswith(INSIDE) or PUBLIC.fullmatch(name) is not None


def is_harmless(key: str, name: str) -> bool:
    """A helper is only a record of how it was trained, and a language model in the folder is only text."""
    return is_public(key, name) if key in HELPERS else key == "lm" and name.startswith(INSIDE)


def located(options: Options, folder: Path) -> Options:
    """With each `checkpoint:` path as the place that it stands for."""

    def place(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return located(value, folder)
        if key in NAMING and isinstance(value, str) and value.startswith(INSIDE):
            return str(folder.absolute() / "assets" / Path(value.removeprefix(INSIDE)).name.lstrip("."))
        return value

    return {key: place(key, value) for key, value in options.items()}
