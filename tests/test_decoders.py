"""Each search against its oracle, on tiny random networks."""

import itertools

import numpy as np
import pytest
import torch
from tiny import LETTERS, SOURCES, Letters, encode, random_model, search

from unigen.nn.layers import within
from unigen.nn.vocabulary import best_tokens

HEADS = {"causal": {"spare": 1}, "ctc": {"ratio": 2, "extra": 1}, "masked": {}, "length": {"ratio": 1.3}}


@pytest.fixture(params=range(4))
def model(request):
    return random_model(HEADS, request.param)


def uncached(model, source, prefix):
    """Log-probabilities (len(prefix) + 1, vocabulary) from one causal pass."""
    head, ids = model.heads["causal"], torch.tensor([[Letters.start, *prefix]])
    earlier = torch.ones(1, ids.shape[1], ids.shape[1], dtype=torch.bool).tril()
    return head.output(head.run(head.embedding(ids), earlier, head.read(encode(model, source))))[
        0
    ].log_softmax(-1)


def predict(model, source, tokens):
    head = model.heads["masked"]
    states = head.states(
        torch.tensor([tokens]), torch.tensor([len(tokens)]), head.condition(encode(model, source))
    )
    return [side.tolist() for side in head.output(states)[0].softmax(-1).max(-1)]


@pytest.mark.parametrize("shape", [(5, 32), (2, 3, 4096), (50, 1056)])
def test_best_tokens_is_the_argmax_with_its_probability(shape):
    logits = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    expected = logits.softmax(-1).max(-1)
    torch.testing.assert_close(best_tokens(logits), (expected.indices, expected.values))
    ids, rough = best_tokens(8 * logits, exact=False)
    assert torch.equal(ids, expected.indices)
    torch.testing.assert_close(rough, (8 * logits).softmax(-1).amax(-1), atol=0.05, rtol=0)


def test_cached_greedy_equals_uncached(model):
    outputs, found = search(model, name="greedy")
    for source, output, unfinished in zip(SOURCES, outputs, found.unfinished, strict=True):
        best = uncached(model, source, output).argmax(-1).tolist()
        assert best[:-1] == output
        assert len(output) == 2 * (len(source) + 1) + 1 if unfinished else best[-1] == Letters.end


def test_a_beam_of_one_is_greedy(model):
    assert search(model, name="beam", beam_size=1)[0] == search(model, name="greedy")[0]


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_an_unbounded_beam_equals_enumeration(model, penalty):
    def rank(output):
        total = uncached(model, [1], output)[range(len(output) + 1), [*output, Letters.end]].sum()
        return total / (len(output) + 1) ** penalty

    outputs = [list(ids) for length in range(5) for ids in itertools.product(LETTERS, repeat=length)]
    assert search(model, [[1]], name="beam", beam_size=400, length_penalty=penalty)[0] == [
        max(outputs, key=rank)
    ]


@pytest.mark.parametrize("name", ["greedy", "beam", "ctc", "mask_ctc", "mask_predict"])
def test_a_row_does_not_depend_on_its_batch(model, name):
    assert search(model, name=name)[0] == [search(model, [source], name=name)[0][0] for source in SOURCES]


def ctc_logits(model, source):
    return model.heads["ctc"].output(model.heads["ctc"](encode(model, source)).states[0])


def collapsed(model, source):
    """Greedy CTC by a loop: each token with the best probability among its frames."""
    probabilities, path = ctc_logits(model, source).softmax(-1).max(-1)
    runs = itertools.groupby(
        zip(path.tolist(), probabilities.tolist(), strict=True), key=lambda frame: frame[0]
    )
    return [max(frames) for token, frames in runs if token != Letters.blank]


def test_ctc_merges_repeats_before_dropping_blanks(model):
    assert search(model, name="ctc")[0] == [[token for token, _ in collapsed(model, row)] for row in SOURCES]


def test_mask_ctc_at_threshold_zero_is_greedy_ctc(model):
    outputs, found = search(model, name="mask_ctc", threshold=0)
    assert (outputs, found.passes.tolist()) == (search(model, name="ctc")[0], [1] * len(SOURCES))


@pytest.mark.parametrize(("iterations", "threshold"), [(1, 0.6), (2, 1.0), (10, 0.8)])
def test_mask_ctc_fills_the_most_confident_first(model, iterations, threshold):
    outputs, _ = search(model, name="mask_ctc", iterations=iterations, threshold=threshold, ctc_weight=0)
    for source, output in zip(SOURCES, outputs, strict=True):
        tokens = [token if best >= threshold else Letters.mask for token, best in collapsed(model, source)]
        masks = tokens.count(Letters.mask)
        rounds = min(iterations, masks)
        for done in range(1, rounds + 1):
            confidences, ids = predict(model, source, tokens)
            masked = sorted(
                (at for at, token in enumerate(tokens) if token == Letters.mask), key=confidences.__getitem__
            )
            for at in masked if done == rounds else masked[-(masks // rounds) :]:
                tokens[at] = ids[at]
        assert output == tokens


def test_overwhelming_ctc_evidence_restores_the_draft(model):
    assert search(model, name="mask_ctc", threshold=1, ctc_weight=1e5)[0] == search(model, name="ctc")[0]


@pytest.mark.parametrize("iterations", [1, 4])
def test_mask_predict_equals_a_loop_over_lengths(model, iterations):
    def decode(source, length):
        tokens, kept = [Letters.mask] * length, [0.0] * length
        for done in range(1, iterations + 1):
            confidences, ids = predict(model, source, tokens)
            for at in (at for at in range(length) if tokens[at] == Letters.mask):
                tokens[at], kept[at] = ids[at], confidences[at]
            for at in sorted(range(length), key=kept.__getitem__)[
                : length * (iterations - done) // iterations
            ]:
                tokens[at] = Letters.mask
        return np.log(kept).mean(), tokens

    outputs, _ = search(model, name="mask_predict", iterations=iterations, lengths=3)
    for source, output in zip(SOURCES, outputs, strict=True):
        centre = round(1.3 * (len(source) + 1))
        assert output == max(decode(source, length) for length in (centre - 1, centre, centre + 1))[1]


def test_a_trace_has_one_canvas_a_pass(model):
    masks = []

    def count(rows, canvas):
        masks.append(
            int(((canvas.values == Letters.mask) & within(canvas.lengths, canvas.values.shape[1])).sum())
        )

    _, found = search(model, SOURCES[-1:], count, name="mask_predict", iterations=4, lengths=1)
    assert (masks, found.passes.tolist()) == ([9, 6, 3, 0], [4])
