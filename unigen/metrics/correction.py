"""GLEU as JFLEG's script computes it, and F0.5 as the CoNLL-2014 MaxMatch scorer does. Both read tokens."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from random import Random
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unigen.metrics.base import Scores
from unigen.metrics.ngrams import ngrams
from unigen.text.words import changed_runs

type Tokens = Sequence[str]
type Cell = tuple[int, int]  # tokens of the source, and of the output

ORDER, DRAWS = 4, 500
MOST_UNCHANGED = 2  # words inside one edit
BETA = 0.5


class Edit(NamedTuple):
    start: int
    end: int
    corrections: tuple[tuple[str, ...], ...]  # any one of them is right


def _gleu_counts(source: Tokens, output: Tokens, reference: Tokens) -> Iterator[int]:
    yield from (len(output), len(reference))
    for order in range(1, ORDER + 1):
        given, written, wanted = (ngrams(own, order) for own in (source, output, reference))
        left_wrong = sum(count for gram, count in (written & given).items() if gram not in wanted)
        yield from (max(0, (written & wanted).total() - left_wrong), written.total())


@lru_cache(maxsize=8)
def _draws(rows: int, references: int) -> NDArray[Any]:
    """The script's own random choices of one reference for each row."""
    generators = [Random(101 * number) for number in range(DRAWS if references > 1 else 1)]
    return np.array([[int(own.random() * references) for _ in range(rows)] for own in generators], np.int16)


def gleu(
    sources: Sequence[Tokens], outputs: Sequence[Tokens], references: Sequence[Sequence[Tokens]]
) -> float:
    rows = zip(sources, outputs, *references, strict=True)
    counts = np.array(
        [[list(_gleu_counts(source, output, own)) for own in choices] for source, output, *choices in rows]
    )
    scores = []
    for chosen in _draws(len(outputs), len(references)):
        sums = counts[np.arange(len(outputs)), chosen].sum(axis=0)
        logs = (
            min(0, 1 - sums[1] / sums[0]) + np.log(sums[2::2] / sums[3::2]).mean() if sums.all() else -np.inf
        )
        scores.append(np.exp(logs))
    return 100 * float(np.mean(scores))


def _lattice(source: Tokens, output: Tokens) -> dict[Cell, dict[Cell, bool]]:
    """The steps of every cheapest alignment, with a substitution costing one or two; True for no change."""
    steps: dict[Cell, dict[Cell, bool]] = defaultdict(dict)
    for substitution in (1, 2):
        table = [list(range(len(output) + 1))]
        for row, word in enumerate(source, 1):
            table.append([row])
            for column, other in enumerate(output):
                diagonal = table[-2][column] + substitution * (word != other)
                table[-1].append(min(diagonal, table[-2][column + 1] + 1, table[-1][-1] + 1))
        waiting = [(len(source), len(output))]
        seen = set(waiting)
        while waiting:
            row, column = cell = waiting.pop()
            same = bool(row and column) and source[row - 1] == output[column - 1]
            for down, across, cost in ((1, 1, substitution * (not same)), (1, 0, 1), (0, 1, 1)):
                before = (row - down, column - across)
                if min(before) >= 0 and table[before[0]][before[1]] + cost == table[row][column]:
                    steps[before][cell] = not cost
                    waiting += {before} - seen
                    seen.add(before)
    return steps


def _joins(steps: dict[Cell, dict[Cell, bool]], start: Cell, end: Cell) -> bool:
    """Whether one edit can lead from cell to cell."""
    unchanged = {start: 0}
    for cell in product(range(start[0], end[0] + 1), range(start[1], end[1] + 1)):
        for following, same in steps.get(cell, {}).items() if cell in unchanged else ():
            unchanged[following] = min(unchanged.get(following, MOST_UNCHANGED + 1), unchanged[cell] + same)
    return unchanged.get(end, MOST_UNCHANGED + 1) <= MOST_UNCHANGED


def _matched(
    source: Tokens, output: Tokens, steps: dict[Cell, dict[Cell, bool]], gold: Sequence[Edit]
) -> tuple[int, int]:
    """Correct and proposed edits, on the path with the most correct ones, then the fewest steps and edits."""
    jumps = defaultdict(list)
    for number, (start, end, corrections) in enumerate(gold):
        for words, column in product(corrections, range(len(output) + 1)):
            stop = (end, column + len(words))
            if tuple(output[column : stop[1]]) == words != tuple(source[start:end]) and _joins(
                steps, (start, column), stop
            ):
                jumps[start, column].append((stop, number))
    # A state is the open edit's unchanged words, or -1, and the gold insertions used at this place.
    best: dict[Cell, dict[tuple[int, frozenset[int]], tuple[int, int, int]]] = defaultdict(dict)
    best[0, 0][-1, frozenset()] = (0, 0, 0)

    def reach(cell: Cell, held: int, used: frozenset[int], cost: tuple[int, int, int]) -> None:
        best[cell][held, used] = min(best[cell].get((held, used), cost), cost)

    for cell in sorted(steps):
        for (held, used), (lost, length, edits) in best[cell].items():
            for stop, number in jumps[cell]:
                if number not in used:
                    reach(
                        stop,
                        -1,
                        used | {number} if stop[0] == cell[0] else frozenset(),
                        (lost - 1, length, edits + 1),
                    )
            for following, same in steps[cell].items():
                kept = used if following[0] == cell[0] else frozenset()
                reach(following, -1 if same else 0, kept, (lost, length + 1, edits + (not same)))
                if 0 <= held <= MOST_UNCHANGED - same:
                    reach(following, held + same, kept, (lost, length + 1, edits))
    lost, _, edits = min(best[len(source), len(output)].values())
    return -lost, edits


def _f_score(correct: int, proposed: int, gold: int) -> float:
    return (1 + BETA**2) * correct / (BETA**2 * gold + proposed) if gold or proposed else 1.0


def edits_between(source: Tokens, reference: Tokens) -> list[Edit]:
    """Gold edits where only a corrected text is given: each run of changed tokens."""
    return [
        Edit(old.start, old.stop, (tuple(reference[new]),)) for old, new in changed_runs(source, reference)
    ]


def max_match(
    sources: Sequence[Tokens], outputs: Sequence[Tokens], annotations: Sequence[Sequence[Sequence[Edit]]]
) -> Scores:
    """For each row, the annotator counts who gives the best score so far."""
    totals = (0, 0, 0)  # correct, proposed and gold edits
    for source, output, annotators in zip(sources, outputs, annotations, strict=True):
        steps = {} if source == output else _lattice(source, output)
        counts = [
            (*(_matched(source, output, steps, gold) if steps else (0, 0)), len(gold)) for gold in annotators
        ]
        options = [
            (totals[0] + correct, totals[1] + proposed, totals[2] + gold)
            for correct, proposed, gold in counts
        ]
        totals = max(options, key=lambda own: (_f_score(*own), own[0], -own[1] - BETA**2 * own[2]))
    correct, proposed, gold = totals
    precision, recall = (100 * correct / total if total else 100.0 for total in (proposed, gold))
    return {"f0.5": 100 * _f_score(*totals), "precision": precision, "recall": recall}
