"""Translation models of the papers' size with random weights, and a made-up language for them to read."""

import re
import shutil
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from benchmarks.measuring import building, seconds
from benchmarks.translation import SHALLOW, STUDENT, TEACHER, Effort, Entrant, compare
from unigen import plugins
from unigen.checkpoint import ASSETS, Checkpoint, Findings
from unigen.codecs.base import Codec
from unigen.config import Count, Options, as_options, build
from unigen.console import note
from unigen.data.batching import collate
from unigen.data.store import Store
from unigen.decoders.shortlist import filler

LAYERS = r"^([1-9]\d*)\+([1-9]\d*)(?:x([1-9](?:\.\d+)?))?$"
HEAD_WIDTH, CANVAS = 64, 2.0
INPUTS = "inputs.txt"

type Layers = Annotated[str, Meta(pattern=LAYERS)]


@dataclass(frozen=True, kw_only=True, slots=True)
class Wide:
    width: Annotated[int, Meta(ge=HEAD_WIDTH, multiple_of=HEAD_WIDTH)] = 512
    words: Count = 32_000
    tokens: Count = 28
    """In each source, and in each output."""
    shortlist: Count = 2048
    sentences: Count = 128
    teacher: Layers = "6+6"
    """The encoder's and the decoder's layers."""
    shallow: Layers = "12+1"
    student: tuple[Layers, ...] = ("6+6", "6+2")
    """`6+2x1.5` has 1.5 frames for each source token, in place of 2."""

    @property
    def task(self) -> Options:
        return {"name": "mt", "vocabulary_size": self.words}

    def language(self, out: Path) -> Path:
        return out / "wide" / f"{self.words}-words-{self.tokens}-tokens"


def _pairs(wide: Wide) -> list[tuple[str, str]]:
    """Word-for-word translations. The words follow Zipf's law, so the shortlists have a likely size."""
    random, letters, count = np.random.default_rng(0), [*string.ascii_lowercase], wide.words // 2
    sources, targets = (
        np.array(["".join(random.choice(letters, 3 + rank % 3)) for rank in range(count)]) for _ in range(2)
    )
    weights = 1 / np.arange(3, count + 3)
    drawn = random.choice(count, (wide.words, wide.tokens), p=weights / weights.sum())
    return [(" ".join(sources[row]), " ".join(targets[row])) for row in drawn]


def _make_language(wide: Wide, folder: Path) -> None:
    """A vocabulary, its table for shortlists, and sources of equal length."""
    from unigen.training.lexicon import count_lexicon

    pairs, codecs = _pairs(wide), plugins.create("task", wide.task).codecs()
    codec = codecs["source"]
    codec.fit(text for pair in pairs for text in pair)
    codec.save(folder)
    rows = [{"source": codec.encode(source), "target": codec.encode(target)} for source, target in pairs]
    count_lexicon(Store((("", row) for row in rows), codecs, folder)).save(folder / ASSETS)
    cut = (codec.decode(row["source"][: wide.tokens]) for row in rows)
    (folder / INPUTS).write_text("\n".join(text for text in cut if len(codec.encode(text)) == wide.tokens))


def _make_model(wide: Wide, layers: str, *, one_pass: bool, language: Path, folder: Path) -> None:
    import torch

    from unigen.decoder_choice import create_decoder
    from unigen.engines.rehearsal import input_ranges, stage_inputs
    from unigen.model import Model
    from unigen.nn.weights import weights_of

    codecs: dict[str, Codec] = plugins.create("task", wide.task).codecs()
    codecs["source"].load(language)
    encoder, decoder, ratio = re.match(LAYERS, layers).groups()
    heads = {"ctc": {"ratio": float(ratio or CANVAS), "extra": 0}} if one_pass else {"causal": {"spare": 1}}
    sizes = {"width": wide.width, "feed_forward": 4 * wide.width, "attention_heads": wide.width // HEAD_WIDTH}
    sizes |= {"encoder_layers": int(encoder), "decoder_layers": int(decoder)}
    config = build(Model.Config, {"name": "ctc" if one_pass else "ar", "heads": heads, **sizes})
    search = {"name": "ctc" if one_pass else "greedy"}
    torch.manual_seed(0)
    model = Model(config, codecs).eval().requires_grad_(False)
    model.embeddings["source"].weight[codecs["target"].tokens().end] = 0  # so that it never wins
    with input_ranges(model) as ranges:
        stage_inputs(model, create_decoder(search, heads, codecs), ["source"])
    shutil.copytree(language / ASSETS, folder / ASSETS)
    options = {"task": wide.task, "model": as_options(config), "decoder": search, "data": {}}
    Checkpoint.create(folder, options, codecs).publish(weights_of(model), Findings(ranges=ranges))


def made_language(wide: Wide, out: Path) -> Path:
    if not (language := wide.language(out)).exists():
        note("Making up a language.")
        with building(language) as draft:
            _make_language(wide, draft)
    return language


def entrants(wide: Wide, out: Path) -> Iterator[Entrant]:
    language = made_language(wide, out)
    for role, layers in [
        (TEACHER, wide.teacher),
        (SHALLOW, wide.shallow),
        *((STUDENT, own) for own in wide.student),
    ]:
        name = f"{'ctc' if role == STUDENT else 'ar'} {layers}"
        if not (folder := language / f"{wide.width}-{name.replace(' ', '-')}").exists():
            with building(folder) as draft:
                _make_model(wide, layers, one_pass=role == STUDENT, language=language, folder=draft)
        yield Entrant(
            name=name, role=role, folder=folder, decoder={"shortlist": wide.shortlist}, length=wide.tokens
        )


def _describe_shortlists(entrant: Entrant, texts: Sequence[str]) -> str:
    generator = entrant.load()
    codecs, engine, shortlists = generator.codecs, generator.engine, generator.decoder.shortlists
    sources = [collate([{"source": codecs["source"].encode(text)}], [0], codecs)["source"] for text in texts]
    lists: list[np.ndarray] = []
    taken = seconds(lambda: lists.extend(shortlists.own(engine, source) for source in sources))
    words = np.mean([np.sum(own != filler(codecs["target"].tokens())) for own in lists])
    return (
        f"A shortlist has {len(shortlists.common)} common words and on average {words:.0f} more. "
        f"Looking them up takes {1e6 * taken / len(texts):.0f} µs, which every time includes."
    )


def measure(wide: Wide, field: Sequence[Entrant], out: Path) -> None:
    texts = (wide.language(out) / INPUTS).read_text().splitlines()[: wide.sentences]
    words = Checkpoint(field[0].folder).codecs["target"].tokens().size
    print(f"\nRANDOM WEIGHTS: width {wide.width}, {words} words, {wide.tokens} tokens in and out.")
    print(_describe_shortlists(field[-1], texts))
    effort = Effort(batch_sizes=(32, 64), trial=25, alone=100, rounds=3)
    compare(field, texts, lambda _: {"weights": "random"}, out, effort)
