"""Guesses as a tree, grown only as far as each further token is likely to repay its share of a pass."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

PRIOR_TRIALS, MOST_TRIALS = 4, 400  # what a drafter's own estimate counts for; when old trials begin to fade


class Guess(NamedTuple):
    token: int
    kind: Hashable  # guesses of one kind are right about equally often
    prior: float  # how often, before any has been checked
    further: Callable[[], Iterable[Guess]] = tuple  # for the next token, should this one be right


class Record:
    """How often each kind of guess has been right."""

    def __init__(self) -> None:
        self._tallies: dict[Hashable, tuple[float, float]] = {}

    def chance(self, guess: Guess) -> float:
        hits, trials = self._tallies.get(guess.kind, (0, 0))
        return (hits + PRIOR_TRIALS * guess.prior) / (trials + PRIOR_TRIALS)

    def learn(self, guesses: Iterable[Guess], written: Iterable[int]) -> None:
        """The guesses that were left out count too, so that a drafter can come back into use."""
        for token in written:
            further: list[Guess] = []
            for guess in guesses:
                hits, trials = self._tallies.get(guess.kind, (0, 0))
                fading = 1 - (trials >= MOST_TRIALS) / MOST_TRIALS
                self._tallies[guess.kind] = (hits * fading + (guess.token == token), trials * fading + 1)
                if guess.token == token:
                    further += guess.further()
            guesses = further


@dataclass(slots=True)
class Node:
    token: int
    parent: int
    chance: float = 1.0  # that the whole path to it is right
    depth: int = 0
    children: dict[int, int] = field(default_factory=dict)  # by token


def grow(root: int, guesses: Iterable[Guess], record: Record, floor: float, most: int) -> list[Node]:
    """The root, then the likeliest `most` nodes above the `floor`, in order and so after their parents."""
    nodes, order = [Node(root, -1)], count()
    waiting: list[tuple[float, int, int, Guess]] = []
    parent = 0
    while True:
        for guess in guesses:
            if (chance := nodes[parent].chance * record.chance(guess)) >= floor:
                heapq.heappush(waiting, (-chance, next(order), parent, guess))
        if not waiting or len(nodes) > most:
            return nodes
        loss, _, above, guess = heapq.heappop(waiting)
        parent = nodes[above].children.setdefault(guess.token, len(nodes))
        if parent == len(nodes):  # otherwise two drafters agree
            nodes.append(Node(guess.token, above, -loss, nodes[above].depth + 1))
        guesses = guess.further()


def best_size(trees: Sequence[Sequence[Node]], free: float) -> int:
    """The nodes a row that write the most tokens for the time, if a pass costs `free` more than it has."""
    tokens, rates = 0.0, []
    for place in range(max(map(len, trees))):
        tokens += sum(tree[place].chance for tree in trees if place < len(tree))
        rates.append(tokens / (free + len(trees) * (place + 1)))
    return 1 + rates.index(max(rates))
