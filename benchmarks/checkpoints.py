"""Checkpoints through Python, HTTP and the command line: short and long inputs, alone and in a batch."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import batched
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import unigen
from benchmarks.corpora import test_rows
from benchmarks.interfaces import Call, CommandLine, Http, Python, served
from benchmarks.measuring import Table, in_turns, seconds, show, spread
from benchmarks.workloads import TIMES, Workload, workloads
from unigen.checkpoint import Checkpoint
from unigen.console import note
from unigen.errors import UserError
from unigen.evaluation import Row, evaluate, scored_texts
from unigen.generator import Generator

SCORED = 50  # test rows
MOST_GROUPS, ROUND_SECONDS = 5, 0.1  # as many groups of inputs as take about that long one by one
ROUNDS, PROCESS_ROUNDS = 3, 2
TOLERANCE = 1.25  # about the noise between two runs
JOINABLE = ("mt", "seq2seq", "asr", "speech_translation", "gec")  # joined inputs have joined references
ALONE, TOGETHER, COMMAND = "batch 1", "batched", "command line"

type Interface = Python | Http | CommandLine


class Timing(NamedTuple):
    ms: float  # for each input; for a process, the whole of it
    spread: float


class Measured(NamedTuple):
    timings: dict[str, Timing]  # by way of batching
    peak: float
    texts: list[str]


def prepare(folder: Path) -> None:
    unigen.load(folder).prepare_everything()


def _one_by_one(calls: Sequence[Call]) -> None:
    for call in calls:
        call()


def _jobs(interface: Interface, work: Workload) -> dict[str, tuple[Callable[[], object], int]]:
    """Each way of batching, with the number that divides its time."""
    singles = [work._replace(items=[item]) for item in work.items]
    if isinstance(interface, CommandLine):
        return {ALONE: (interface.call(singles[0]), 1), TOGETHER: (interface.call(work), 1)}
    alone = partial(_one_by_one, [interface.call(own) for own in singles])
    return {ALONE: (alone, len(singles)), TOGETHER: (interface.call(work), len(singles))}


def _measure(interfaces: Mapping[str, Interface], work: Workload) -> dict[str, Measured]:
    texts: dict[str, list[str]] = {}

    def keeping(name: str, way: str, job: Callable[[], object]) -> None:
        written = job()
        if way == TOGETHER:
            texts[name] = written

    jobs = {name: _jobs(own, work) for name, own in interfaces.items()}
    turns = {
        (name, way): partial(keeping, name, way, job)
        for name, own in jobs.items()
        for way, (job, _) in own.items()
    }
    resident = {key: job for key, job in turns.items() if key[0] != COMMAND}
    times = {key: own[1:] for key, own in in_turns(resident, 1 + ROUNDS).items()}  # the first warms up
    times |= in_turns({key: job for key, job in turns.items() if key not in resident}, PROCESS_ROUNDS)
    return {
        name: Measured(
            {
                way: Timing(1000 * median(times[name, way]) / count, spread(times[name, way]))
                for way, (_, count) in own.items()
            },
            interfaces[name].peak(),
            texts[name],
        )
        for name, own in jobs.items()
    }


def _through_interfaces(
    folder: Path, loads: Mapping[str, Workload], scratch: Path
) -> dict[str, dict[str, Measured]]:
    """It runs in a fresh process, whose peak memory is so the Python interface's."""
    generator = unigen.load(folder)
    with served(folder) as http:
        command = CommandLine(folder, scratch, speaks=generator.task.speaks)
        interfaces = {"Python": Python(generator), "HTTP": http, COMMAND: command}
        return {length: _measure(interfaces, work) for length, work in loads.items()}


def _groups(generator: Generator, rows: Sequence[Row], scratch: Path) -> int:
    items = workloads(generator.task, rows, 1, scratch)["short"].items
    taken = min(seconds(partial(generator.generate, [item])) for item in items[:3])
    return max(2, min(MOST_GROUPS, int(ROUND_SECONDS / (TIMES * taken))))


def _output_size(generator: Generator, work: Workload) -> tuple[float, float]:
    """The mean characters or samples written, and passes."""
    outputs = generator.generate(work.items)
    sizes = [len(own.values["target"].samples if generator.task.speaks else own.text) for own in outputs]
    return fmean(sizes), fmean(own.passes for own in outputs)


def _quality(
    generator: Generator, rows: Sequence[Row], long: Workload | None, task_name: str
) -> dict[str, object]:
    task = generator.task
    scores = {"metric": task.main_metric}
    scores["short"] = evaluate(generator, rows[:SCORED], quick=True).scores[task.main_metric]
    scores["long"] = None
    if long and task_name in JOINABLE and len(rows) >= TIMES * len(long.items):
        groups = batched(rows[: TIMES * len(long.items)], TIMES, strict=True)
        references = [" ".join(task.present(row.example) for row in own) for own in groups]
        written = scored_texts(task, generator.generate(long.items))
        scores["long"] = task.score(written, [references], [own["source"] for own in long.items])[
            task.main_metric
        ]
    return scores


def _checkpoint(folder: Path, root: str | None, scratch: Path) -> tuple[Table, dict[str, object]]:
    """Its rows of times, and its row of quality and growth."""
    generator = unigen.load(folder)
    rows = test_rows(folder, root, "test") or test_rows(folder, root, "valid")
    if not rows:
        raise UserError(f"{folder} names no test or validation set to take inputs from")
    loads = workloads(generator.task, rows, _groups(generator, rows, scratch), scratch)
    sizes = {"short": _output_size(generator, loads["short"])}
    try:
        sizes["long"] = _output_size(generator, loads["long"])
    except UserError as error:
        note(f"{folder.name} refuses the long inputs: {error}")
        del loads["long"]
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        found = pool.submit(_through_interfaces, folder, loads, scratch).result()
    times: Table = [
        {
            "checkpoint": folder.name,
            "inputs": f"{len(loads[length].items)} {length}",
            "through": name,
            **{f"{way}, ms": timing.ms for way, timing in own.timings.items()},
            "spread, %": max(timing.spread for timing in own.timings.values()),
            "peak MB": round(own.peak),
            "as in Python": None if generator.task.speaks else own.texts == measured["Python"].texts,
        }
        for length, measured in found.items()
        for name, own in measured.items()
    ]
    task_name = Checkpoint(folder).options["task"]["name"]
    summary = {"checkpoint": folder.name, **_quality(generator, rows, loads.get("long"), task_name)}
    summary["passes"] = ", ".join(f"{passes:.1f}" for _, passes in sizes.values())
    if "long" not in found:
        return times, summary | {"verdict": "refuses long inputs"}
    return times, summary | _growth(found, max(TIMES, sizes["long"][0] / max(sizes["short"][0], 1)))


def _growth(found: Mapping[str, Mapping[str, Measured]], job: float) -> dict[str, object]:
    """The job grows as its input does, or as its output if that is more."""
    growths = {
        (name, way): timing.ms / found["short"][name].timings[way].ms
        for name, own in found["long"].items()
        for way, timing in own.timings.items()
    }
    memory = max(own.peak / found["short"][name].peak for name, own in found["long"].items())
    worse = [f"{name}, {way}" for (name, way), growth in growths.items() if growth > TOLERANCE * job]
    worse += ["memory"] * (memory > job)
    return {
        "job grows": job,
        **{
            f"{way} grows": max(own for key, own in growths.items() if key[1] == way)
            for way in (ALONE, TOGETHER)
        },
        "memory grows": memory,
        "verdict": f"WORSE: {'; '.join(worse)}" if worse else "as the job, or less",
    }


def measure(folders: Sequence[Path], root: str | None) -> None:
    times: Table = []
    summaries: Table = []
    for folder in folders:
        note(f"Timing {folder}")
        with tempfile.TemporaryDirectory() as scratch:
            rows, summary = _checkpoint(folder, root, Path(scratch))
        times += rows
        summaries.append(summary)
    show("Milliseconds for each input; on the command line, for a whole process with one input or all", times)
    show(f"Quality, and growth at {TIMES} times the input through the worst interface", summaries)
