"""Every preset on Multi30k, English to German, after the same minutes of training from one teacher.

python -m benchmarks.presets root=corpora teacher=runs/ar out=runs/presets
    [minutes=3 | steps=N] [only=[nat,glat]] [device=cpu]
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import models_table
from benchmarks.students import Students
from unigen import plugins
from unigen.checkpoint import Checkpoint
from unigen.cli.arguments import parse
from unigen.comparison import measure
from unigen.config import Count, Options, build
from unigen.plotting import plot
from unigen.training.plan import fitting_models

OTHER_RUNS: dict[str, Options] = {"nat_soft": {"model": "nat", "model.heads.masked.inputs": "soft"}}
HEADERS = {
    "steps": "Steps",
    "bleu": "BLEU",
    "chrf": "chrF",
    "repeated_words": "Repeats, %",
    "passes": "Passes",
}


@dataclass(frozen=True, kw_only=True, slots=True)
class Config(Students):
    timed: Count = 200
    """The test sentences that are timed at batch 1. The other columns are from all of them."""
    only: tuple[str, ...] = ()
    """The presets to compare; by default all."""


def other_searches(teacher: str) -> dict[str, dict[str, Options]]:
    """For a run, further ways to decode it."""
    return {
        "ctc": {"beam": {"decoder": "ctc_beam"}},
        "dag": {name: {"decoder": f"dag_{name}"} for name in ("greedy", "viterbi", "joint_viterbi", "beam")},
        "fertility_nat": {"8 samples reranked": {"decoder.samples": 8, "rerank": teacher}},
        "nat": {"5 lengths reranked": {"decoder.lengths": 5, "rerank": teacher}},
    }


def main() -> None:
    students = build(Config, parse(sys.argv[1:]))
    names = students.only or sorted([*fitting_models(plugins.create("task", {"name": "mt"})), *OTHER_RUNS])
    folders = students.train({name: OTHER_RUNS.get(name, {"model": name}) for name in names})

    choices: dict[str, Options] = {"teacher": {"checkpoint": students.teacher}}
    for name, folder in folders.items():
        choices[name] = {"checkpoint": folder}
        for how, options in other_searches(students.teacher).get(name, {}).items():
            choices[f"{name}, {how}"] = choices[name] | options
    sources, references = zip(*students.pairs("test"), strict=True)
    results = measure(students.load(choices), sources, [references], rounds=1, alone=students.timed)

    for label, row in results.items():
        row["steps"] = Checkpoint(Path(choices[label]["checkpoint"])).findings.step
    print(models_table(results, HEADERS, ["", "", *[".1f"] * 4, ".2f", ".2f"]))
    groups = {label: label.partition(",")[0] for label in results}
    plot(results, "bleu", Path(students.out, "presets.png"), groups=groups)


if __name__ == "__main__":
    main()
