"""`unigen evaluate` and `unigen score`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from unigen import evaluation, plugins
from unigen.checkpoint import Checkpoint
from unigen.cli.arguments import Format, parse, parse_with_loading, report
from unigen.config import as_list, build
from unigen.console import note
from unigen.data.lines import read_aligned
from unigen.data.splits import Splits
from unigen.errors import UserError
from unigen.loading import load_generator


@dataclass(frozen=True, kw_only=True, slots=True)
class EvaluateConfig:
    checkpoint: str
    data: dict[str, Any] = field(default_factory=dict)
    split: Literal["test", "valid"] = "test"
    format: Format = "text"


@dataclass(frozen=True, kw_only=True, slots=True)
class ScoreConfig:
    task: dict[str, Any]
    hyp: str
    ref: tuple[str, ...]
    source: str | None = None
    format: Format = "text"


def evaluate(arguments: Sequence[str]) -> None:
    config, loading = parse_with_loading(EvaluateConfig, arguments)
    checkpoint = Checkpoint(Path(config.checkpoint))
    data = checkpoint.options["data"]
    if other := {"train", "valid", "test"} & config.data.keys() - {config.split}:
        raise UserError(f"data.{other.pop()} is not read when split={config.split}")
    if files := config.data.get(config.split):  # a table keeps the training columns: they set the direction
        is_table = len(as_list(files)) == 1
        data = {key: data[key] for key in ("columns",) if key in data and is_table}
    elif config.data.get("name", data.get("name")) != data.get("name"):
        data = {key: data[key] for key in ("root",) if key in data}
    generator = load_generator(config.checkpoint, loading)
    records = Splits(data | config.data, checkpoint.task.columns).read(config.split)
    if not records:
        raise UserError(f"there is no {config.split} set to score; give data.{config.split}=FILE")
    result = evaluation.evaluate(generator, evaluation.rows_of(records, generator.task))
    note(f"{len(records)} rows, on {generator.engine.description}\n{result.samples(3)}")
    report(result.scores, config.format)


def score(arguments: Sequence[str]) -> None:
    config = build(ScoreConfig, parse(arguments))
    if "name" not in config.task or not config.ref:
        raise UserError("score needs task=NAME, hyp=FILE and ref=FILE")
    task = plugins.create("task", config.task)
    rows = read_aligned([config.hyp, *config.ref, *([config.source] if config.source else [])])
    if not rows:
        raise UserError(f"{config.hyp} is empty")
    outputs, *references = zip(*rows, strict=True)
    sources = references.pop() if config.source else None
    report(task.score(outputs, references, sources), config.format)
