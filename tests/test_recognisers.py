"""The methods that came from speech recognition, against their oracles."""

from itertools import groupby

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import CODECS, SOURCES, random_model, search

from unigen.codecs.audio import AudioCodec
from unigen.config import build
from unigen.data.batching import collate
from unigen.decoder_choice import create_decoder
from unigen.decoders import imputer, mask_ctc_dlp
from unigen.decoders.refinement import Canvas
from unigen.engines.eager import EagerEngine
from unigen.model import Lesson, Model
from unigen.models.cif import integrate
from unigen.models.mask_length import merge_and_insert
from unigen.nn.noise import Noise
from unigen.nn.weights import borrow_weights, weights_of

SPEECH = CODECS | {"source": AudioCodec(16_000, 60)}
MASK = CODECS["target"].mask
DYNAMIC = {"ctc": {"ratio": 2, "extra": 0}, "masked": {}, "mask_length": {}}
quick = settings(max_examples=40, deadline=None, derandomize=True)


def speech_model(heads):
    options = {"name": "any", "heads": heads, "width": 16, "encoder": "conformer", "encoder_layers": 3}
    return Model(build(Model.Config, options), SPEECH).eval()


def test_self_conditioning_starts_as_plain_ctc_and_adds_the_inner_layers_mean_loss():
    torch.manual_seed(0)
    plain, conditioned = speech_model({"ctc": {}}), speech_model({"ctc": {}, "intermediate": {}})
    borrow_weights(conditioned, weights_of(plain))
    rows = [{"source": SPEECH["source"].probe(12), "target": np.array([1, 2, 2])}]
    batch, lesson = collate(rows, [0], SPEECH).map(torch.from_numpy), Lesson(0, Noise(0, 0, [0]))
    losses = conditioned(batch, lesson)
    assert losses["ctc"].total == plain(batch, lesson)["ctc"].total

    stack, head, inner = plain.encoder.stack, plain.heads["ctc"], []
    states, frames = plain.encoder.front_end(batch["source"].values, batch["source"].lengths)
    for layer in stack.layers[:2]:
        states = layer(states, torch.ones(1, int(frames), dtype=torch.bool))
        scores = head.output(stack.layers[2].norm(states)).log_softmax(-1)[0]
        inner.append(
            torch.nn.CTCLoss(head.codec.blank, "sum")(scores, batch["target"].values[0], (int(frames),), (3,))
        )
    assert losses["intermediate"].total.item() == pytest.approx(sum(inner).item() / 2, rel=1e-4)

    torch.nn.init.normal_(conditioned.heads["intermediate"].feedback.weight)
    assert conditioned(batch, lesson)["ctc"].total != losses["ctc"].total


@quick
@given(
    st.lists(st.floats(0, 2.5), min_size=1, max_size=9).filter(lambda weights: sum(weights) > 0.1),
    st.integers(1, 6),
)
def test_integrate_and_fire_equals_a_scalar_loop(weights, count):
    weights = torch.tensor(weights, dtype=torch.float64) * count / sum(weights)
    states = torch.randn(len(weights), 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    fired, held, room = [], 0, 1.0
    for weight, state in zip(weights.tolist(), states, strict=True):
        while weight >= room - 1e-9:
            fired.append(held + room * state)
            weight, held, room = weight - room, 0, 1.0
        held, room = held + weight * state, room - weight
    found = integrate(weights[None], states[None], count)[0]
    torch.testing.assert_close(found, torch.stack(fired), atol=1e-7, rtol=0)
    torch.testing.assert_close(found.sum(dim=0), weights @ states)


@pytest.mark.parametrize("seed", range(3))
def test_align_refine_follows_its_definition(seed):
    model = random_model({"ctc": {"ratio": 2, "extra": 0}, "realign": {}}, seed)
    assert search(model, name="align_refine", iterations=0)[0] == search(model, name="ctc")[0]
    outputs, found = search(model, name="align_refine", iterations=5)
    head = model.heads["realign"]
    for source, output, passes in zip(SOURCES, outputs, found.passes, strict=True):
        memory = model.encode(torch.tensor([source]), torch.tensor([len(source)]))
        frames = model.heads["ctc"](memory)
        paths = [head.guess(frames.states)]
        while len(paths) <= 5 and (len(paths) < 2 or not paths[-1].equal(paths[-2])):
            paths.append(head.guess(head.decode(head.canvas(frames, paths[-1]), head.read(memory))))
        assert output == [token for token, _ in groupby(paths[-1][0].tolist()) if token != head.codec.blank]
        assert passes == len(paths)


def test_the_imputer_commits_each_blocks_surest_frame(monkeypatch):
    model, run, passes = (
        random_model({"ctc": {"ratio": 2, "extra": 1, "imputing": True}}, 0),
        EagerEngine.run,
        [],
    )

    def watched(engine, stage, *inputs):
        outputs = run(engine, stage, *inputs)
        if stage is imputer.impute:
            passes.append((inputs[0][0] == MASK, outputs[0][0] == MASK, outputs[1][0]))
        return outputs

    monkeypatch.setattr(EagerEngine, "run", watched)
    search(model, SOURCES[-1:], name="imputer", iterations=4, blocks=True)
    assert len(passes) == 4
    for arrays in passes:
        for before, after, confidences in zip(*(array.split(4) for array in arrays), strict=True):
            surest = [confidences.where(before, -1).argmax().item()] * bool(before.any())
            assert (before != after).nonzero().flatten().tolist() == surest


@quick
@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=8), st.booleans())
def test_training_merges_runs_and_inserts_between_tokens(flags, last):
    masked, gaps = [own for own, _ in flags], [*(own for _, own in flags), last]
    expected = []
    for place, gap in enumerate(gaps):
        if gap and not any(masked[max(0, place - 1) : place + 1]):
            expected.append(0)
        if place < len(masked) and masked[place] and place and masked[place - 1]:
            expected[-1] += 1
        elif place < len(masked):
            expected.append(1 if masked[place] else -1)
    padded = ([*masked, False, False], [True] * len(masked) + [False] * 2, [*gaps, True, True])
    places, counts, lengths = merge_and_insert(*(torch.tensor([row]) for row in padded))
    assert counts[0, : lengths[0]].tolist() == expected
    assert places[0, : lengths[0]][counts[0, : lengths[0]] < 0].tolist() == [
        n for n, own in enumerate(masked) if not own
    ]


def test_resizing_inserts_and_deletes_only_masks():
    class Counter(EagerEngine):
        def run(self, stage, tokens, lengths, merged, *_):
            assert stage is mask_ctc_dlp.count
            return (torch.tensor([0, 3, 2, 2])[merged].where(tokens == MASK, merged),)

    engine, decoder = (
        Counter(torch.nn.Linear(1, 1)),
        create_decoder({"name": "mask_ctc_dlp"}, DYNAMIC, CODECS),
    )
    tokens = torch.tensor([[1, MASK, 2, MASK, MASK, 3], [MASK, MASK, MASK, 1, MASK, MASK]])
    canvas = Canvas(tokens, torch.ones(2, 6), torch.tensor([6, 4]))
    peaks = decoder._resize(engine, canvas, torch.arange(1.0, 13).view(2, 6, 1), [])[..., 0]
    assert canvas.lengths.tolist() == [8, 3]
    assert canvas.tokens[0].tolist() == [1, MASK, MASK, MASK, 2, MASK, MASK, 3]
    assert canvas.tokens[1, :3].tolist() == [MASK, MASK, 1]
    assert [peaks[0].tolist(), peaks[1, :3].tolist()] == [[1, 0, 0, 0, 3, 4, 5, 6], [0, 0, 10]]


@pytest.mark.parametrize("seed", range(3))
def test_dynamic_lengths_keep_to_mask_ctc_until_a_length_changes(seed):
    model = random_model(DYNAMIC, seed)
    assert search(model, name="mask_ctc_dlp", threshold=0)[0] == search(model, name="ctc")[0]
    fixed = {"threshold": 1, "iterations": 3}
    assert (
        search(model, name="mask_ctc_dlp", length_prior=50, **fixed)[0]
        == search(model, name="mask_ctc", **fixed)[0]
    )
    free = {"name": "mask_ctc_dlp", "threshold": 1, "length_prior": 0, "iterations": 3}
    assert search(model, **free)[0] == [search(model, [source], **free)[0][0] for source in SOURCES]
    model.heads["mask_length"].output.bias[0] = 100
    assert search(model, **free)[0] == [[]] * len(SOURCES)
