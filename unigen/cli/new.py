"""`unigen new task NAME`: a small package to start a task from."""

import keyword
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from random import Random
from string import Template

from unigen import plugins
from unigen.cli.arguments import parse
from unigen.config import build
from unigen.errors import UserError
from unigen.storage import require_unused

TEMPLATES = Path(__file__).with_name("template")
FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "task.py": "$package/__init__.py",
    "task.yaml": "$package/task/$name.yaml",
    "data.yaml": "$package/data/demo_$name.yaml",
    "test.py": "tests/test_$name.py",
}
DEMO_WORDS = (
    ("Today", "On Monday", "In April", "Last Friday", "Soon"),
    ("Anna", "Bill", "my aunt", "the doctor", "Emma", "a friend"),
    ("flew to", "wrote from", "left", "saw", "moved to"),
    ("Paris.", "New York.", "the coast.", "Lagos.", "the old town.", "Tallinn."),
)
HELD_OUT = 60  # sentences, for validation and again for test


@dataclass(frozen=True, kw_only=True, slots=True)
class NewConfig:
    out: str | None = None
    """The package's folder; by default the task's name."""


def new(arguments: Sequence[str]) -> None:
    if len(arguments) < 2 or arguments[0] != "task":
        raise UserError("write: unigen new task NAME")
    name, config = arguments[1], build(NewConfig, parse(arguments[2:]))
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or keyword.iskeyword(name.title()):
        raise UserError(
            f"a task's name is lower-case words joined by _, such as restore_case; found {name!r}"
        )
    if name in plugins.names("task") or name in ("tasks", "configs", "data_prep", "nar"):
        raise UserError(f"the name {name!r} is taken")
    folder = Path(config.out or name)
    require_unused(folder)
    words = {"name": name, "package": f"unigen_{name}", "Class": name.title().replace("_", "")}
    contents = {
        Template(place).substitute(words): Template((TEMPLATES / f"{file}.template").read_text()).substitute(
            words
        )
        for file, place in FILES.items()
    }
    for place, text in (contents | _demo_tables(f"{words['package']}/data")).items():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        (folder / place).write_text(text, encoding="utf-8")
    quoted = shlex.quote(str(folder.absolute()))
    print(
        f"Wrote {folder}. Next:\n  pip install -e {quoted}    # or: uv pip install -e\n"
        f"  unigen train task={name}"
    )


def _demo_tables(folder: str) -> dict[str, str]:
    sentences = [" ".join(words) for words in product(*DEMO_WORDS)]
    Random(0).shuffle(sentences)
    rows = [f"{sentence.lower().removesuffix('.')}\t{sentence}\n" for sentence in sentences]
    splits = {"valid": rows[:HELD_OUT], "test": rows[HELD_OUT : 2 * HELD_OUT], "train": rows[2 * HELD_OUT :]}
    return {f"{folder}/{split}.tsv": "".join(["source\ttarget\n", *own]) for split, own in splits.items()}
