"""How many ways a corpus has to translate a word, and how far distillation has moved them."""

import heapq
import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate, batched, chain, count
from statistics import fmean
from typing import cast
from unicodedata import category

import torch
from torch.nn.utils.rnn import pad_sequence

from unigen.console import note
from unigen.evaluation import Row
from unigen.nn.word_aligner import MOST_LINKS, WordAligner
from unigen.streams import Stream

MOST_PAIRS = 50_000
BATCH_ROWS = 64
SMOOTHING = 0.01  # of the real distribution in the distilled one, where a lost translation would be infinite

type Pair = tuple[str, str]
type Words = tuple[list[str], list[str]]
type Lexicon = dict[str, dict[str, float]]
"""P(aligned target word | source word)."""


def compare(real: Sequence[Row], distilled: Sequence[Row]) -> None:
    """Say what distillation did to these rows, if they are text on both sides."""
    before, after = (
        [(row.example.get("source"), row.example["target"]) for row in own] for own in (real, distilled)
    )
    if all(isinstance(side, str) for pair in before for side in pair):
        figures = report(cast(list[Pair], before), cast(list[Pair], after))
        note(
            "Complexity, in nats a source word: {real_complexity:.3f} before distillation and "
            "{distilled_complexity:.3f} after; divergence from the real data: {faithfulness:.3f}.".format(
                **figures
            )
        )


def report(real: Sequence[Pair], distilled: Sequence[Pair]) -> dict[str, float]:
    """Means over the distinct source words, in nats; NaN where there is no word to take one over.

    Complexity is the entropy of the target words aligned to a source word. Faithfulness is the divergence
    KL(real || distilled) of those distributions, so 0 is the most faithful.
    """
    shared = {source for source, _ in real}.intersection(source for source, _ in distilled)
    samples = [_sample(pairs, shared) for pairs in (real, distilled)]
    size = min(map(len, samples))  # entropy grows with a corpus, so both are measured at one size
    before, after = (_lexicon(sample[:size]) for sample in samples)
    return {
        "real_complexity": _mean([_entropy(row) for row in before.values()]),
        "distilled_complexity": _mean([_entropy(row) for row in after.values()]),
        "faithfulness": _mean(
            [_divergence(row, after[word]) for word, row in before.items() if word in after]
        ),
    }


def _mean(values: Sequence[float]) -> float:
    return fmean(values) if values else math.nan


def _entropy(distribution: Mapping[str, float]) -> float:
    return sum(share * math.log(1 / share) for share in distribution.values())


def _divergence(real: Mapping[str, float], distilled: Mapping[str, float]) -> float:
    return sum(
        share * math.log(share / (share + (1 - SMOOTHING) * (distilled.get(word, 0.0) - share)))
        for word, share in real.items()
    )


def _sample(pairs: Sequence[Pair], shared: Collection[str]) -> list[Words]:
    """Pairs in the order of their source's hash, so that two corpora give the same sources if they can."""
    chosen = heapq.nsmallest(
        MOST_PAIRS, pairs, key=lambda pair: (pair[0] not in shared, zlib.crc32(pair[0].encode()))
    )
    characters = set(chain.from_iterable(chain.from_iterable(chosen)))
    spaced = {ord(mark): f" {mark} " for mark in characters if category(mark).startswith("P")}
    rows = [(source.translate(spaced).split(), target.translate(spaced).split()) for source, target in chosen]
    links = accumulate((len(source) + 1) * len(target) for source, target in rows)
    return [row for row, total in zip(rows, links, strict=True) if total <= MOST_LINKS]


def _lexicon(rows: Sequence[Words]) -> Lexicon:
    rows = sorted(filter(all, rows), key=lambda row: (len(row[0]), len(row[1])))  # little padding
    source_ids, target_ids = (defaultdict[str, int](count().__next__) for _ in range(2))

    def stream(sentences: Iterator[list[str]], ids: Mapping[str, int]) -> Stream:
        values = [torch.tensor([ids[word] for word in words]) for words in sentences]
        return Stream("tokens", pad_sequence(values, batch_first=True), torch.tensor(list(map(len, values))))

    batches = [
        (stream((row[0] for row in part), source_ids), stream((row[1] for row in part), target_ids))
        for part in batched(rows, BATCH_ROWS, strict=False)
    ]
    aligner = WordAligner(len(target_ids))
    aligner.fit(batches)
    alignments = chain.from_iterable(aligner(*batch).tolist() for batch in batches)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for (source, target), places in zip(rows, alignments, strict=True):
        for word, place in zip(target, places, strict=False):  # `places` is padded
            if place >= 0:
                counts[source[place]][word] += 1
    totals = {word: seen.total() for word, seen in counts.items()}
    return {word: {other: n / totals[word] for other, n in seen.items()} for word, seen in counts.items()}
