"""Scoring a generator on examples that have references."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from unigen.codecs.constraints import CONTROLS
from unigen.console import note
from unigen.controls import asked
from unigen.data.records import Record, further_references, reference_names
from unigen.data.sequences import Mapped
from unigen.errors import UserError
from unigen.generator import Generator
from unigen.metrics.base import Scores, percent
from unigen.outputs import Output
from unigen.streams import Example
from unigen.task import TRIAL, Purpose, Task

COVERAGES = (50, 80, 95, 100)
SAMPLES, QUICK_SAMPLES, TRIALS = 200, 32, 50  # of a task with no inputs
DRAWS, QUICK_DRAWS = 4000, 1000  # noisings of the held-out texts, for the likelihood bound


class Row(NamedTuple):
    origin: str  # file and line
    example: Example


class Evaluation(NamedTuple):
    scores: Scores
    outputs: Sequence[Output]
    references: Sequence[str]

    def samples(self, count: int) -> str:
        """Outputs from across the set, each under its reference."""
        stride = max(1, len(self.outputs) // count)
        if not self.references:
            return "\n".join(f"  sample: {output.text}" for output in self.outputs[::stride][:count])
        pairs = list(zip(self.references, self.outputs, strict=True))[::stride][:count]
        return "\n".join(f"  reference: {text}\n     output: {output.text}" for text, output in pairs)


def with_references(record: Record, task: Task) -> Row:
    """A blank further reference is none."""
    if not (names := [name for name in further_references(record.fields) if name not in task.columns]):
        return Row(record.origin, task.example(record))
    texts = [record.text(name) for name in names if record.fields[name] is not None]
    further = [task.example(record.with_fields(target=text))["target"] for text in texts if text.strip()]
    streams = zip(reference_names(1 + len(further))[1:], further, strict=True)
    return Row(record.origin, {**task.example(record), **dict(streams)})


def examples_of(rows: Sequence[Row]) -> Sequence[Example]:
    return Mapped(lambda row: row.example, rows)


def prepared(rows: Sequence[Row], task: Task, purpose: Purpose) -> Iterator[Row]:
    groups = task.prepare(examples_of(rows), purpose)
    return (Row(row.origin, example) for row, group in zip(rows, groups, strict=True) for example in group)


def rows_of(records: Sequence[Record], task: Task) -> list[Row]:
    """Rows to score."""
    return list(prepared([with_references(record, task) for record in records], task, "scoring"))


def reference_sets(rows: Sequence[Row], task: Task) -> list[Sequence[str]]:
    """A row with fewer references than others repeats its first."""
    streams = task.kinds()
    names = dict.fromkeys(
        name for row in rows for name in further_references(row.example) if name not in streams
    )
    examples: Sequence[Example] = [row.example for row in rows]
    further: Iterable[Sequence[Example]] = (
        [{**own, "target": own.get(name, own["target"])} for own in examples] for name in names
    )
    return [list(map(task.present, own)) for own in (examples, *further)]


def scored_texts(task: Task, outputs: Sequence[Output]) -> list[str]:
    return [output.values.get("target", "") if task.composes else output.text for output in outputs]


def _score(task: Task, rows: Sequence[Row], outputs: Sequence[Output]) -> Scores:
    sources = [row.example.get("source") for row in rows]
    return task.score(scored_texts(task, outputs), reference_sets(rows, task), sources)


def evaluate(generator: Generator, rows: Sequence[Row], *, quick: bool = False) -> Evaluation:
    """A refused row is reported, and scored as an empty output."""
    if generator.task.is_sampled:
        return _evaluate_samples(generator, rows, quick)
    task, outputs = generator.task, list(generator.stream([row.example for row in rows]))
    refused = [f"{row.origin}: {out.error}" for row, out in zip(rows, outputs, strict=True) if out.error]
    if task.speaks:
        scores = task.assess([out.values for out in outputs], [row.example for row in rows], quick=quick)
    else:
        scores = _score(task, rows, outputs)
    if task.reports_coverage and not quick:
        scores |= _by_coverage(task, rows, outputs)
    if budget := generator.budget:
        scores["length_compliance"] = percent(sum(budget.load(out.text) <= 1 for out in outputs), len(rows))
        scores["cut_to_budget"] = percent(sum(out.cut for out in outputs), len(rows))
    if refused:
        note(f"{len(refused)} of {len(rows)} rows were refused and count as empty; the first is {refused[0]}")
        scores["refused"] = 100 * len(refused) / len(rows)
    return Evaluation(scores, outputs, [task.present(row.example) for row in rows])


def _spread[Item](items: Sequence[Item], most: int) -> Sequence[Item]:
    return items[:: max(1, -(-len(items) // most))]


def _evaluate_samples(generator: Generator, rows: Sequence[Row], quick: bool) -> Evaluation:
    """Free samples, or those under the generator's controls; else trials of each control too."""
    from unigen.likelihood import likelihood_bound

    task, sampling, model = generator.task, generator.sampling, getattr(generator.engine.eager(), "model")  # noqa: B009
    assert sampling is not None
    examples, refused = [], []
    for origin, example in _spread(rows, QUICK_DRAWS) if quick else rows:
        try:
            generator.codecs["target"].encode(example["target"])
            examples.append(example)
        except UserError as error:
            refused.append(f"{origin}: {error}")
    if not examples:
        raise UserError(f"no text can be scored; {refused[0] if refused else 'every line is blank'}")
    if refused:
        note(f"{len(refused)} texts are left out of the bound; the first is {refused[0]}")
    texts = [example["target"] for example in examples]
    scores = likelihood_bound(model, generator.codecs, texts, QUICK_DRAWS if quick else DRAWS)
    outputs = generator.sample(sampling.samples or (QUICK_SAMPLES if quick else SAMPLES))
    shared = {CONTROLS: generator.controls} if asked(generator.controls) else {}
    written = [{**shared, "target": output.text} for output in outputs]
    if not (shared or quick or generator.budget):
        trials = [{TRIAL: True, CONTROLS: own} for own in task.trials(_spread(examples, TRIALS))]
        results = generator.stream(sampling.draw(own, number) for number, own in enumerate(trials))
        pairs = list(zip(trials, results, strict=True))
        written += [own | {"target": output.text} for own, output in pairs]
        if errors := [output.error for _, output in pairs if output.error]:
            note(f"{len(errors)} trials of the controls were refused, and count as failures: {errors[0]}")
    return Evaluation(scores | task.assess(written, examples, quick=quick), outputs, [])


def _by_coverage(task: Task, rows: Sequence[Row], outputs: Sequence[Output]) -> Scores:
    """The main score on the most confident rows, as `exact_match@80` for 80% of them."""
    order = sorted(range(len(rows)), key=lambda place: -outputs[place].confidence)
    scores: Scores = {}
    for coverage in COVERAGES:
        kept = sorted(order[: -(-len(order) * coverage // 100)])
        own = _score(task, [rows[place] for place in kept], [outputs[place] for place in kept])
        scores[f"{task.main_metric}@{coverage}"] = own[task.main_metric]
    return scores
