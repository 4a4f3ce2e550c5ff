"""`unigen evaluate` and `unigen score`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, Literal

from unigen import evaluation, plugins
from unigen.checkpoint import Checkpoint
from unigen.cli.arguments import Format, parse, parse_with_loading, report
from unigen.config import Count, Natural, Options, build
from unigen.console import note
from unigen.data.column import read_column
from unigen.data.files import is_table
from unigen.data.lines import display_name, distinct_streams, side_by_side
from unigen.data.splits import inherited_reading, redirected, require_unmoved
from unigen.errors import UserError
from unigen.hub import locate
from unigen.loading import load_generator
from unigen.metrics import Metric, Scores, TokenisedBleu
from unigen.metrics.bootstrap import RESAMPLES, SEED, TAIL, Bootstrap
from unigen.sweep import items_of
from unigen.task import Task

OUTPUT_HEADERS = ("hyp", "hypothesis", "prediction")


@dataclass(frozen=True, kw_only=True, slots=True)
class EvaluateConfig:
    checkpoint: str
    """A checkpoint's folder, or `hf:NAME`."""
    data: dict[str, Any] = field(default_factory=dict)
    """The data to score on; by default the checkpoint's own."""
    split: Literal["test", "valid"] = "test"
    tokenised_bleu: str | None = None
    """Also give the papers' BLEU: `wmt14`, `iwslt14`, or the code of the language to tokenise."""
    metrics: tuple[str, ...] = ()
    """Further ones, beside the task's own."""
    format: Format = "text"


@dataclass(frozen=True, kw_only=True, slots=True)
class ScoreConfig:
    task: dict[str, Any]
    """The task whose metrics to use."""
    hyp: str
    """One file, or several to test against the first."""
    ref: str = ""
    """One file of references, or several."""
    source: str | None = None
    """The inputs, for a metric that reads them."""
    hyp_column: str | None = None
    """The header of the outputs, where `hyp` is a table."""
    ref_column: tuple[str, ...] = ()
    """The header of the references, or several."""
    source_column: str | None = None
    """The header of the sources."""
    tokenised_bleu: str | None = None
    """As for `evaluate`."""
    metrics: tuple[str, ...] = ()
    """Further ones, beside the task's own."""
    resamples: Count | None = None
    """Of the bootstrap that compares several `hyp`, by default 1,000."""
    seed: Natural | None = None
    """Of those resamples, by default sacreBLEU's."""
    format: Format = "text"


def read_test_rows(
    folder: str,
    loading: Options,
    asked: Options,
    split: Literal["train", "valid", "test"],
    owner: str | None = None,
) -> list[evaluation.Row]:
    """A split of the data that the `data.*` options name; by default, of `owner`'s or `folder`'s own."""
    checkpoint = Checkpoint(locate(folder))
    checkpoint.adjust_task(loading.get("task", {}))
    data = (Checkpoint(locate(owner)) if owner else checkpoint).options["data"]
    if other := {"train", "valid", "test"} & asked.keys() - {split}:
        raise UserError(f"data.{other.pop()} is not read when split={split}")
    if files := asked.get(split):
        data = inherited_reading(data, files)
    elif asked.get("name", data.get("name")) != data.get("name"):
        data = {key: data[key] for key in ("root",) if key in data}
    data = redirected(data, asked)
    require_unmoved(data, asked, [split])
    records = checkpoint.task.splits(data | asked).read(split)
    if not records:
        raise UserError(f"there is no {split} set to score; give data.{split}=FILE")
    if (language := loading.get("task", {}).get("language")) and "language" in records[0].fields:
        records = [row for row in records if row.text("language").strip() in ("", language)]
        if not records:
            raise UserError(f"the {split} set has no rows for task.language={language}")
    return evaluation.rows_of(records, checkpoint.task)


def evaluate(arguments: Sequence[str]) -> None:
    config, loading = parse_with_loading(EvaluateConfig, arguments)
    rows = read_test_rows(config.checkpoint, loading, config.data, config.split)
    generator = load_generator(config.checkpoint, loading)
    extras = _extra_metrics(config, generator.task)
    result = evaluation.evaluate(generator, rows)
    note(f"{len(rows)} rows, on {generator.engine.description}\n{result.samples(3)}")
    for metric in extras:
        texts = evaluation.scored_texts(generator.task, result.outputs)
        result.scores.update(metric(texts, evaluation.reference_sets(rows, generator.task)))
    report(result.scores, config.format)


def score(arguments: Sequence[str]) -> None:
    config = build(ScoreConfig, parse(arguments))
    hyps, refs = items_of(config.hyp), items_of(config.ref)
    task: Task | None = plugins.create("task", config.task) if "name" in config.task else None
    if task and task.is_sampled:
        if config.ref or config.source or len(hyps) != 1:
            raise UserError("samples are scored alone: give one hyp=FILE, and no ref= or source=")
        refs = hyps
    elif not task or not hyps or not config.ref or not refs:
        raise UserError("score needs task=NAME, hyp=FILE and ref=FILE")
    if len(hyps) == 1 and (config.resamples or config.seed is not None):
        raise UserError("resamples= and seed= apply only to a comparison, as in hyp=[A,B]")
    if (resamples := config.resamples or RESAMPLES) < TAIL:
        raise UserError(f"resamples={resamples} is too few for a 95% interval, which needs {TAIL}")
    extras = _extra_metrics(config, task)
    if task.speaks and len(hyps) > 1:
        raise UserError("recordings are scored one system at a time; give one hyp=FILE")
    systems, references, sources = _read_texts(task, hyps, refs, config)
    if len(systems) == 1:
        scores = task.score(systems[0], references, sources)
        for metric in extras:
            scores |= metric(systems[0], references)
        report(scores, config.format)
        return

    seed = SEED if config.seed is None else config.seed
    bootstrap = Bootstrap(references, sources, resamples=resamples, seed=seed)
    if type(task).score is Task.score:
        results = bootstrap.compare(systems, [*task.metrics(), *extras])
    else:  # the task scores in a way of its own
        results = bootstrap.compare(systems, extras, [task.score])
    note(f"95% intervals from {resamples} resamples of {len(systems[0])} rows; tests are against {hyps[0]}")
    _report_comparison(list(map(display_name, hyps)), results, config.format)


def _read_texts(
    task: Task, hyps: Sequence[str], refs: Sequence[str], config: ScoreConfig
) -> tuple[Sequence[Sequence[str]], Sequence[Sequence[str]], Sequence[Any] | None]:
    """Outputs, references and sources."""
    if config.source_column and not config.source:
        raise UserError("source_column= names a column of source=FILE, which is not given")
    sources = [config.source] if config.source else []
    distinct_streams([*hyps, *([] if task.is_sampled else refs), *sources])
    given = task.columns.get("source", ())
    written = {"source": given, "output": OUTPUT_HEADERS}
    pair = {"source": given, "target": ("ref", "reference", *task.columns.get("target", ()))}
    systems = [read_column(path, written, "output", config.hyp_column, "hyp_column") for path in hyps]
    if not systems[0]:
        raise UserError(f"{hyps[0]} is empty")
    if task.is_sampled:
        return systems, systems, None
    if len(refs) == 1 and not (sources or config.ref_column) and (rows := _own_rows(task, refs[0])):
        side_by_side([*hyps, *refs], [*systems, [row.origin for row in rows]])
        return systems, evaluation.reference_sets(rows, task), [row.example["source"] for row in rows]
    places = list(product(refs, config.ref_column or [None]))
    references = [read_column(path, pair, "target", name, "ref_column") for path, name in places]
    inputs = [read_column(path, pair, "source", config.source_column, "source_column") for path in sources]
    side_by_side([*hyps, *(path for path, _ in places), *sources], [*systems, *references, *inputs])
    return systems, references, inputs[0] if inputs else None


def _own_rows(task: Task, path: str) -> list[evaluation.Row]:
    """References with their sources, from a format of the task's own, such as M2, or a table of its rows."""
    if task.request_columns is not None and is_table(path):
        return evaluation.rows_of(task.splits({"test": [path]}).read("test") or [], task)
    records = task.read([path]) if Path(path).is_file() else None
    return evaluation.rows_of(records, task) if records and "target" in records[0].fields else []


def _extra_metrics(config: EvaluateConfig | ScoreConfig, task: Task) -> list[Metric]:
    extras = [plugins.find("metric", name)() for name in config.metrics]
    extras += [TokenisedBleu.named(config.tokenised_bleu)] if config.tokenised_bleu else []
    if extras and (task.speaks or task.is_sampled):
        raise UserError("metrics= and tokenised_bleu= score text against references, and this task has none")
    return extras


def _report_comparison(names: Sequence[str], results: Sequence[Scores], form: Format) -> None:
    if form == "json":
        report([{"hyp": name, **scores} for name, scores in zip(names, results, strict=True)], form)
        return
    lines = []
    for metric in (key for key in results[0] if f"{key}_low" in results[0]):
        for name, scores in zip(names, results, strict=True):
            line = {"metric": metric, "hyp": name, "score": scores[metric]}
            line["interval"] = f"[{scores[f'{metric}_low']:.2f}, {scores[f'{metric}_high']:.2f}]"
            if f"{metric}_p_value" in scores:
                gain, low, high = (scores[f"{metric}_difference{end}"] for end in ("", "_low", "_high"))
                line["difference"] = f"{gain:+.2f} [{low:+.2f}, {high:+.2f}]"
                line["test"] = f"p = {scores[f'{metric}_p_value']:.3g}"
            lines.append(line)
    report(lines, form)
    signatures = (
        (key, value) for scores in results for key, value in scores.items() if isinstance(value, str)
    )
    for key, signature in dict.fromkeys(signatures):
        print(f"{key}  {signature}")
