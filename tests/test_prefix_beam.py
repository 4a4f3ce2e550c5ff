"""CTC prefix beam search against the enumeration of every path."""

import itertools
import math
from collections import defaultdict

import numpy as np
import pytest
import torch
from test_decoders import HEADS, ctc_logits, model  # noqa: F401
from tiny import CODECS, LETTERS, SOURCES, Letters, search

from unigen.codecs.text import TextCodec
from unigen.data.batching import collate
from unigen.decoder_choice import create_decoder
from unigen.decoders.prefixes import PrefixSearch
from unigen.engines.eager import EagerEngine
from unigen.errors import UserError


def enumerated(probabilities, blank):
    """Each output's log-probability, for a mapping from symbol to probability on each frame."""
    totals = defaultdict(float)
    for path in itertools.product(*probabilities):
        output = tuple(symbol for symbol, _ in itertools.groupby(path) if symbol != blank)
        totals[output] += math.prod(frame[symbol] for frame, symbol in zip(probabilities, path, strict=True))
    return {output: math.log(total) for output, total in totals.items()}


class Bigrams:
    start = 3

    def __init__(self, seed):
        self.table = np.log(np.random.default_rng(seed).dirichlet(np.ones(4), 4))

    def extend(self, state, token):
        return token, self.table[state, token]

    def end(self, state):
        return self.table[state, 3]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("weight", "bonus"), [(0, 0), (0.7, 0.4), (3, -1)])
def test_an_unbounded_beam_equals_enumeration(seed, weight, bonus):
    frames = [dict(enumerate(row)) for row in np.random.default_rng(seed).dirichlet(np.ones(4), 5)]
    bigrams, expected = Bigrams(seed), enumerated(frames, blank=3)
    found = PrefixSearch(3, 10**6, bigrams, weight, bonus).run(frame.items() for frame in frames)
    assert {tuple(row.tokens): row.log_probability for row in found} == pytest.approx(expected)
    ranks = {
        output: total + bonus * len(output) + weight * bigrams.table[(3, *output), (*output, 3)].sum()
        for output, total in expected.items()
    }
    assert [tuple(row.tokens) for row in found] == sorted(ranks, key=ranks.get, reverse=True)
    assert [row.rank for row in found] == pytest.approx(sorted(ranks.values(), reverse=True))


def test_it_finds_the_output_that_the_best_path_misses():
    best = PrefixSearch(0, 2).run([[(0, 0.6), (1, 0.4)]] * 2)[0]
    assert (best.tokens, math.exp(best.log_probability)) == ([1], pytest.approx(0.64))


def test_a_long_row_does_not_underflow():
    best = PrefixSearch(0, 1).run([[(1, 0.1)], [(0, 0.1)]] * 5000)[0]
    assert (best.tokens, best.log_probability) == ([1] * 5000, pytest.approx(10_000 * math.log(0.1)))


def test_the_decoder_proposes_every_output_in_order(model):  # noqa: F811
    rows = ctc_logits(model, [1]).double().softmax(-1).tolist()
    frames = [{symbol: row[symbol] for symbol in (*LETTERS, Letters.blank)} for row in rows]
    expected = enumerated(frames, Letters.blank)
    engine, section = EagerEngine(model), {"name": "ctc_beam", "beam_size": 400, "symbols": 99, "cutoff": 0}
    batch = collate([{"source": np.array([1])}], [0], CODECS).map(engine.array)
    found = create_decoder(section, HEADS, CODECS).propose(engine, batch)
    target, filled = found.streams["target"], (found.scores >= 0).tolist()
    assert filled == [True] * len(expected) + [False] * (400 - len(expected))
    totals = {
        tuple(target.values[slot, : target.lengths[slot]].tolist()): len(rows) * math.log(found.scores[slot])
        for slot in range(len(expected))
    }
    assert totals == pytest.approx(expected, abs=1e-4)
    assert search(model, [[1]], **section)[0] == [list(max(expected, key=expected.get))]


def test_one_symbol_a_frame_is_greedy(model):  # noqa: F811
    (outputs, found), (greedy, plain) = search(model, name="ctc_beam", symbols=1), search(model, name="ctc")
    assert outputs == greedy
    torch.testing.assert_close(found.scores, plain.scores)


def test_a_row_does_not_depend_on_its_batch(model):  # noqa: F811
    assert search(model, name="ctc_beam")[0] == [
        search(model, [row], name="ctc_beam")[0][0] for row in SOURCES
    ]


@pytest.mark.parametrize("winner", ["sea", "see"])
@pytest.mark.parametrize("arpa", [False, True])
def test_a_language_model_settles_what_the_frames_leave_open(tmp_path, winner, arpa):
    codec = TextCodec(300, 20)
    codec.fit(["the sea", "the see"])
    (the, sea), (_, see) = (codec.encode(text).tolist() for text in ("the sea", "the see"))

    class Frames(EagerEngine):
        def run(self, stage, *inputs):
            probabilities = torch.tensor([[[0.9, 0.1], [0.5, 0.5]]])
            return probabilities, torch.tensor([[[the, codec.blank], [sea, see]]]), torch.tensor([2])

    words = f"\\data\\\nngram 1=4\n\\1-grams:\n-99 <s>\n-1 </s>\n-1 the\n-1 {winner}\n\\end\\\n"
    (tmp_path / "lm").write_text(words if arpa else f"the {winner}\n")
    codecs, engine = {"source": codec, "target": codec}, Frames(torch.nn.Linear(1, 1))
    decoder = create_decoder({"name": "ctc_beam", "lm": str(tmp_path / "lm")}, HEADS, codecs)
    found = decoder.search(engine, collate([{"source": codec.probe(2)}], [0], codecs).map(engine.array))
    assert codec.decode(found.streams["target"].values[0]) == f"the {winner}"
    assert found.scores.tolist() == pytest.approx([0.45**0.5])


@pytest.mark.parametrize(
    ("options", "message"), [({"lm_weight": 1}, "only with"), ({"lm": "none"}, "no such")]
)
def test_mistakes_are_refused_before_any_search(options, message):
    with pytest.raises(UserError, match=message):
        create_decoder({"name": "ctc_beam"} | options, HEADS, CODECS)
