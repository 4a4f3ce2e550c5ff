"""The text recipes beside a trivial baseline and greedy `ar`: scores, and latency on a quiet machine.

python -m benchmarks.text root=DATA runs=DIR [only=[RECIPE,...]] [split=valid] [ar=false]

A recipe's run is `DIR/RECIPE`, and its baseline's is `DIR/RECIPE-ar`. One that is missing is trained first,
on one thread, and `ar` for as many minutes as the recipe took.
"""

import json
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal

from safetensors import safe_open

import unigen
from benchmarks.corpora import test_rows
from benchmarks.measuring import across, machine
from unigen.cli.arguments import parse
from unigen.config import Count, Options, build
from unigen.console import table
from unigen.data.lines import read_lines
from unigen.evaluation import Row, evaluate, reference_sets
from unigen.generator import Generator
from unigen.task import Task
from unigen.text.budget import Budget
from unigen.text.trees import Node, read_brackets, to_brackets
from unigen.text.words import split_words
from unigen.timing import latencies, throughputs
from unigen.training.run import train
from unigen.training.state import STATE

type Trivial = Callable[[Task, Sequence[Row]], list[str]]

SENTIMENT = "hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    root: str
    runs: str
    only: tuple[str, ...] = ()
    split: Literal["test", "valid"] = "test"
    ar: bool = True
    """False leaves that baseline out."""
    timed: Count = 300
    """How many inputs to time, from across the split."""


def each(make: Callable[[str], str]) -> Trivial:
    return lambda task, rows: [
        task.present({**row.example, "target": make(row.example["source"])}) for row in rows
    ]


def commonest_intent(task: Task, rows: Sequence[Row]) -> list[str]:
    label = Counter(read_brackets(row.example["target"])[0].label for row in rows).most_common(1)[0][0]
    requests = (split_words(row.example["source"]) for row in rows)
    return [to_brackets(Node(label, 0, len(words)), words) for words in requests]


def best_constant(task: Task, rows: Sequence[Row]) -> list[str]:
    """Chosen on the very rows that it is scored on: a rough rank by shared n-grams, then BLEU-2 itself."""
    replies = [row.example["target"] for row in rows]
    grams = {}
    for reply in replies:
        words = [word.text for word in split_words(reply.lower())]
        grams[reply] = set(words), set(pairwise(words)), len(words)
    spread = Counter(gram for reply in replies for own in grams[reply][:2] for gram in own)
    usual = sum(grams[reply][2] for reply in replies) / len(replies)

    def rough(reply: str) -> float:
        words, pairs, size = grams[reply]
        return sum(map(spread.get, words)) * sum(map(spread.get, pairs)) / max(size, usual) ** 2

    bleu = task.metrics()[1]
    chosen = sorted(grams, key=rough)[-10:]
    return [max(chosen, key=lambda reply: bleu([reply] * len(rows), [replies])["bleu2"])] * len(rows)


RECIPES: dict[str, tuple[str, Trivial]] = {
    "compression_naus": ("the first ten words", each(lambda text: " ".join(text.split()[:10]))),
    "samsum_cmlm": ("the first three turns", each(lambda text: "\n".join(text.split("\n")[:3]))),
    "jfleg_edit_tagger": ("the source", each(str)),
    "yelp_nast": ("the source", each(str)),
    "dailydialog_cg_nar": ("the best constant reply", best_constant),
    "top_span_pointer": ("the commonest intent", commonest_intent),
    "snips_slot_refine": ("the commonest intent", commonest_intent),
    "squad_span_pointer": ("the first three words", each(lambda text: " ".join(text.split()[:3]))),
    "coco_cmlm": (
        "another picture's caption",
        lambda _, rows: [row.example["target"] for row in (*rows[1:], rows[0])],
    ),
}
UNPAIRED = {"yelp_nast"}


def score(task: Task, rows: Sequence[Row], outputs: Sequence[str]) -> Options:
    return task.score(outputs, reference_sets(rows, task), [row.example["source"] for row in rows])


def budgets(generator: Generator, rows: Sequence[Row]) -> list[Options]:
    sources, results = [row.example["source"] for row in rows], []
    free = [output.text for output in generator.generate(sources)]
    for name, size in (("max_words", 3), ("max_words", 10), ("max_chars", 15), ("max_chars", 50)):
        budget = Budget(words=size) if name == "max_words" else Budget(characters=size)
        outputs = generator.generate(sources, **{name: size})
        texts = [output.text for output in outputs]
        cut = [text if budget.load(text) <= 1 else budget.cut(text) for text in free]
        results.append(
            {"budget": f"{name}={size}", "rouge1": score(generator.task, rows, texts)["rouge1"]}
            | {"its own output, cut": score(generator.task, rows, cut)["rouge1"]}
            | {"within, %": 100 * sum(budget.load(text) <= 1 for text in texts) / len(rows)}
            | {"cut, %": 100 * sum(output.cut for output in outputs) / len(rows)}
        )
    return results


def minutes(folder: Path) -> float:
    """How long a run trained."""
    with safe_open(folder / STATE, "numpy") as state:
        return json.loads(state.metadata()["facts"])[2] / 60


def report(recipe: str, config: Config) -> None:
    folders = {recipe: Path(config.runs, recipe)}
    folders |= {} if recipe in UNPAIRED or not config.ar else {"ar": Path(config.runs, f"{recipe}-ar")}
    options = [f"recipe={recipe}", f"data.root={config.root}", "threads=1"]
    if not folders[recipe].exists():
        train(parse([*options, f"out={folders[recipe]}"]))
    if "ar" in folders and not folders["ar"].exists():
        budget = f"train.max_minutes={minutes(folders[recipe]):.1f}"
        train(parse([*options, "model=ar", budget, "train.validations=1", f"out={folders['ar']}"]))
    systems = {name: unigen.load(folder) for name, folder in folders.items()}
    own, rows = systems[recipe], test_rows(folders[recipe], config.root, config.split)
    label, trivial = RECIPES[recipe]
    results = {name: evaluate(system, rows) for name, system in systems.items()}
    scores = {label: score(own.task, rows, trivial(own.task, rows))} | {
        name: own.scores for name, own in results.items()
    }
    print(f"\n{recipe}: {len(rows)} rows\n{results[recipe].samples(6)}")
    print(table([{"": name} | scores[name] for name in reversed(scores)]))

    timed = [row.example["source"] for row in across(rows, config.timed)]
    calls = {name: system.generate for name, system in systems.items()}
    alone, batched = latencies(calls, timed), throughputs(calls, timed, rounds=1)
    print(
        table([{"": name} | alone[name] | {"batched, a second": batched[name]} for name in calls]), flush=True
    )
    if recipe == "compression_naus":
        print(table(budgets(own, rows)))
    elif recipe == "jfleg_edit_tagger":
        news = list(read_lines(Path(config.root, "newstest2014/newstest2014.eng")))
        same = sum(output.text == line for output, line in zip(own.generate(news), news, strict=True))
        print(f"{same / len(news):.1%} of newstest2014's {len(news)} sentences come back unchanged")
    elif recipe == "yelp_nast":
        judged = evaluate(unigen.load(folders[recipe], task={"classifier": SENTIMENT}), rows).scores
        print(f"style accuracy by {SENTIMENT}: {judged['style_accuracy']:.1f}")


if __name__ == "__main__":
    options = build(Config, parse(sys.argv[1:]))
    print(f"{machine()}; the {options.split} splits, in int8")
    for chosen in options.only or RECIPES:
        report(chosen, options)
