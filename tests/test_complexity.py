"""The word aligner and the complexity report, on corpora whose answers are known."""

import math
import random

import pytest
import torch

from unigen.nn.word_aligner import WordAligner
from unigen.streams import Stream
from unigen.training import complexity
from unigen.training.complexity import SMOOTHING, report

DRAW = random.Random(0)
SENTENCES = [DRAW.sample(range(20), DRAW.randint(2, 6)) for _ in range(300)]


def corpus(*dialects):
    """Each sentence word for word in each dialect."""
    return [
        (" ".join(f"s{word}" for word in words) + ".", " ".join(f"{dialect}{word}" for word in words) + "!")
        for dialect in dialects
        for words in SENTENCES
    ]


def stream(rows):
    values = torch.tensor([row + [0] * (8 - len(row)) for row in rows])
    return Stream("tokens", values, torch.tensor([len(row) for row in rows]))


def test_the_aligner_follows_words_off_the_diagonal():
    orders = [random.Random(seed).sample(range(len(row)), len(row)) for seed, row in enumerate(SENTENCES)]
    shuffled = [[words[at] for at in order] for words, order in zip(SENTENCES, orders, strict=True)]
    aligner, pair = WordAligner(20), (stream(SENTENCES), stream(shuffled))
    aligner.fit([pair])
    assert aligner(*pair).tolist() == [order + [-1] * (8 - len(order)) for order in orders]


def test_a_word_with_no_source_aligns_only_when_forced():
    source, target = stream(SENTENCES), stream([[*words[:2], 20, *words[2:]] for words in SENTENCES])
    aligner = WordAligner(21)
    aligner.fit([(source, target)])
    assert (aligner(source, target)[:, 2] == -1).float().mean() > 0.5
    assert torch.equal((aligner(source, target, forced=True) >= 0).sum(dim=1), target.lengths)


def test_unknown_words_follow_the_diagonal():
    found = WordAligner(9)(stream([[1, 2, 3]]), stream([[4, 4, 5, 5, 6, 6]]), forced=True)
    assert found.tolist() == [[0, 0, 1, 1, 2, 2, -1, -1]]


def test_a_one_to_one_lexicon_scores_zero():
    assert list(report(corpus("a"), corpus("a")).values()) == [0, 0, 0]


def test_two_equally_likely_translations_score_log_two():
    words = 20 / 21  # the full stop has one translation
    lost = (math.log(1 / SMOOTHING) + math.log(1 / (2 - SMOOTHING))) / 2
    assert report(corpus("a", "b"), corpus("a", "a")) == pytest.approx(
        {"real_complexity": words * math.log(2), "distilled_complexity": 0, "faithfulness": words * lost}
    )


def test_large_corpora_are_sampled_alike(monkeypatch):
    monkeypatch.setattr(complexity, "MOST_PAIRS", 100)
    real = corpus("a", "b")
    figures = report(real, [(f"s{n} more", "other words") for n in range(500)] + real)
    assert figures["real_complexity"] == figures["distilled_complexity"] > 0.5
    assert figures["faithfulness"] == 0


@pytest.mark.parametrize("pairs", [[], [("a", ""), ("", "b")]])
def test_no_words_give_no_figure(pairs):
    assert all(map(math.isnan, report(pairs, pairs).values()))
