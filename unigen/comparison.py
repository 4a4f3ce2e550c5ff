"""Speed and quality of several generators, measured side by side on the same inputs."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from unigen.errors import UserError
from unigen.evaluation import Row, evaluate, reference_sets, scored_texts
from unigen.generator import Generator
from unigen.metrics.base import Scores
from unigen.outputs import Output
from unigen.timing import System, latencies, throughputs


def measure(
    generators: Mapping[str, Generator],
    inputs: Sequence[Any] | Mapping[str, Sequence[Any]],
    references: Sequence[Sequence[str]] = (),
    *,
    rounds: int = 3,
    alone: int | None = None,
) -> dict[str, Scores]:
    """For each generator: its latencies, `inputs_per_second` over `rounds`, mean `passes`, and any scores.

    `inputs` are what `generate` takes, or the `Row`s of a test set, which bring their own references.
    A mapping gives each generator its own form of the same inputs. `alone` takes latencies on only so many.
    """
    given = inputs if isinstance(inputs, Mapping) else dict.fromkeys(generators, inputs)
    numbers = range(min(map(len, given.values())))
    quality = {name: _quality(generator, given[name], references) for name, generator in generators.items()}

    def run(name: str, chosen: Sequence[int]) -> list[Output]:
        return _run(generators[name], [given[name][number] for number in chosen])

    systems: dict[str, System] = {name: partial(run, name) for name in generators}
    # Generators that differ only in batch size do the same work on one input, and are timed once.
    first: dict[tuple[int, int], str] = {}
    twin = {
        name: first.setdefault((id(own.engine), id(own.decoder)), name) for name, own in generators.items()
    }
    singly = latencies({name: systems[name] for name in first.values()}, numbers[:alone])
    batched = throughputs(systems, numbers, rounds)
    return {
        name: {**singly[twin[name]], "inputs_per_second": batched[name], **quality[name]}
        for name in generators
    }


def _run(generator: Generator, inputs: Sequence[Any]) -> list[Output]:
    if isinstance(inputs[0], Row) and generator.task.is_sampled:
        return generator.sample(len(inputs))
    if isinstance(inputs[0], Row):
        return list(generator.stream([row.example for row in inputs]))
    return generator.generate(inputs, keep_going=True)


def _quality(generator: Generator, inputs: Sequence[Any], references: Sequence[Sequence[str]]) -> Scores:
    task, outputs = generator.task, _run(generator, inputs)
    for number, (item, output) in enumerate(zip(inputs, outputs, strict=True), start=1):
        if output.error:  # a refusal takes no time, and would flatter the figures
            raise UserError(f"{item.origin if isinstance(item, Row) else f'input {number}'}: {output.error}")
    scores: Scores = {"passes": fmean(output.passes for output in outputs)}
    if task.is_sampled and isinstance(inputs[0], Row):
        return scores | evaluate(generator, inputs, quick=True).scores
    if task.is_sampled:
        return scores | task.assess([{"target": own.text} for own in outputs], [], quick=True)
    if task.speaks:
        if isinstance(inputs[0], Row):
            scores |= task.assess(
                [own.values for own in outputs], [row.example for row in inputs], quick=False
            )
        return scores
    is_rows = isinstance(inputs[0], Row)
    if references := references or (reference_sets(inputs, task) if is_rows else ()):
        requests = [row.example for row in inputs] if is_rows else generator.requests(inputs)
        sources = [None if isinstance(own, UserError) else own.get("source") for own in requests]
        scores |= task.score(scored_texts(task, outputs), references, sources)
    return scores
