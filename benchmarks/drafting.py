"""Draft and verify on a real model: whether it is lossless, and its speed beside the peers.

python -m benchmarks.drafting root=DATA family=t5|bart|whisper|smollm part=same|speed|student [checkpoint=DIR]

`checkpoint` is what `unigen accelerate` made of the model. Without one, `part=same` gives the model
random heads, and n-grams from half the outputs. The other parts need a quiet machine; `part=student` takes
what `unigen distill` made of t5, and tests on Tatoeba.
"""

import html
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import soundfile
import torch
import transformers

import unigen
from benchmarks.corpora import librispeech, pairs_of
from benchmarks.hub_peers import System, in_ctranslate2, in_transformers
from benchmarks.measuring import across, machine
from unigen.checkpoint import Checkpoint
from unigen.cli.arguments import parse
from unigen.config import Count, build
from unigen.console import table
from unigen.data.lines import read_lines, read_text
from unigen.decoders.verify import DRAFTERS
from unigen.drafting.drafters import Outside
from unigen.generator import Generator
from unigen.hub import locate
from unigen.metrics import Bleu, Chrf, WordErrorRate
from unigen.metrics.rouge import Rouge
from unigen.timing import latencies, throughputs
from unigen.training.acceleration import with_drafters
from unigen.training.config import TrainConfig
from unigen.training.drafter_choice import OUTSIDE, variant

NAMES = {
    "t5": "google-t5/t5-small",
    "bart": "facebook/bart-large-cnn",
    "whisper": "openai/whisper-tiny",
    "smollm": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
EXACT = "transformers fp32, prompt lookup"
PREFIX, CHAT_TOKENS = "translate English to German: ", 48


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    root: str
    family: Literal["t5", "bart", "whisper", "smollm"]
    part: Literal["same", "speed", "student"]
    checkpoint: str | None = None
    inputs: Count = 20
    """How many, from across the set."""
    shortest: bool = False
    """Take the shortest ones instead."""
    drafters: tuple[str, ...] = (*DRAFTERS, OUTSIDE)
    """Those that `part=same` checks."""

    @property
    def prefix(self) -> str:
        return PREFIX if self.family == "t5" else ""

    @property
    def limit(self) -> dict[str, int]:
        return {"max_new_tokens": CHAT_TOKENS} if self.family == "smollm" else {}

    def load(self, folder: Any = None, **options: Any) -> Generator:
        task = {"prefix": self.prefix} if self.prefix else {}
        return unigen.load(folder or f"hf:{NAMES[self.family]}", task=task, decoder=self.limit, **options)


def sample(config: Config) -> tuple[Sequence[Any], Sequence[str | None]]:
    """The inputs and their references, if there are any."""
    news = Path(config.root, "newstest2014")
    if config.family == "whisper":
        clips = [(soundfile.read(clip, dtype="float32"), text) for clip, text in librispeech(config.root)]
        rows = [(clip, text) for clip, text in clips if len(clip[0]) <= 30 * clip[1]]
    elif config.family == "bart":
        documents = read_text(news / "newstest2014-deen-src.en.sgm").split("<doc ")[1:]
        texts = [html.unescape(" ".join(re.findall("<seg [^>]*>(.*?)</seg>", own))) for own in documents]
        tokenizer = transformers.AutoTokenizer.from_pretrained(NAMES["bart"])
        rows = [(text, None) for text in texts if len(tokenizer.encode(text)) <= 1024]
    else:
        rows = list(zip(*(read_lines(news / f"newstest2014.{side}") for side in ("eng", "deu")), strict=True))
        if config.family == "smollm":
            rows = [(f"Rewrite this more simply: {text}", None) for text, _ in rows]
    rows = sorted(rows, key=lambda row: len(row[0])) if config.shortest else across(rows, config.inputs)
    return tuple(zip(*rows[: config.inputs], strict=True))


def quality(config: Config, texts: Sequence[str], references: Sequence[str]) -> dict[str, float]:
    """Without references of its own, a model is scored against its outputs in fp32."""
    if config.family == "whisper":
        normalise = transformers.WhisperTokenizer.from_pretrained(NAMES["whisper"]).normalize
        return {
            "WER": WordErrorRate()(list(map(normalise, texts)), [list(map(normalise, references))])["wer"]
        }
    if config.family == "t5":
        return {"BLEU": Bleu()(texts, [references])["bleu"]}
    return {"ROUGE-L": Rouge()(texts, [references])["rougeL"]}


def tokens_of(
    generator: Generator, inputs: Sequence[Any], special: set[int]
) -> tuple[list[list[int]], float]:
    """The ids behind each output, and the mean passes."""
    codec = generator.codecs["target"]
    codec.decode = lambda ids: " ".join(str(own) for own in ids.tolist() if own not in special)
    outputs = generator.generate(inputs)
    del codec.decode
    return [list(map(int, own.text.split())) for own in outputs], np.mean([own.passes for own in outputs])


def same(config: Config, scratch: Path) -> list[dict[str, Any]]:
    inputs, references = sample(config)
    name = NAMES[config.family]
    expected = list(map(in_transformers(name, config.prefix, **config.limit), inputs))
    tokenizer, source = transformers.AutoTokenizer.from_pretrained(name), Checkpoint(locate(f"hf:{name}"))
    texts = [tokenizer.decode(ids).strip() for ids in expected]
    if not config.checkpoint:
        rows = [
            {"source": source.codecs["source"].probe(4), "target": np.array(ids)} for ids in expected[::2]
        ]
        untrained = TrainConfig(max_minutes=1e-9)
        with_drafters(source, rows, config.drafters, untrained, torch.device("cpu"), scratch)
    exact = config.load(config.checkpoint or scratch, precision="fp32")
    # As another checkpoint's outputs would be: nearly right, in other case and without commas.
    rough = {id(item): text.lower().replace(",", "") for item, text in zip(inputs, texts, strict=True)}
    exact.decoder.outside = [
        Outside(exact.codecs["target"], lambda rows: [rough.get(id(own["source"]), "") for own in rows])
    ]
    systems = {"fp32, none": variant(exact, ())}
    systems |= {f"fp32, {own}": variant(exact, [own], adapts=False, length=3) for own in config.drafters}
    systems["int8, as saved"] = config.load(config.checkpoint)
    results = [{"": "transformers fp32", "differ": 0, "passes": np.mean(list(map(len, expected))) + 1}]
    references = texts if references[0] is None else references
    results[0] |= quality(config, texts, references)
    for label, generator in systems.items():
        found, passes = tokens_of(generator, inputs, set(tokenizer.all_special_ids))
        scores = quality(config, [tokenizer.decode(ids).strip() for ids in found], references)
        results.append(
            {"": label, "differ": sum(map(list.__ne__, found, expected, strict=True)), "passes": passes}
            | scores
        )
        print(results[-1], file=sys.stderr)
    return results


def speed(config: Config) -> list[dict[str, Any]]:
    inputs, references = sample(config)
    name, drafted = NAMES[config.family], config.load(config.checkpoint)
    ours = {
        "unigen, plain": variant(drafted, ()),
        f"unigen, {'+'.join(drafted.decoder.config.drafters)}": drafted,
    }
    systems: dict[str, System] = {
        label: lambda rows, own=own: [row.text for row in own.generate(rows)] for label, own in ours.items()
    }
    if config.family == "whisper":
        from benchmarks.pretrained import in_faster_whisper

        clips = librispeech(config.root)
        inputs, references = zip(*clips[:: max(1, len(clips) // config.inputs)], strict=True)
        systems["faster-whisper int8"] = in_faster_whisper(name)
    elif config.family != "smollm":
        systems["CTranslate2 int8"] = in_ctranslate2(name, config.prefix)
    batched = throughputs(systems, inputs, rounds=1)
    if config.family == "bart":
        tokenizer, write = (
            transformers.AutoTokenizer.from_pretrained(name),
            in_transformers(name, prompt_lookup_num_tokens=10),
        )
        systems[EXACT] = lambda rows: [tokenizer.decode(write(row)) for row in rows]
    texts: dict[str, list[str]] = {label: [] for label in systems}
    keeping = {
        label: lambda rows, label=label: texts[label].extend(systems[label](rows)) for label in systems
    }
    alone = latencies(keeping, inputs, warm_up=1, turn=1)
    if references[0] is None:
        references = texts.get(EXACT, texts["unigen, plain"])[1:]
    return [
        {"": label, "ms, batch 1": alone[label]["mean_ms"], "batched, a second": batched.get(label, "")}
        | quality(config, texts[label][1:], references)
        for label in systems
    ]


def student(config: Config) -> list[dict[str, Any]]:
    inputs, references = zip(*dict(pairs_of("tatoeba", config.root, "test")).items(), strict=True)
    model = unigen.load(config.checkpoint)
    systems: dict[str, System] = {
        "student": lambda rows: [own.text for own in model.generate(rows)],
        "teacher, CTranslate2 int8": in_ctranslate2(NAMES["t5"], PREFIX),
    }
    alone = latencies(systems, inputs[:: max(1, len(inputs) // config.inputs)])
    return [
        {"": label, "ms, batch 1": alone[label]["mean_ms"]} | Chrf()(system(inputs), [references])
        for label, system in systems.items()
    ]


if __name__ == "__main__":
    options = build(Config, parse(sys.argv[1:]))
    transformers.logging.set_verbosity_error()
    print(f"{machine()}; {NAMES[options.family]}, {options.inputs} inputs")
    with tempfile.TemporaryDirectory() as temporary:
        parts = {
            "same": partial(same, scratch=Path(temporary, "drafted")),
            "speed": speed,
            "student": student,
        }
        print(table(parts[options.part](options)))
