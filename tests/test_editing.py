"""The edit alignment, heads and searches against their oracles, on tiny cases."""

import itertools
import math
from random import Random

import numpy as np
import pytest
import torch
from tiny import CODECS, SOURCES, Letters

from unigen.config import build
from unigen.data.batching import collate
from unigen.decoder_choice import create_decoder
from unigen.decoders import insertion
from unigen.decoders.edit_canvas import EditCanvas
from unigen.engines.eager import EagerEngine
from unigen.lattices.edit import align, gap_sizes
from unigen.model import Lesson, Model
from unigen.models.editing import random_subsequence
from unigen.models.insertion import span_weights
from unigen.models.insnet import Slots
from unigen.nn.noise import Noise
from unigen.nn.offsets import insertion_offsets
from unigen.streams import Stream


def network(name, seed=0, **options):
    torch.manual_seed(seed)
    heads = {name: {"ratio": 1.0, "spare": 3, **options}}
    sizes = {"width": 16, "feed_forward": 16, "encoder_layers": 1}
    model = Model(build(Model.Config, {"name": name, "heads": heads, **sizes}), CODECS)
    for weight in model.eval().requires_grad_(False).heads.parameters():
        weight += 0.2 * torch.randn_like(weight)  # also wakes the layers that start at zero
    return model


def search(model, sources=SOURCES, trace=None, **section):
    engine, heads = EagerEngine(model), model.config.heads
    batch = collate([{"source": np.array(row)} for row in sources], range(len(sources)), CODECS)
    decoder = create_decoder({"name": model.config.name, **section}, heads, CODECS)
    found = decoder.search(engine, batch.map(engine.array), trace)
    return rows_of(found.streams["target"]), found


def rows_of(stream):
    return [ids[:length].tolist() for ids, length in zip(stream.values, stream.lengths, strict=True)]


def padded(rows):
    stream = Letters().collate([np.array(row, np.int64) for row in rows]).map(torch.from_numpy)
    return stream.values, stream.lengths


def read(model, source):
    head = model.heads[model.config.name]
    return head, head.source(model.encode(*padded([source])))


def is_subsequence(short, long):
    remaining = iter(long)
    return all(token in remaining for token in short)


def test_expert_edits_rebuild_the_target_in_the_fewest_operations():
    random = Random(0)
    texts, targets = ([random.choices((1, 2, 3), k=random.randint(0, 6)) for _ in range(200)] for _ in "ab")
    framed = ([[Letters.start, *row, Letters.end] for row in side] for side in (texts, targets))
    texts, targets = framed
    places = align(*padded(texts), *padded(targets))
    for text, target, own, gaps in zip(
        texts, targets, places.tolist(), gap_sizes(places).tolist(), strict=True
    ):
        parts = (part for size in range(len(text) + 1) for part in itertools.combinations(text, size))
        longest = max(len(part) for part in parts if is_subsequence(part, target))
        rebuilt = []
        for token, place, gap in zip(text, own, gaps, strict=False):
            rebuilt += [*target[place - gap : place], token] if place >= 0 else []
        assert rebuilt == target
        assert own[: len(text)].count(-1) + sum(gaps) == len(text) + len(target) - 2 * longest
        assert set(own[len(text) :]) <= {-1}


def test_a_subsequence_keeps_the_ends_and_has_any_size():
    targets, lengths = padded([[6, 1, 2, 3, 4]] * 400 + [[6, 4]])
    part = random_subsequence(targets, lengths, Noise(0, 0, range(401)))
    assert all(row[0] == 6 and row[-1] == 4 for row in rows_of(Stream("tokens", part.tokens, part.lengths)))
    assert torch.equal(gap_sizes(part.places).sum(1) + part.lengths, lengths)
    assert part.lengths.bincount()[2:].tolist() == pytest.approx([100] * 4, abs=30)


@pytest.mark.parametrize("temperature", [1e-4, 0.5, 2.0, 1e6])
def test_span_weights_are_a_softmax_around_each_centre(temperature):
    kept = torch.tensor([[1, 0, 0, 0, 1, 1, 0, 1, 0, 0, 0, 0, 1]]).bool()
    spans = [(-(torch.arange(n) - (n - 1) / 2).abs() / temperature).softmax(0) for n in (3, 1, 4)]
    torch.testing.assert_close(span_weights(kept, temperature)[~kept], torch.cat(spans))


@pytest.mark.parametrize("size", [1, 2, 3, 7, 8, 12])
def test_a_centre_policy_needs_logarithmically_many_rounds(size):
    class Centres(EagerEngine):
        """Token 10 + i is the target's token i."""

        def run(self, stage, *inputs):
            if stage is insertion.start:
                return (torch.tensor([99]),)
            if stage is insertion.name:
                return inputs[0][0, inputs[1]], torch.ones(len(inputs[1]))
            places = torch.tensor([[9, *inputs[0][0, 1:-1], 10 + size]])
            left = places.roll(1)
            return (places - left > 1).long(), (places + left) // 2

    engine, model = Centres(network("insertion")), network("insertion")
    batch = collate([{"source": np.array([1])}], [0], CODECS).map(engine.array)
    found = create_decoder({"name": "insertion"}, model.config.heads, CODECS).search(engine, batch)
    assert rows_of(found.streams["target"]) == [list(range(10, 10 + size))]
    assert found.passes.item() - 1 == math.floor(math.log2(size)) + 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["levenshtein", "insertion", "insnet"])
def test_rows_are_independent_and_every_pass_is_traced(name, seed):
    model, canvases = network(name, seed), [[] for _ in SOURCES]

    def trace(rows, stream):
        for row, canvas in zip(rows.tolist(), rows_of(stream), strict=True):
            canvases[row].append(canvas)

    outputs, found = search(model, trace=trace, empty_penalty=1.0)
    assert outputs == [search(model, [source], empty_penalty=1.0)[0][0] for source in SOURCES]
    assert [len(own) for own in canvases] == found.passes.tolist()
    assert [own[-1] for own in canvases] == outputs
    if name != "levenshtein":
        assert all(is_subsequence(*pair) for own in canvases for pair in itertools.pairwise(own))


@pytest.mark.parametrize("name", ["insertion", "insnet"])
def test_the_length_limit_is_reported(name):
    outputs, found = search(network(name), empty_penalty=1000.0)
    assert [len(row) for row in outputs] == [2 * (len(source) + 1) + 3 for source in SOURCES]
    assert found.unfinished.all()


def test_the_limit_keeps_the_first_insertions():
    engine = EagerEngine(network("insertion"))
    draft = Stream("constraints", torch.tensor([[[1, 0], [2, 0]]] * 2), torch.tensor([2, 1]))
    canvas = EditCanvas.starting_from(engine, Letters(), draft, torch.tensor([4, 4]), [])
    assert canvas.allow(torch.tensor([[0, 3, 2, 1], [0, 1, 3, 0]])).tolist() == [[0, 3, 1, 0], [0, 1, 3, 0]]
    assert canvas.capped.tolist() == [True, False]


@pytest.mark.parametrize("seed", range(3))
def test_levenshtein_equals_three_plain_passes_a_round(seed):
    model = network("levenshtein", seed, most_masks=3, spare=1000)
    expected = []
    for source in SOURCES:
        (head, context), canvas = read(model, source), [Letters.start, Letters.end]
        for _ in range(3):
            keeping = head.review(*padded([canvas]), context)[0][0]
            kept = [token for token, logit in zip(canvas, keeping, strict=True) if logit >= 0 or token > 3]
            shares = head.review(*padded([kept]), context)[1][0].softmax(1).cumsum(1)
            canvas = [Letters.start]
            for token, own in zip(kept[1:], shares[1:], strict=True):
                canvas += [Letters.mask] * int((own < 0.5).sum()) + [token]
            best = head.output(head.states(*padded([canvas]), context))[0].argmax(1).tolist()
            canvas = [new if old == Letters.mask else old for old, new in zip(canvas, best, strict=True)]
        expected.append(canvas[1:-1])
    assert search(model, iterations=3)[0] == expected


def test_offsets_are_those_of_the_moment_of_insertion():
    # "I have a pen", inserted as start, end, have, pen, I, a.
    offsets, visible = insertion_offsets(torch.tensor([[0, 5, 2, 4, 1, 3]]), 6)
    assert offsets[0, 5].tolist() == [-3, 2, -1, 1, -2, 0]
    assert offsets[0, 3][visible[0, 3]].tolist() == [-2, 1, -1, 0]


def stepwise(head, context, target, order):
    """For each canvas of a growing `order`: the next round's places, and the decisions' logits."""
    arrived, past, states = [], (), torch.zeros(1, 0, 16)
    for new, following in itertools.pairwise([*order, []]):
        arrived += new
        canvas = sorted(arrived)
        places = torch.tensor([[canvas.index(place) for place in arrived]])
        fresh, past = head.step(torch.tensor([[target[place] for place in new]]), places, context, past)
        states, cells = torch.cat([states, fresh], dim=1), places[0].argsort()
        slots = Slots(cells[:-1], cells[1:], torch.tensor(len(arrived) - 1))
        vectors = head.meet(head.roles(states), slots)
        openings = head.opening(vectors)[:, 0]
        tokens = head.output(head.naming(states, vectors, slots)).log_softmax(1)
        taken = {int(np.searchsorted(canvas, place)) - 1: target[place] for place in following}
        yield taken, head.stopping(states, slots.latest, openings), openings, tokens


@pytest.mark.parametrize(
    ("parallel", "order"), [(False, [[0, 5], [2], [4], [1], [3]]), (True, [[0, 5], [2], [1, 4], [3]])]
)
def test_one_insnet_pass_scores_a_trajectory_as_cached_steps_do(parallel, order):
    head, context = read(network("insnet", parallel=parallel, smoothing=0.0), SOURCES[1])
    target, total, log = [6, 1, 3, 3, 2, 4], 0.0, torch.nn.functional.logsigmoid
    for taken, stop, openings, tokens in stepwise(head, context, target, order):
        total += log(-stop if taken else stop) + sum(tokens[gap, token] for gap, token in taken.items())
        if parallel:
            total += sum(log(logit if gap in taken else -logit) for gap, logit in enumerate(openings))
        else:
            total += sum(openings.log_softmax(0)[gap] for gap in taken)
    rounds = [next(number for number, new in enumerate(order) if place in new) for place in range(6)]
    loss = head.trajectory_loss(*padded([target]), torch.tensor([rounds]), context)
    assert loss.item() == pytest.approx(-total.item(), rel=1e-4)


def test_insnet_merges_steps_as_far_as_its_tolerance_allows():
    target, steps = padded([[6, 1, 2, 3, 1, 2, 3, 2, 4]]), torch.tensor([[0, 4, 3, 5, 2, 7, 6, 8, 1]])
    rounds = {}
    for tolerance in (None, 1e6, 0.0):
        head, context = read(network("insnet", tolerance=tolerance), SOURCES[1])
        rounds[tolerance] = head.merge(*target, steps, context)
    assert rounds[None].tolist() == rounds[1e6].tolist() == [[0, 3, 2, 3, 1, 3, 2, 3, 0]]
    assert (rounds[0.0] >= rounds[None]).all()
    assert rounds[0.0].sum() > rounds[None].sum()
    assert (rounds[0.0] <= (steps - 1).relu()).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [("levenshtein", {}), ("insertion", {}), ("insnet", {}), ("insnet", {"parallel": False})],
)
def test_a_loss_is_the_sum_of_its_rows_even_empty_ones(name, options):
    model, targets = network(name, **options), [[], [1, 1, 2, 3, 1, 2], [3], [2, 1, 3]]

    def loss(numbers):
        rows = [{"source": np.array(SOURCES[n]), "target": np.array(targets[n], np.int64)} for n in numbers]
        batch = collate(rows, numbers, CODECS).map(torch.from_numpy)
        return model(batch, Lesson(0.5, Noise(0, 0, numbers)))[name].total.item()

    assert 0 < loss(range(4)) == pytest.approx(sum(loss([number]) for number in range(4)), rel=1e-4)
