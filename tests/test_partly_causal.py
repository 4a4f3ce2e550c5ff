"""Groups, reversal, skipping, cascades and shared stacks against their oracles, on tiny random networks."""

import functools
import itertools

import numpy as np
import pytest
import torch
from tiny import CODECS, LETTERS, SOURCES, Letters, encode, random_model, search

import unigen
from unigen.data.batching import collate
from unigen.decoder_choice import create_decoder
from unigen.engines.eager import EagerEngine
from unigen.model import Lesson
from unigen.models.causal import shift
from unigen.nn.noise import Noise
from unigen.nn.weights import borrow_weights, weights_of

END, START = Letters.end, Letters.start
PAIRS = {"one cat": "eine Katze", "two dogs": "zwei Hunde", "a bird": "ein Vogel"}
LENGTH = {"length": {"ratio": 1.3}}
MARKOV = {"markov": {"order": 2}} | LENGTH


def causal(**options):
    return {"causal": {"spare": 1, **options}}


def hrt(stride):
    return causal(name="skipping", stride=stride) | {"gaps": {}}


UNIFIED = causal(name="unified", groups=[1, 3]) | {"masked": {}} | LENGTH


@pytest.fixture(params=range(2))
def make(request):
    return functools.partial(random_model, seed=request.param)


def forward(model, name, source, ids, positions, sees):
    """Log-probabilities (time, vocabulary) from one uncached pass in which i attends to j if `sees(i, j)`."""
    head, places = model.heads[name], range(len(ids))
    visible = torch.tensor([[[sees(i, j) for j in places] for i in places]])
    inputs, context = head.embedding(torch.tensor([ids])), head.read(encode(model, source))
    return head.output(head.stack(inputs, torch.tensor([positions]), visible, context)[0])[0].log_softmax(-1)


def in_groups(model, source, written, group):
    ids = ([START] * group + written)[: (len(written) // group + 1) * group]
    return forward(model, "causal", source, ids, range(len(ids)), lambda i, j: j // group <= i // group)


def total(logs, written):
    return float(logs[range(len(written) + 1), [*written, END]].sum())


def outputs_of(lengths):
    return [list(ids) for length in lengths for ids in itertools.product(LETTERS, repeat=length)]


def lesson(progress, rows):
    return Lesson(progress, Noise(0, 0, range(rows)))


@pytest.mark.parametrize("group", [2, 3])
def test_cached_groups_equal_uncached(make, group):
    model = make(causal(group=group))
    outputs, found = search(model, name="greedy")
    for row, (source, output) in enumerate(zip(SOURCES, outputs, strict=True)):
        best = in_groups(model, source, output, group).argmax(-1).tolist()
        assert best[: len(output)] == output
        assert len(output) == 2 * len(source) + 3 if found.unfinished[row] else best[len(output)] == END
        assert found.passes[row] == -(-(len(output) + (not found.unfinished[row])) // group)
    assert search(model, name="beam", beam_size=1)[0] == outputs


def test_an_unbounded_beam_over_groups_equals_enumeration(make):
    model = make(causal(group=3))
    best = max(
        outputs_of(range(5)), key=lambda ids: total(in_groups(model, [1], ids, 3), ids) / (len(ids) + 1)
    )
    assert search(model, [[1]], name="beam", beam_size=400)[0] == [best]


def test_a_beam_proposes_its_best_hypotheses(make):
    model, outputs = make(causal()), outputs_of(range(5))
    engine, batch = (
        EagerEngine(model),
        collate([{"source": np.array([1])}], [0], CODECS).map(torch.from_numpy),
    )
    found = create_decoder({"name": "beam", "beam_size": 400}, causal(), CODECS).propose(engine, batch)
    target = found.streams["target"]
    proposed = {
        tuple(ids[:length].tolist()): float(score)
        for ids, length, score in zip(target.values, target.lengths, found.scores, strict=True)
        if score > 0
    }
    assert proposed.keys() == set(map(tuple, outputs))
    for ids in outputs[::10]:
        mean = total(in_groups(model, [1], ids, 1), ids) / (len(ids) + 1)
        assert np.log(proposed[tuple(ids)]) == pytest.approx(mean, abs=1e-4)


def test_a_group_ignores_its_own_and_later_targets(make):
    model = make(causal(group=3))
    first, second = (
        model.heads["causal"].forced_states(
            encode(model, [1, 2]), shift(torch.tensor([ids]), torch.tensor([7]), Letters(), 3)
        )[0]
        for ids in ([1, 2, 3, 1, 1, 1, 1], [1, 2, 3, 2, 2, 2, 2])
    )
    assert torch.equal(first[:6], second[:6])
    assert not torch.allclose(first[6], second[6])


@pytest.mark.parametrize(("group", "reverse"), [(1, False), (1, True), (3, False), (2, True)])
def test_log_probabilities_and_the_loss_equal_a_loop(make, group, reverse):
    model, targets = make(causal(group=group, reverse=reverse, smoothing=0)), [[1, 2, 3], [], [3, 1], [2]]
    rows = [
        {"source": np.array(a), "target": np.array(b, np.int64)}
        for a, b in zip(SOURCES, targets, strict=True)
    ]
    batch = collate(rows, range(4), CODECS).map(torch.from_numpy)
    written = [ids[::-1] if reverse else ids for ids in targets]
    expected = [total(in_groups(model, a, b, group), b) for a, b in zip(SOURCES, written, strict=True)]
    memory, target = model.encode(batch["source"].values, batch["source"].lengths), batch["target"]
    means = model.heads["causal"].log_probabilities(memory, target.values, target.lengths)
    assert (means * (target.lengths + 1)).tolist() == pytest.approx(expected, abs=1e-3)
    assert model(batch, lesson(0, 4))["causal"].total == pytest.approx(-sum(expected), abs=1e-3)


@pytest.mark.parametrize("name", ["greedy", "beam"])
def test_a_reversed_model_returns_reading_order(make, name):
    forwards, backwards = (search(make(causal(reverse=flag)), name=name)[0] for flag in (False, True))
    assert backwards == [ids[::-1] for ids in forwards]


@pytest.mark.parametrize(
    ("progress", "sizes"), [(0, {1}), (0.1, {1, 2}), (0.3, {2, 4}), (0.5, {4, 6}), (0.6, {6})]
)
def test_the_curriculum_doubles_the_group(make, progress, sizes):
    head = make(causal(group=6, curriculum=0.6)).heads["causal"]
    shifted = head.arrange(torch.ones(50, 9, dtype=torch.long), torch.full((50,), 9), lesson(progress, 50))
    assert set((shifted.inputs == START).sum(1).tolist()) == sizes


def test_hrt_moves_from_every_token_to_every_kth(make):
    head, target = make(hrt(2)).heads["causal"], (torch.tensor([[1, 2, 3, 1, 2]]), torch.tensor([5]))

    def shown(progress):
        inputs, positions, _, following, scored = head.arrange(*target, lesson(progress, 1))
        return [array[scored].tolist() for array in (inputs, positions, following)]

    assert shown(0) == [[START, 1, 2, 3, 1, 2], [0, 1, 2, 3, 4, 5], [1, 2, 3, 1, 2, END]]
    assert shown(1) == [[Letters.blank, 2, 1], [0, 2, 4], [2, 1, END]]


def skip(model, source, skeleton, stride):
    ids = [Letters.blank, *skeleton]
    return forward(model, "causal", source, ids, range(0, stride * len(ids), stride), lambda i, j: j <= i)


def fill(model, source, skeleton, stride):
    """The output, and each position's log-probability if it is a gap."""
    ids = [token for kept in skeleton for token in [Letters.mask] * (stride - 1) + [kept]]
    logs, best = forward(model, "gaps", source, ids, range(len(ids)), lambda i, j: True).max(-1)
    filled = [int(best[at]) if token == Letters.mask else token for at, token in enumerate(ids)]
    return filled[: [*filled, END].index(END)], logs


@pytest.mark.parametrize("stride", [2, 3])
def test_hrt_skips_and_then_fills(make, stride):
    model = make(hrt(stride))
    outputs, found = search(model, name="skip_and_fill")
    for source, output, passes in zip(SOURCES, outputs, found.passes, strict=True):
        skeleton = []
        while END not in skeleton and len(skeleton) * stride < 2 * len(source) + 3:
            skeleton.append(int(skip(model, source, skeleton, stride)[-1].argmax()))
        assert (output, passes) == (fill(model, source, skeleton, stride)[0], len(skeleton) + 1)


def test_hrt_ranks_candidates_by_both_stages(make):
    def decode(skeleton):
        output, logs = fill(model, [1], [*skeleton, END], 2)
        logs[1::2] = total(skip(model, [1], skeleton, 2), skeleton) / (len(skeleton) + 1)
        return float(logs[: len(output) + 1].mean()), output

    model = make(hrt(2))
    score, output = max(map(decode, outputs_of(range(3))))
    outputs, found = search(model, [[1]], name="skip_and_fill", beam_size=40)
    assert (outputs, float(found.scores.log())) == ([output], pytest.approx(score, abs=1e-4))


def test_hrt_with_a_stride_of_one_is_ar(make):
    model = make(hrt(1))
    (ours, found), (greedy, expected) = (search(model, name=name) for name in ("skip_and_fill", "greedy"))
    assert (ours, found.passes.tolist()) == (greedy, expected.passes.tolist())


def after_span(model, source, span, place):
    positions = range(place - len(span), place + 1)
    return forward(model, "markov", source, [START, *span], positions, lambda i, j: j <= i)[-1]


def test_markov_training_scores_the_spans_that_decoding_does(make):
    model, target = make(MARKOV), [1, 2, 3, 3, 1, 2, 1]
    shifted = model.heads["markov"].arrange(torch.tensor([target] * 12), torch.full((12,), 7), lesson(0, 12))
    rows = {
        tuple(ids): visible for ids, visible in zip(shifted.inputs.tolist(), shifted.visible, strict=True)
    }
    assert len(rows) == 3  # every offset
    for ids, visible in rows.items():
        logs = forward(model, "markov", [1], ids, range(8), lambda i, j, visible=visible: visible[i, j])
        orders = (visible.sum(1) - 1).tolist()
        assert max(orders) == 2
        for at, order in enumerate(orders):
            torch.testing.assert_close(logs[at], after_span(model, [1], target[at - order : at], at))


@pytest.mark.parametrize("iterations", [1, 2, 3])
def test_an_unpruned_cascade_is_the_argmax_of_its_last_order(make, iterations):
    @functools.cache
    def logs(span, place):
        return after_span(model, [1], span, place)

    def score(ids):
        spans = (tuple(ids[max(0, at - iterations + 1) : at]) for at in range(len(ids) + 1))
        return total(torch.stack([logs(span, at) for at, span in enumerate(spans)]), ids)

    model = make(MARKOV)
    best = max(outputs_of([2, 3, 4]), key=score)  # the lengths nearest to 1.3 * 2 frames
    outputs, found = search(model, [[1]], name="cascade", iterations=iterations, candidates=81, lengths=3)
    assert outputs == [best]
    assert float(found.scores.log()) == pytest.approx(score(best) / (len(best) + 1), abs=1e-4)


@pytest.mark.parametrize("candidates", [1, 2])
def test_a_cascade_keeps_a_path_when_all_scores_tie(make, candidates):
    model = make(MARKOV)
    model.heads["markov"].output.weight.zero_()
    outputs, found = search(model, name="cascade", candidates=candidates, lengths=1)
    assert [len(ids) for ids in outputs] == [round(1.3 * (len(source) + 1)) for source in SOURCES]
    assert found.scores.tolist() == pytest.approx([1 / 4] * 4)


@pytest.mark.parametrize(
    ("heads", "section"),
    [
        (causal(group=3, reverse=True), {"name": "greedy"}),
        (causal(group=2), {"name": "beam"}),
        (hrt(2), {"name": "skip_and_fill"}),
        (hrt(2), {"name": "skip_and_fill", "beam_size": 3}),
        (MARKOV, {"name": "cascade", "candidates": 2}),
    ],
)
def test_a_row_depends_on_neither_its_batch_nor_a_trace(make, heads, section):
    model, traced = make(heads), set()
    outputs, _ = search(model, trace=lambda rows, canvas: traced.update(rows.tolist()), **section)
    assert outputs == [search(model, [source], **section)[0][0] for source in SOURCES]
    assert traced


@pytest.mark.parametrize("group", [1, 3])
def test_each_causal_mode_of_unified_is_sat_with_its_vector(make, group):
    model, alone = make(UNIFIED), make(causal(group=group))
    modes = model.heads["causal"].modes.normal_()
    assert borrow_weights(alone, weights_of(model)) == 1
    alone.heads["causal"].embed = lambda tokens, *_: (
        alone.heads["causal"].embedding(tokens) + modes[group - 1]
    )
    for name in ("greedy", "beam"):
        assert search(model, name=name, group=group)[0] == search(alone, name=name)[0]
    memory, target = encode(model, [1]), (torch.tensor([[1, 2, 3, 1]]), torch.tensor([4]))
    shifted = shift(*target, Letters(), group)
    torch.testing.assert_close(
        *(side.heads["causal"].forced_states(memory, shifted) for side in (model, alone))
    )


def test_unified_refines_with_the_same_stack(make):
    model, alone = make(UNIFIED), make({"masked": {}} | LENGTH)
    assert not any(name.startswith("heads.masked.stack") for name in weights_of(model))
    assert borrow_weights(alone, weights_of(model)) == 1
    assert search(model, name="mask_predict")[0] == search(alone, name="mask_predict")[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model=unified decoder.group=3", "writes groups of 1, 2, 4"),
        ("model=ar decoder.group=2", "writes groups of 1"),
        ("model=unified model.heads.causal.groups=[2,4]", "group=1 must be one of"),
        ("model=ar model.heads.causal.curriculum=0.5", "needs a group above 1"),
        ("model=hrt model.heads.causal.reverse=true", "cannot apply"),
        ("model=ar model.heads.gaps.weight=1 decoder=skip_and_fill", "name=skipping"),
        ("model=markov decoder.iterations=6", "at most 5"),
    ],
)
def test_a_mode_that_cannot_be_trained_is_refused_before_any_work(command, arguments, message):
    status, _, error = command("train", "task=mt", *arguments.split(), "dry_run=true")
    assert status == 2
    assert message in error


@pytest.mark.parametrize("preset", ["model=glat_ctc", "model=cmlm decoder.lengths=1"])
def test_joint_training_leaves_both_decoders_usable(train, tmp_path, preset):
    (tmp_path / "pairs.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in PAIRS.items()) * 4)
    data = [f"data.{split}={tmp_path / 'pairs.tsv'}" for split in ("train", "valid")]
    size = ["model.width=32", "model.feed_forward=32", "model.encoder_layers=1", "model.decoder_layers=1"]
    steps = ["train.max_steps=80", "train.warmup_steps=5", "train.rate=0.02", "model.dropout=0"]
    joint = [*preset.split(), "model.heads.causal.weight=0.5"]
    folder = train(tmp_path / "run", "task=seq2seq", *joint, *data, *size, *steps)
    for options in ({}, {"decoder": "greedy"}):
        outputs = unigen.load(folder, engine="torch", **options).generate(list(PAIRS))
        assert [output.text for output in outputs] == list(PAIRS.values())
