"""The length regulator, the fertility head and noisy parallel decoding."""

import itertools

import numpy as np
import pytest
import torch
from tiny import CODECS, LETTERS, SOURCES, Letters, encode

from unigen.codecs.audio import AudioCodec
from unigen.config import build
from unigen.data.batching import collate
from unigen.decoder_choice import create_decoder
from unigen.engines.eager import EagerEngine
from unigen.model import Lesson, Model, misfit
from unigen.nn.length_regulator import regulate
from unigen.nn.noise import Noise

HEADS = {"fertility": {}}


def network(seed=0, **head):
    torch.manual_seed(seed)
    options = {
        "name": "f",
        "heads": {"fertility": head},
        "width": 16,
        "feed_forward": 16,
        "encoder_layers": 1,
    }
    return Model(build(Model.Config, options), CODECS).eval()


def pairs(sources, targets):
    rows = [
        {"source": np.array(a), "target": np.array(b, np.int64)}
        for a, b in zip(sources, targets, strict=True)
    ]
    return collate(rows, range(len(rows)), CODECS).map(torch.from_numpy)


def decoder(**section):
    return create_decoder({"name": "fertility"} | section, HEADS, CODECS)


def propose(model, sources, **section):
    found = decoder(**section).propose(EagerEngine(model), pairs(sources, sources))
    target = found.streams["target"]
    return [ids[:length].tolist() for ids, length in zip(target.values, target.lengths, strict=True)]


def test_the_regulator_repeats_each_state():
    states = torch.randn(3, 4, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    counts = torch.tensor([[0, 3, 0, 2], [0, 0, 0, 0], [1, 1, 1, 1]])
    for row, own, result in zip(states, counts, regulate(states, counts, 6), strict=True):
        assert torch.equal(
            result, torch.cat([row.repeat_interleave(own, 0), row.new_zeros(6 - own.sum(), 2)])
        )
    assert torch.autograd.gradcheck(lambda values: regulate(values, counts, 6), states.requires_grad_())


def test_the_labels_are_the_lexicons_fertilities():
    lexicon = {1: [2], 2: [3, 3], 3: [1]}
    sources = [list(row) for size in (1, 2, 3) for row in itertools.permutations(LETTERS, size)]
    batch = pairs(sources, [[token for word in row for token in lexicon[word]] for row in sources])
    head = network().heads["fertility"]
    frames = batch["source"].lengths + 1
    head.fit([(frames, batch)])
    expected = [[len(lexicon[word]) for word in row] + [0] * (4 - len(row)) for row in sources]
    assert head.labels(frames, batch).tolist() == expected


@pytest.mark.parametrize("head", [{}, {"glancing": 0.5}, {"loss": {"axe": {}}}, {"inputs": "states"}])
def test_a_pair_past_the_highest_fertility_is_counted_and_adds_no_loss(head):
    model = network(ratio=3, **head)
    batches = pairs([[1, 2], [2], [3]], [[3, 1, 2], [], [1] * 4]), pairs([[1, 2], [2]], [[3, 1, 2], []])
    every, fitting = (model(batch, Lesson(0, Noise(0, 0, batch.rows)))["fertility"] for batch in batches)
    assert (every.unaligned, fitting.unaligned) == (1, 0)
    torch.testing.assert_close(every.total, fitting.total)


def test_it_is_refused_for_speech():
    assert "reads tokens" in misfit(HEADS, CODECS | {"source": AudioCodec(16_000, 1)})


def test_a_fertility_of_one_copies_the_source():
    model = network()  # before training, 1 is the likeliest fertility
    head, memory = model.heads["fertility"], encode(model, SOURCES[1])
    expected = head.output(head.run(memory.inputs, memory.visible, head.read(memory))).argmax(-1)
    assert propose(model, SOURCES, fertilities="argmax")[1] == expected[0].tolist()


def choose(probabilities, **section):
    return decoder(**section).choose(EagerEngine(network()), torch.tensor([probabilities]))[0]


def test_the_average_keeps_the_length_that_the_argmax_loses():
    probabilities = [[0, 0.6, 0.4]] * 5
    assert choose(probabilities, fertilities="argmax").tolist() == [[1, 1, 1, 1, 1]]
    assert choose(probabilities, fertilities="average").tolist() == [[1, 2, 1, 2, 1]]


def test_samples_follow_the_predicted_distributions():
    probabilities = [[0, 0.3, 0.7], [0.5, 0.4, 0.1], [1, 0, 0]]
    shares = torch.nn.functional.one_hot(choose(probabilities, samples=4000)).float().mean(dim=0)
    torch.testing.assert_close(shares, torch.tensor(probabilities), atol=0.03, rtol=0)


def test_an_output_is_empty_only_where_that_is_likelier_than_not():
    doubtful = choose([[0.7, 0.3], [0.6, 0.4]], fertilities="argmax", samples=50)
    assert doubtful[0].tolist() == [0, 1]
    assert doubtful.sum(dim=1).all()
    assert not choose([[0.9, 0.1], [0.8, 0.2]], samples=50).any()


def test_samples_depend_on_the_seed_and_not_on_the_batch():
    model = network()
    together = propose(model, SOURCES, samples=6)
    assert together == [row for source in SOURCES for row in propose(model, [source], samples=6)]
    assert together[::6] == propose(model, SOURCES)
    assert together != propose(model, SOURCES, samples=6, seed=1)
    assert Letters().special.isdisjoint(itertools.chain(*together))
