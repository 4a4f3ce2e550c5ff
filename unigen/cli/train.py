"""`unigen train` and `unigen distill`."""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from unigen.cli.arguments import parse, report
from unigen.cluster import led
from unigen.config import Options, to_yaml
from unigen.console import note
from unigen.errors import UserError
from unigen.evaluation import evaluate
from unigen.generator import Generator
from unigen.loading import load_generator
from unigen.timing import latencies, system_of, throughputs
from unigen.training import run
from unigen.training.plan import plan_run

TIMED_ALONE = 200  # inputs


def train(arguments: Sequence[str]) -> int:
    return led(partial(_train, arguments, needs_teacher=False))


def distill(arguments: Sequence[str]) -> int:
    return led(partial(_train, arguments, needs_teacher=True))


def _train(arguments: Sequence[str], *, needs_teacher: bool) -> int:
    plan = plan_run(parse(arguments))
    config = plan.config
    if needs_teacher and not config.teacher:
        raise UserError("distill needs teacher=CHECKPOINT")
    if config.dry_run:
        print(to_yaml(plan.options), end="")
        return 0
    try:
        run.Run(plan).train(partial(_conclude, config.threads))
    except run.Paused as pause:
        note(f"Paused. To go on, run: unigen train out={shlex.quote(str(pause.folder))} resume=true")
        return 0 if pause.on_request else 130
    return 0


def _conclude(threads: int | None, result: run.Result) -> None:
    def load(folder: Path, **options: Any) -> Generator:
        return load_generator(folder, {"threads": threads, "device": str(result.device)} | options)

    generator = load(result.folder)  # builds the engine, so that the first `generate` is quick
    if teachers := {
        name: load(path, **result.prompting) for name, path in result.teachers.items() if path.exists()
    }:
        print(f"On the {len(result.valid)} validation rows:")
        report(_compare(teachers | {"student": generator}, result), "text")
    else:
        final = evaluate(generator, result.valid, quick=generator.task.is_sampled)  # no download
        print(f"On the {len(result.valid)} validation rows ({generator.engine.description}):")
        print(final.samples(5))
        report(final.scores, "text")
    given = "samples=5" if generator.task.is_sampled else "input=FILE"
    note(f"Use it with: unigen generate checkpoint={shlex.quote(str(result.folder))} {given}")


def _compare(generators: dict[str, Generator], result: run.Result) -> list[Options]:
    examples = [row.example for row in result.valid]
    systems = {name: system_of(own) for name, own in generators.items()}
    alone, batched = latencies(systems, examples[:TIMED_ALONE]), throughputs(systems, examples, rounds=1)
    rows = []
    for name, generator in generators.items():
        scores, outputs, _ = evaluate(generator, result.valid)
        speed = {
            "passes": sum(output.passes for output in outputs) / len(outputs),
            "p50_ms": alone[name]["p50_ms"],
            "inputs_per_second": batched[name],
        }
        rows.append(
            {"": name} | {key: value for key, value in scores.items() if isinstance(value, float)} | speed
        )
    return rows
