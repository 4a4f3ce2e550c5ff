"""`unigen bench`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from unigen.checkpoint import Checkpoint
from unigen.cli.arguments import Format, parse_with_loading, report
from unigen.cli.evaluate import read_test_rows
from unigen.cli.inputs import read_inputs
from unigen.comparison import measure
from unigen.console import note
from unigen.data.lines import display_name, read_aligned
from unigen.engines.processor import processor_name, usable_cores
from unigen.errors import UserError, unknown_name
from unigen.evaluation import Row
from unigen.generator import Generator
from unigen.hub import locate
from unigen.plotting import plot
from unigen.storage import require_unused, write_text
from unigen.sweep import Variant, items_of, load_variants, variants

ERROR_RATES = ("wer", "cer", "repeated_words", "empty_outputs")


@dataclass(frozen=True, kw_only=True, slots=True)
class BenchConfig:
    checkpoint: str
    """One, or a list to compare."""
    input: str | None = None
    """The inputs to time, as for `generate`."""
    ref: str | None = None
    """One or more files, with a reference for each input."""
    data: dict[str, Any] = field(default_factory=dict)
    """A test set in place of `input` and `ref`, as for `evaluate`."""
    split: Literal["test", "valid"] | None = None
    metric: str | None = None
    """The score to plot; by default the task's main one."""
    out: str | None = None
    """A new folder for the table and the plot."""
    format: Format = "text"

    def __post_init__(self) -> None:
        if self.input and (self.data or self.split):
            raise UserError("give either input=FILE or a test set (data=, split=), not both")
        if self.ref and not self.input:
            raise UserError("ref= holds the references for input=FILE, which is missing")
        if self.metric and not (self.out and self.scored):
            raise UserError("metric= chooses what the plot shows, so it needs out=DIR and references")

    @property
    def scored(self) -> bool:
        return bool(self.ref or not self.input)


def bench(arguments: Sequence[str]) -> None:
    config, loading = parse_with_loading(BenchConfig, arguments)
    if not (folders := items_of(config.checkpoint)):
        raise UserError("checkpoint= needs at least one folder")
    if config.out:
        require_unused(Path(config.out))
    wanted = variants(folders, loading)
    task = Checkpoint(locate(folders[0])).task
    metric = config.metric or task.main_metric
    if config.out and config.scored:
        for folder in folders:
            _require_metric(folder, metric)
    named = dict(zip(_names(wanted), wanted, strict=True))
    test_rows = {} if config.input else _test_rows(config, wanted)
    generators = dict(zip(named, load_variants(wanted), strict=True))
    reader = max(generators.values(), key=lambda own: len(own.task.columns))  # so that no column is lost
    items = _inputs(config.input, reader) if config.input else []
    inputs = {name: items or test_rows[own.checkpoint] for name, own in named.items()}
    count = len(next(iter(inputs.values())))
    references = _references(config, count)
    if config.out:
        Path(config.out).mkdir(parents=True, exist_ok=True)
    conditions = f"inputs: {count}; threads: {loading.get('threads', usable_cores())}; {processor_name()}"
    note(conditions)

    results = measure(generators, inputs, references)
    rows = [
        {"checkpoint": own.checkpoint, "decoder": own.decoder, "settings": own.settings}
        | {"engine": generators[name].engine.description, **results[name]}
        for name, own in named.items()
    ]
    report(rows if config.format == "json" else _readable(rows), config.format)
    if config.out:
        out = Path(config.out)
        _write_tables(out, rows, conditions)
        if config.scored:
            lower = task.lower_is_better if metric == task.main_metric else metric in ERROR_RATES
            groups = {name: own.checkpoint for name, own in named.items()}
            plot(results, metric, out / "plot.png", lower_is_better=lower, groups=groups)
        note(f"Wrote the table {'and the plot ' if config.scored else '(a plot needs ref=FILE) '}to {out}")


def _test_rows(config: BenchConfig, wanted: Sequence[Variant]) -> dict[str, list[Row]]:
    """One test set, by default the first checkpoint's, as each checkpoint's own task reads it."""
    first, rows = wanted[0].checkpoint, {}
    for folder, options in {own.checkpoint: own.options for own in wanted}.items():
        try:
            rows[folder] = read_test_rows(folder, options, config.data, config.split or "test", first)
            if [row.origin for row in rows[folder]] != [row.origin for row in rows[first]]:
                raise UserError("its task finds other rows")
        except UserError as error:
            if folder == first:
                raise
            raise UserError(
                f"{folder} cannot share the test set of {first} ({error}); give input=FILE and ref=FILE"
            ) from None
    return rows


def _inputs(name: str, generator: Generator) -> list[Any]:
    inputs = [item for _, item in read_inputs(name, generator)]
    if bad := [item for item in inputs if isinstance(item, UserError)]:
        raise bad[0]
    if not inputs:
        raise UserError(f"{name} holds no inputs")
    return inputs


def _references(config: BenchConfig, count: int) -> list[Sequence[str]]:
    if not (config.input and config.ref):
        return []
    if len(lines := read_aligned(items_of(config.ref))) != count:
        raise UserError(
            f"{display_name(config.input)} has {count} inputs, but {config.ref} has {len(lines)} lines"
        )
    return list(zip(*lines, strict=True))


def _require_metric(folder: str, metric: str) -> None:
    task = Checkpoint(locate(folder)).task
    if metric != task.main_metric:
        scores = task.score(["a"], [["a"]], ["a"])
        if metric not in (known := [name for name, score in scores.items() if not isinstance(score, str)]):
            raise UserError(f"for {folder}: {unknown_name('metric', metric, known)}; choose it with metric=")


def _spelt(settings: Mapping[str, Any]) -> list[str]:
    return [f"{key.removeprefix('decoder.')}={value}" for key, value in settings.items()]


def _names(wanted: Sequence[Variant]) -> list[str]:
    """Short and distinct: only what tells a variant from the others."""
    folders = {own.checkpoint: Path(own.checkpoint).resolve().name for own in wanted}
    if len({*folders.values()}) < len(folders):
        folders = {folder: folder for folder in folders}
    names: list[str] = []
    for own in wanted:
        several = any(other.checkpoint == own.checkpoint and other.decoder != own.decoder for other in wanted)
        name = " ".join([folders[own.checkpoint], *[own.decoder] * several, *_spelt(own.settings)])
        if name in names:
            raise UserError(f"{name} is asked for twice")
        names.append(name)
    return names


def _readable(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Without the signatures, and with the settings as words if there are any."""
    varied = any(row["settings"] for row in rows)
    return [
        {
            key: " ".join(_spelt(value)) if key == "settings" else value
            for key, value in row.items()
            if not key.endswith("_signature") and (varied or key != "settings")
        }
        for row in rows
    ]


def _write_tables(out: Path, rows: Sequence[Mapping[str, Any]], conditions: str) -> None:
    from tabulate import tabulate

    signatures = {f"{key}: `{row[key]}`" for row in rows for key in row if key.endswith("_signature")}
    markdown = tabulate(_readable(rows), headers="keys", floatfmt=".2f", tablefmt="pipe")
    write_text(out / "table.md", "\n\n".join([markdown, conditions, *sorted(signatures)]) + "\n")
    write_text(out / "table.json", json.dumps(rows, ensure_ascii=False, indent=1) + "\n")
