"""`unigen accelerate`."""

import math
import random
import shlex
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from unigen.checkpoint import SHARED, Checkpoint
from unigen.cli.arguments import parse_with_loading, report
from unigen.cli.evaluate import read_test_rows
from unigen.cli.inputs import read_inputs
from unigen.config import Options, as_options, build, merge, without
from unigen.console import note
from unigen.data.batching import tokens_in
from unigen.decoders.verify import DRAFTERS, DrafterName
from unigen.errors import UserError, require_pytorch
from unigen.evaluation import Row, scored_texts
from unigen.generator import Generator
from unigen.hub import HUB, locate
from unigen.loading import DRAFTER, load_generator
from unigen.metrics import Chrf
from unigen.storage import drafting, require_unused
from unigen.streams import Example
from unigen.timing import system_of, throughputs
from unigen.training.config import DEFAULT_MINUTES, TrainConfig

DECODING_SHARE, TRAINING_SHARE, TRIAL_SHARE = 0.4, 0.4, 0.01  # of the minutes; the last for each timed system
FEWEST, MOST_TIMED = 8, 100  # inputs
TRAINING = {"rate": 0.003, "warmup_steps": 20, "batch_tokens": 800, "decay": 0.7}


@dataclass(frozen=True, kw_only=True, slots=True)
class AccelerateConfig:
    checkpoint: str
    """A left-to-right model's folder, or `hf:NAME`."""
    out: str
    """The folder to write, which must be new or empty."""
    input: str | None = None
    """A sample of your inputs, as for `generate`."""
    column: str | None = None
    """Its column, if it is a table."""
    data: dict[str, Any] = field(default_factory=dict)
    """Training data in the place of `input`; by default the checkpoint's own."""
    drafters: tuple[DrafterName, ...] = DRAFTERS
    """Those to try. `drafter=CHECKPOINT` adds another."""
    train: dict[str, Any] = field(default_factory=dict)
    """`train.max_minutes` is for decoding the sample, training and timing together."""

    def __post_init__(self) -> None:
        if self.input and self.data:
            raise UserError("give either input=FILE or data.*, not both")


def _sample(
    config: AccelerateConfig, checkpoint: Checkpoint, loading: Options, generator: Generator
) -> list[Example]:
    """The distinct inputs, shuffled; with their references if they have any."""
    from unigen.training.preparation import encode_rows

    if config.input:
        origins, items = [*zip(*read_inputs(config.input, generator, config.column), strict=True)] or ((), ())
        rows = list(map(Row, origins, generator.requests(items), strict=True))  # type: ignore[arg-type]
    elif config.data or checkpoint.options["data"]:
        rows = read_test_rows(config.checkpoint, loading, config.data, "train")
    else:
        raise UserError("accelerate needs a sample of your inputs, as input=FILE")
    for origin, example in rows:
        if isinstance(example, UserError):
            raise UserError(f"{origin}: {example}")
    distinct = {repr([source := row.example["source"], getattr(source, "tag", "")]): row for row in rows}
    kept, codec = list(distinct.values()), generator.codecs["source"]
    if codec.kind == "tokens":  # a long recording is decoded in windows
        fitting = {origin for origin, _ in encode_rows(kept, {"source": codec}, "are left out")}
        kept = [row for row in kept if row.origin in fitting]
    sample = [row.example for row in kept if str(row.example["source"]).strip()]
    if len(sample) < FEWEST:
        raise UserError(f"accelerate needs at least {FEWEST} different inputs, and found {len(sample)}")
    random.Random(0).shuffle(sample)
    return sample


def _beam_outputs(
    config: AccelerateConfig, source: Checkpoint, loading: Options, requests: Sequence[Example]
) -> list[str] | None:
    """What the model writes by default, if that is a beam search."""
    head = source.options["model"]["heads"]["causal"]
    if source.options["decoder"]["name"] == "beam":
        beam = load_generator(config.checkpoint, without(loading, "decoder", "drafter"))
        return scored_texts(beam.task, list(beam.stream(requests)))
    has_beam = any(own.startswith("num_beams") for own in head.get("rules", {}).get("unfollowed", ()))
    if (
        has_beam
        and config.checkpoint.startswith(HUB)
        and head["name"] == "transformers"
        and source.codecs["source"].kind == "tokens"
    ):
        from unigen.hub.generators import own_outputs

        return own_outputs(
            config.checkpoint.removeprefix(HUB), source.codecs, [own["source"] for own in requests]
        )
    return None


def _beam_cost(generator: Generator, requests: Sequence[Example], beam: Sequence[str]) -> Options:
    task, greedy = generator.task, scored_texts(generator.task, list(generator.stream(requests)))
    if not all("target" in own for own in requests):
        return {"chrf of greedy against beam search": Chrf()(greedy, [beam])["chrf"]}
    references, sources = [[task.present(own) for own in requests]], [own["source"] for own in requests]
    return {
        f"{task.main_metric}, {name}": task.score(texts, references, sources)[task.main_metric]
        for name, texts in (("beam search", beam), ("greedy", greedy))
    }


def accelerate(arguments: Sequence[str]) -> None:
    config, loading = parse_with_loading(AccelerateConfig, arguments)
    require_pytorch("unigen accelerate")
    from unigen.training import acceleration, drafter_choice, following

    train, out = build(TrainConfig, TRAINING | config.train, "train."), Path(config.out).resolve()
    require_unused(out)
    source = Checkpoint(locate(config.checkpoint))
    source.adjust_task(loading.get("task", {}))
    if "causal" not in source.options["model"]["heads"]:
        raise UserError(f"{config.checkpoint} does not write from left to right, so it has no passes to save")
    asked = merge(loading, {"decoder": {"name": "verify"}})
    out.parent.mkdir(parents=True, exist_ok=True)
    original = load_generator(config.checkpoint, asked)
    sample, seconds = _sample(config, source, loading, original), 60 * (train.max_minutes or DEFAULT_MINUTES)
    held = 2 * min(MOST_TIMED, max(2, len(sample) // 8))
    began = time.monotonic()
    rows = acceleration.own_outputs(original, sample[held:], DECODING_SHARE * seconds)
    left = (DECODING_SHARE + TRAINING_SHARE) * seconds - (time.monotonic() - began)
    epoch = math.ceil(sum(tokens_in(row, source.codecs) for row in rows) / train.batch_tokens)
    train = replace(
        train,
        max_minutes=max(left, TRAINING_SHARE * seconds) / 60,
        max_steps=train.max_steps or acceleration.MOST_EPOCHS * epoch,
    )
    following.take_cores(loading.get("threads") and int(loading["threads"]))

    with drafting(out) as draft:
        device = following.own_device(loading.get("device", "cpu"))
        copy = acceleration.with_drafters(source, rows, config.drafters, train, device, draft)
        generator = load_generator(draft, asked)
        each = drafter_choice.race({"": generator}, sample[:2])[""]["ms"] / 1000
        count = min(held // 2, max(2, int(TRIAL_SHARE * seconds / each)))
        choosing, checking = sample[:count], sample[held // 2 :][:count]
        free = drafter_choice.free_positions(generator, choosing)
        names = [*config.drafters, *[drafter_choice.OUTSIDE] * ("drafter" in loading)]
        best, trials = drafter_choice.fastest(generator, names, choosing, free)
        report(trials, "text")

        pair = {
            name: drafter_choice.variant(generator, own, free_positions=free)
            for name, own in (("plain", ()), ("drafted", best))
        }
        plain, drafted = drafter_choice.race(pair, checking).values()
        rates = throughputs({name: system_of(own) for name, own in pair.items()}, checking, rounds=1)
        findings = {
            "drafters": ", ".join(best) or "none",
            "further inputs that checked them": len(checking),
            "of which the output differs": sum(
                map(str.__ne__, plain["texts"], drafted["texts"], strict=True)
            ),
            "ms an input, plain": plain["ms"],
            "ms an input, drafted": drafted["ms"],
            "gain, one at a time": plain["ms"] / drafted["ms"],
            "gain, batched": rates["drafted"] / rates["plain"],
        }
        copy.update(
            copy.options | {"decoder": {"name": "verify"} | as_options(pair["drafted"].decoder.config)}
        )
        if drafter_choice.OUTSIDE in best:
            outside = locate(loading["drafter"])
            shutil.copytree(
                outside,
                draft / DRAFTER,
                ignore=lambda at, own: {*own} - {*SHARED} if Path(at) == outside else (),
            )
        if card := source.read_card():
            copy.write_card(card)
    if beam := _beam_outputs(config, source, loading, checking):
        findings |= _beam_cost(pair["drafted"], checking, beam)
    report(findings, "text")
    note(f"Use it with: unigen generate checkpoint={shlex.quote(config.out)} input=FILE")
