"""The diffusion recipes on E2E, their controls, and quality against passes.

python -m benchmarks.diffusion root=DATA runs=DIR [only=[describing,guidance,controls,passes]] [split=valid]

A recipe's run is `DIR/RECIPE`, and is trained first if it is missing. `passes` reads the Multi30k runs that
`benchmarks.presets` left in `presets=DIR/presets`, and draws `DIR/passes.png`.
"""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Literal

from matplotlib.figure import Figure

import unigen
from benchmarks.corpora import pairs_of, test_rows
from benchmarks.measuring import machine
from unigen.cli.arguments import parse
from unigen.codecs.constraints import CONTROLS
from unigen.comparison import measure
from unigen.config import Count, Natural, Options, build
from unigen.console import table
from unigen.data.files import read_records
from unigen.data.lines import read_lines
from unigen.evaluation import reference_sets
from unigen.metrics import Bleu
from unigen.metrics.ngrams import CaselessBleu
from unigen.task import TRIAL
from unigen.training.run import train
from unigen_tasks.text_diffusion import TextDiffusion
from unigen_tasks.text_diffusion.judges import AttributeJudge, mentions, perplexity

FIELDS = {"Type": "eatType", "price": "priceRange", "family friendly": "familyFriendly"}
PASSES = (1, 2, 4, 8, 16, 32)
CURVES: dict[str, list[Options]] = {
    **{name: [{"iterations": n} for n in PASSES] for name in ("mdlm", "d3pm", "diffusion_lm", "diffuseq")},
    "block_diffusion": [{"order": "confidence", "iterations": n} for n in (1, 2, 4)],
}


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    root: str
    runs: str
    presets: str | None = None
    only: tuple[str, ...] = ("describing", "guidance", "controls", "passes")
    split: Literal["test", "valid"] = "test"
    each: Count = 10
    """Samples for each attribute target."""
    seed: Natural = 0

    def run(self, recipe: str) -> Path:
        if not (folder := Path(self.runs, recipe)).exists():
            train(parse([f"recipe={recipe}", f"data.root={self.root}", "threads=1", f"out={folder}"]))
        return folder


def bleus(texts: Sequence[str], references: Sequence[Sequence[str]]) -> Options:
    return {
        "bleu": Bleu()(texts, references)["bleu"],
        "lower case": CaselessBleu()(texts, references)["bleu"],
    }


def describing(config: Config) -> None:
    folder = config.run("e2e_mdlm")
    rows = test_rows(folder, config.root, config.split)
    single = {"iterations": None}
    searches = {
        "the recipe": {},
        "one token a pass": single | {"threshold": 2},
        **{f"threshold {own}": single | {"threshold": own} for own in (0.95, 0.9)},
    }
    systems = {name: unigen.load(folder, decoder=options) for name, options in searches.items()}
    systems["its teacher, greedy"] = unigen.load(folder / "teacher")
    sources, references = (
        [row.example["source"] for row in rows],
        reference_sets(rows, systems["the recipe"].task),
    )
    lines = []
    for name, row in measure(systems, sources, rounds=1, alone=200).items():
        texts = [output.text for output in systems[name].generate(sources)]
        lines.append(
            {"": name}
            | bleus(texts, references)
            | {key: row[key] for key in ("passes", "mean_ms", "inputs_per_second")}
        )
    if config.split == "test":
        baseline = read_records([f"{config.root}/e2e/system_outputs/tgen.tsv"], {"mr": (), "output": ()})
        texts = list(
            map({row.text("mr").strip('"'): row.text("output") for row in baseline}.__getitem__, sources)
        )
        lines.append({"": "TGen"} | bleus(texts, references))
    print(table(lines), flush=True)


def attribute_targets(root: str) -> list[str]:
    """Diffusion-LM's, which are tokenised and name three fields in their own way."""
    lines = (
        " ".join(json.loads(line))
        for line in read_lines(Path(root, "e2e/diffusion_lm/target_attribute.json"))
    )
    return [f"{FIELDS.get(field, field)}:{value}" for field, value in (line.split(" : ") for line in lines)]


def guidance(config: Config) -> None:
    folder, targets = config.run("e2e_diffusion_lm"), attribute_targets(config.root)
    model = unigen.load(folder, seed=config.seed)
    judge, count = AttributeJudge(model.task.assets), len(targets) * config.each
    labels = [
        judge.labels.names[judge.labels.chosen([own])[0]] for own in targets for _ in range(config.each)
    ]
    asked = [model.sampling.draw(next(model.draws(1, attribute=label)), n) for n, label in enumerate(labels)]
    guided, free = (
        [output.text for output in model.stream(asked)],
        [output.text for output in model.sample(count)],
    )

    def line(name: str, texts: Sequence[str]) -> Options:
        pairs = list(zip(texts, labels, strict=True))
        return {
            "": name,
            "success": 100 * fmean(judge.holds(*pair) for pair in pairs),
            "value stands in the text": 100 * fmean(mentions(*pair) for pair in pairs),
            "perplexity": perplexity(model.task.config.language_model, texts),
        }

    print(
        f"{len(targets)} targets, {count} samples\n{table([line('unguided', free), line('guided', guided)])}"
    )
    print(
        *(f"{label}: {text}" for label, text in list(zip(labels, guided, strict=True))[:: count // 8]),
        sep="\n",
    )


def controls(config: Config) -> None:
    """Each made from a held-out description, which may be short or long."""
    lines, task = [], TextDiffusion(TextDiffusion.Config(language_model="none"))
    for recipe in ("e2e_mdlm", "e2e_diffusion_lm"):
        model, rows = (
            unigen.load(config.run(recipe)),
            test_rows(config.run(recipe), config.root, config.split),
        )
        examples = [row.example | {"attributes": ()} for row in rows[:: len(rows) // 50]]
        asked = [{**own, TRIAL: True, CONTROLS: trial} for own in examples for trial in task.trials([own])]
        texts = [output.text for output in model.stream(asked)]
        scores = task.successes([own | {"target": text} for own, text in zip(asked, texts, strict=True)])
        lines.append(
            {"": recipe, "requests": len(asked)}
            | scores
            | {"with a mask": sum("_" in text for text in texts)}
        )
        print(*texts[:3], sep="\n")
    print(table(lines), flush=True)


def passes(config: Config) -> None:
    folder = Path(config.presets or Path(config.runs, "presets"))
    sources, references = zip(*pairs_of("multi30k", config.root, config.split)[:200], strict=True)
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for name, settings in CURVES.items():
        runs = (unigen.load(folder / name, decoder=options).generate(sources) for options in settings)
        points = [
            (
                fmean(own.passes for own in outputs),
                Bleu()([own.text for own in outputs], [references])["bleu"],
            )
            for outputs in runs
        ]
        axes.plot(*zip(*points, strict=True), marker="o", label=name)
        print(name, *(f"{count:.0f}: {bleu:.1f}" for count, bleu in points), sep="  ", flush=True)
    axes.set(xscale="log", xlabel="Passes", ylabel="BLEU", title="Multi30k, the first 200 test sentences")
    axes.set_xticks(PASSES, map(str, PASSES))
    axes.minorticks_off()
    figure.legend(loc="outside right center")
    figure.savefig(Path(config.runs, "passes.png"), dpi=110)


if __name__ == "__main__":
    options = build(Config, parse(sys.argv[1:]))
    print(f"{machine()}; the {options.split} splits, in int8")
    for part in options.only:
        {own.__name__: own for own in (describing, guidance, controls, passes)}[part](options)
