"""One-pass students against left-to-right models on CTranslate2 and on our own engine, text to text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import unigen
from benchmarks.corpora import test_rows
from benchmarks.forcing import forced
from benchmarks.measuring import Table, building, in_turns, seconds, show, spread
from benchmarks.products import peak_rate, shares
from unigen.checkpoint import ASSETS, Checkpoint
from unigen.config import Options
from unigen.data.store import Store
from unigen.decoders import shortlist
from unigen.engines.processor import usable_cores
from unigen.errors import UserError
from unigen.generator import Generator
from unigen.timing import latencies

TEACHER, SHALLOW, STUDENT = "teacher", "shallow", "student"
PEER, OURS = "CTranslate2", "unigen"
BASELINES = ((TEACHER, PEER), (SHALLOW, PEER), (SHALLOW, OURS))

type System = Callable[[Sequence[str]], list[str]]


@dataclass(frozen=True, kw_only=True, slots=True)
class Entrant:
    name: str
    role: str
    folder: Path
    decoder: Options
    """Empty, or the options of a shortlist."""
    length: int | None = None
    """The tokens that it is made to write."""

    def load(self, threads: int | None = None) -> Generator:
        generator = unigen.load(self.folder, decoder=self.decoder, threads=threads)
        return forced(generator, self.length) if self.length else generator

    def converted(self, out: Path) -> Path:
        return out / "ctranslate2" / Checkpoint(self.folder).checksum[:16]

    def prepare(self, out: Path) -> None:
        from benchmarks import ctranslate2_peer

        generator, folder = self.load(), self.converted(out)
        if self.role != STUDENT and not folder.exists():
            with building(folder) as draft:
                ctranslate2_peer.convert(Checkpoint(self.folder), draft)
        if self.role != STUDENT and self.decoder:
            ctranslate2_peer.write_vocabulary_map(generator, folder)


class Effort(NamedTuple):
    batch_sizes: Sequence[int]  # to try on both sides
    trial: int  # sentences on which the threads for batch 1 are chosen
    alone: int  # sentences that are timed at batch 1
    rounds: int  # of all sentences at once


class Tuned(NamedTuple):
    entrant: Entrant
    engine: str
    single: System
    many: System
    settings: str


def with_lexicon(folder: Path, root: str | None, out: Path) -> Path:
    """The checkpoint; or if it has no table for shortlists, a copy with one from its corpus."""
    if (folder / ASSETS / shortlist.FILE).exists():
        return folder
    source = Checkpoint(folder)
    if not (copy := out / "shortlisted" / source.checksum[:16]).exists():
        from unigen.training.lexicon import count_lexicon
        from unigen.training.preparation import encode_rows

        rows = encode_rows(test_rows(folder, root, "train"), source.codecs, "are left out")
        with building(copy) as draft:
            source.copy_assets(draft)
            count_lexicon(Store(rows, source.codecs, draft)).save(draft / ASSETS)
            Checkpoint.create(draft, source.options, source.codecs).publish(source.weights(), source.findings)
    return copy


def entrants(
    roles: Mapping[str, Sequence[str]], listed: Options, root: str | None, out: Path
) -> Iterator[Entrant]:
    """Each checkpoint on its whole vocabulary, and on a shortlist if its decoder has one."""
    for role, folders in roles.items():
        for folder in map(Path, folders):
            decoder = Checkpoint(folder).options["decoder"]["name"]
            if role != STUDENT and decoder != "greedy":
                raise UserError(f"{role}={folder} must be a run of model=ar that decodes greedily")
            yield Entrant(name=folder.name, role=role, folder=folder, decoder={})
            if listed and decoder in ("greedy", "ctc"):
                yield Entrant(
                    name=folder.name, role=role, folder=with_lexicon(folder, root, out), decoder=listed
                )


def _texts(generator: Generator, texts: Sequence[str]) -> list[str]:
    return [output.text for output in generator.generate(texts)]


def _set_ups(entrant: Entrant, engine: str, out: Path, effort: Effort) -> tuple[dict[str, System], ...]:
    """Those to try for one sentence at a time, and for all at once."""
    from benchmarks import ctranslate2_peer

    cores = usable_cores()
    if engine == OURS:
        generator = entrant.load()
        single = {1: replace(generator, engine=generator.engine.apart()[0]), cores: generator}
        many = {"default": generator} | {n: replace(generator, batch_size=n) for n in effort.batch_sizes}
        return tuple({str(key): partial(_texts, own) for key, own in side.items()} for side in (single, many))
    codec: Any = Checkpoint(entrant.folder).codecs["source"]
    peers = {
        threads: ctranslate2_peer.Translator(
            model=ctranslate2_peer.open_model(
                entrant.converted(out), workers=cores // threads, threads=threads
            ),
            pieces=codec.pieces,
            shortlisted=bool(entrant.decoder),
            length=entrant.length,
        )
        for threads in {1, cores}
    }
    return {str(threads): own for threads, own in peers.items()}, {
        f"{size} on {cores // threads} x {threads} threads": replace(own, batch_size=size)
        for threads, own in peers.items()
        for size in effort.batch_sizes
    }


def _tuned(entrant: Entrant, engine: str, out: Path, texts: Sequence[str], effort: Effort) -> Tuned:
    single, many = _set_ups(entrant, engine, out, effort)
    alone = latencies(single, texts[: effort.trial], warm_up=2)
    threads = min(single, key=lambda own: alone[own]["p50_ms"])
    batches = min(many, key=lambda own: seconds(partial(many[own], texts)))
    return Tuned(entrant, engine, single[threads], many[batches], f"{threads}; {batches}")


def compare(
    field: Sequence[Entrant],
    texts: Sequence[str],
    score: Callable[[Sequence[str]], Mapping[str, object]],
    out: Path,
    effort: Effort,
) -> None:
    systems = [
        _tuned(entrant, engine, out, texts, effort)
        for entrant in field
        for engine in ((OURS,) if entrant.role == STUDENT else (PEER, OURS))
    ]
    scores = [score(own.many(texts)) for own in systems]  # which also warms each up
    singles = {str(number): own.single for number, own in enumerate(systems)}
    alone = [*latencies(singles, texts[: effort.alone], warm_up=2, turn=effort.trial).values()]
    rounds = [*in_turns(dict(enumerate(partial(own.many, texts) for own in systems)), effort.rounds).values()]
    times = [(one["mean_ms"], median(every)) for one, every in zip(alone, rounds, strict=True)]
    labels = [
        {"model": own.entrant.name, "engine": own.engine, "shortlist": own.entrant.decoder.get("shortlist")}
        for own in systems
    ]
    rows: Table = [
        {**label, **quality, "batch 1: mean ms": one["mean_ms"], "p50": one["p50_ms"], "p99": one["p99_ms"]}
        | {"batched: a second": len(texts) / median(every), "spread, %": spread(every)}
        | {"best threads; batches": own.settings}
        for own, label, quality, one, every in zip(systems, labels, scores, alone, rounds, strict=True)
    ]
    show(f"In int8, on {len(texts)} sentences", rows)
    show(
        "Times faster than each baseline's quickest row: at batch 1, batched", _ratios(systems, labels, times)
    )
    _show_products(field, texts, effort)


def _ratios(systems: Sequence[Tuned], labels: Table, times: Sequence[tuple[float, float]]) -> Table:
    rows = [dict(label) for label in labels]
    for baseline in BASELINES:
        own = [
            pair
            for one, pair in zip(systems, times, strict=True)
            if (one.entrant.role, one.engine) == baseline
        ]
        if own:
            alone, batched = map(min, zip(*own, strict=True))
            for row, pair in zip(rows, times, strict=True):
                row[" on ".join(baseline)] = f"{alone / pair[0]:.2f}, {batched / pair[1]:.2f}"
    return rows


def _show_products(field: Sequence[Entrant], texts: Sequence[str], effort: Effort) -> None:
    ways = {"batch 1": [[text] for text in texts[: effort.trial]], "batched": [texts[: 8 * effort.trial]]}
    rows: Table = [
        {"model": entrant.name, "shortlist": entrant.decoder.get("shortlist"), **row}
        for entrant in field
        for row in shares(partial(entrant.load, threads=1), ways)
    ]
    show(
        f"unigen on one core, whose best int8 product does {peak_rate() / 1e9:.0f} G multiply-adds a second",
        rows,
    )
