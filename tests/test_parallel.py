"""The one-pass and refinement heads and their searches, against enumeration and plain loops."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from tiny import CODECS, LETTERS, SOURCES, Letters, encode, random_model, search

from unigen.data.batching import collate
from unigen.errors import UserError
from unigen.model import Lesson
from unigen.models.denoising import Exercise, perturbed
from unigen.nn import resampling
from unigen.nn.encoder import Memory
from unigen.nn.noise import Noise
from unigen.nn.transformer import Context
from unigen.nn.weights import borrow_weights, weights_of

LENGTH = {"length": {"ratio": 1.0}}  # so an output has one token more than its source
DAG = {"dag": {"ratio": 3, "extra": 1}}


@pytest.fixture(params=range(3))
def seed(request):
    return request.param


def batch_of(sources, targets):
    rows = [
        {"source": np.array(a), "target": np.array(b, np.int64)}
        for a, b in zip(sources, targets, strict=True)
    ]
    return collate(rows, range(len(rows)), CODECS).map(torch.from_numpy)


def losses(model, progress=0.0, targets=SOURCES):
    found = model(batch_of(SOURCES, targets), Lesson(progress, Noise(0, 0, range(4))))
    return {name: float(loss.total) for name, loss in found.items()}


def graph_of(model, source):
    head = model.heads["dag"]
    canvas = head(encode(model, source))
    return head.output(canvas.states)[0].softmax(1).tolist(), head.links(canvas.states, canvas.lengths)[
        0
    ].tolist()


def paths_of(links):
    """Each path's inner vertices, with the probability of its links."""
    last = len(links) - 1
    inner = (path for n in range(last) for path in itertools.combinations(range(1, last), n))
    return {path: math.prod(links[a][b] for a, b in itertools.pairwise((0, *path, last))) for path in inner}


@pytest.mark.parametrize(("section", "weight"), [({"name": "dag_greedy"}, 0), ({"name": "dag_lookahead"}, 1)])
def test_lookahead_follows_the_best_link_and_token(section, weight, seed):
    model = random_model(DAG, seed)
    for source, output in zip(SOURCES, search(model, **section)[0], strict=True):
        tokens, links = graph_of(model, source)
        gains, vertex, expected = np.array([*map(max, tokens[:-1]), 1]) ** weight, 0, []
        while (vertex := np.argmax(links[vertex] * gains)) < len(links) - 1:
            expected.append(np.argmax(tokens[vertex]))
        assert output == expected


@pytest.mark.parametrize("name", ["dag_viterbi", "dag_joint_viterbi"])
@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_viterbi_finds_the_best_of_all_paths(name, penalty, seed):
    model, sources = random_model(DAG, seed), [[1], [3, 2]]
    for source, output in zip(
        sources, search(model, sources, name=name, length_penalty=penalty)[0], strict=True
    ):
        tokens, links = graph_of(model, source)
        ranks = {
            path: math.log(own * math.prod(max(tokens[at]) for at in path if "joint" in name))
            / (len(path) + 1) ** penalty
            for path, own in paths_of(links).items()
        }
        assert output == [np.argmax(tokens[at]) for at in max(ranks, key=ranks.get)]


def test_an_unbounded_beam_finds_the_likeliest_output_of_a_graph(seed):
    model, found = random_model(DAG, seed), Counter()
    tokens, links = graph_of(model, [1])
    for path, own in paths_of(links).items():
        for ids in itertools.product(LETTERS, repeat=len(path)):
            found[ids] += own * math.prod(tokens[at][token] for at, token in zip(path, ids, strict=True))
    assert found.total() == pytest.approx(1, abs=1e-5)
    ranks = {ids: own ** (len(ids) + 1) ** -1.1 for ids, own in found.items()}
    outputs, result = search(model, [[1], [2, 3]], name="dag_beam", beam_size=300)
    assert tuple(outputs[0]) == max(ranks, key=ranks.get)
    assert float(result.scores[0]) == pytest.approx(max(ranks.values()), rel=1e-4)


@pytest.mark.parametrize("dynamic", [False, True])
def test_crf_decoding_finds_the_best_sequence(dynamic, seed):
    model, sources = random_model({"crf": {"dynamic": dynamic}} | LENGTH, seed), [[1], [3, 2, 2]]
    head = model.heads["crf"]
    for name, weight in head.named_parameters():
        if name.startswith(("leading", "relation")):
            weight.normal_()
    for source, output in zip(sources, search(model, sources, name="crf")[0], strict=True):
        size = len(source) + 1
        masks = torch.full((1, size), Letters.mask)
        states = head.states(masks, torch.tensor([size]), head.condition(encode(model, source)))
        ids = torch.tensor(list(itertools.product(LETTERS, repeat=size)))
        pairs = head.transitions(states.expand(len(ids), -1, -1), ids[..., None]).sum((1, 2, 3))
        assert output == ids[(head.output(states)[0, range(size), ids].sum(1) + pairs).argmax()].tolist()


def repredict(model, source, tokens):
    head = model.heads["masked"]
    states = head.states(
        torch.tensor([tokens]), torch.tensor([len(tokens)]), head.condition(encode(model, source))
    )
    return [side.tolist() for side in head.output(states)[0].softmax(-1).max(-1)]


@pytest.mark.parametrize("inputs", ["mask", "uniform", "soft", "attention", "kernel", "noise"])
def test_one_pass_is_the_argmax_and_rewriting_may_stop_at_a_fixed_point(inputs, seed):
    model = random_model({"masked": {"inputs": inputs, "corruption": "perturb"}} | LENGTH, seed)
    once, rewritten = search(model, name="one_pass")[0], search(model, name="rewrite", iterations=6)
    for source, first, last, passes in zip(SOURCES, once, rewritten[0], rewritten[1].passes, strict=True):
        canvases = [[Letters.mask] * (len(source) + 1)]
        for _ in range(6):
            canvases.append(repredict(model, source, canvases[-1])[1])
        assert (first, last) == (canvases[1], canvases[-1])
        assert passes == next((n for n in range(1, 6) if canvases[n] == canvases[n - 1]), 6)


def test_mask_predict_can_predict_every_position_again(seed):
    model = random_model({"masked": {"ordered": True, "corruption": "correct"}} | LENGTH, seed)
    outputs, _ = search(model, name="mask_predict", rewrite=True, iterations=3, lengths=1)
    for source, output in zip(SOURCES, outputs, strict=True):
        tokens = [Letters.mask] * (len(source) + 1)
        for left in (2, 1, 0):
            confidences, tokens = repredict(model, source, tokens)
            for at in np.argsort(confidences, kind="stable")[: len(tokens) * left // 3]:
                tokens[at] = Letters.mask
        assert output == tokens


def disco_logits(model, source, tokens, sees):
    head = model.heads["disco"]
    context = Context.of(head.condition(encode(model, source)))
    return head.output(head.states(torch.tensor([tokens]), torch.tensor([len(tokens)]), sees[None], context))[
        0
    ]


def test_a_disco_position_never_sees_its_own_token(seed):
    model, everything = random_model({"disco": {}} | LENGTH, seed), torch.ones(4, 4, dtype=torch.bool)
    before, after = (disco_logits(model, [1, 2], [1, own, 3, 1], everything) for own in (2, 3))
    assert [torch.allclose(a, b) for a, b in zip(before, after, strict=True)] == [False, True, False, False]


def test_easy_first_ends_at_sequential_decoding_in_order_of_confidence(seed):
    model = random_model({"disco": {}} | LENGTH, seed)
    for source, output in zip(SOURCES, search(model, name="easy_first", lengths=1)[0], strict=True):
        size = len(source) + 1
        tokens, sees = [Letters.mask] * size, torch.zeros(size, size, dtype=torch.bool)
        for at in disco_logits(model, source, tokens, sees).softmax(1).amax(1).argsort(descending=True):
            tokens[at] = int(disco_logits(model, source, tokens, sees)[at].argmax())
            sees[:, at] = True
        assert output == tokens


def test_the_imputer_commits_its_most_confident_frames_and_in_one_pass_is_ctc(seed):
    model = random_model({"ctc": {"ratio": 2, "extra": 1, "imputing": True}}, seed)
    head = model.heads["ctc"]
    assert search(model, name="imputer", iterations=1)[0] == search(model, name="ctc")[0]
    for source, output in zip(SOURCES, search(model, name="imputer", iterations=3)[0], strict=True):
        memory, path = encode(model, source), {}
        canvas = head.canvas(memory)
        size = int(canvas.lengths)
        for left in (2, 1, 0):
            confidences, ids = head.output(head.decode(canvas, head.read(memory)))[0].softmax(1).max(1)
            for at in sorted(set(range(size)) - {*path}, key=confidences.__getitem__)[size * left // 3 :]:
                path[at], canvas.states[0, at] = int(ids[at]), head.embedding(ids[at])
        assert output == [
            own for own, _ in itertools.groupby(map(path.get, range(size))) if own != Letters.blank
        ]
    with pytest.raises(UserError, match="imputing"):
        search(random_model({"ctc": {"ratio": 2, "extra": 1}}, 0), name="imputer")


@pytest.mark.parametrize(
    ("head", "section"),
    [
        ({"corruption": "all"}, {"name": "mask_predict"}),
        ({}, {"name": "rewrite"}),
        ({}, {"name": "mask_predict", "rewrite": True}),
    ],
)
def test_a_search_that_the_head_was_not_trained_for_is_refused(head, section):
    with pytest.raises(UserError, match="needs training"):
        search(random_model({"masked": head} | LENGTH, 0), **section)


def test_a_length_penalty_changes_the_winner_but_not_its_score():
    model = random_model({"masked": {}} | LENGTH, 0)
    outputs, found = search(model, name="one_pass", lengths=3, length_penalty=9)
    for source, output, score in zip(SOURCES, outputs, found.scores, strict=True):
        confidences, longest = repredict(model, source, [Letters.mask] * (len(source) + 2))
        assert (output, float(score)) == (
            longest,
            pytest.approx(np.exp(np.log(confidences).mean()), rel=1e-4),
        )


def test_a_graph_far_longer_than_its_target_has_a_finite_gradient():
    model = random_model({"dag": {"ratio": 8, "extra": 0}}, 0).requires_grad_()
    model(batch_of([[1] * 70] * 2, [[], [2]]), Lesson(0.0, Noise(0, 0, range(2))))["dag"].total.backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)


def test_a_head_borrows_from_one_head_only():
    donor, model = (
        random_model(heads, seed) for seed, heads in enumerate(({"dag": {}, "masked": {}}, {"causal": {}}))
    )
    weights = {name: own for name, own in weights_of(donor).items() if "masked.stack.layers.1" not in name}
    assert borrow_weights(model, weights) == 1
    torch.testing.assert_close(
        *(own.stack.state_dict() for own in (model.heads["causal"], donor.heads["dag"]))
    )


def test_blanks_from_axe_are_dropped_and_repeats_are_not_merged():
    model = random_model({"masked": {"loss": {"axe": {}}}} | LENGTH, 0)
    written = [repredict(model, source, [Letters.mask] * (len(source) + 1))[1] for source in SOURCES]
    model.embeddings["source"].weight[Letters.blank] = (
        1.001 * model.embeddings["source"].weight[written[3][0]]
    )
    written = [repredict(model, source, [Letters.mask] * (len(source) + 1))[1] for source in SOURCES]
    assert Letters.blank in written[3]
    assert search(model, name="one_pass")[0] == [
        [own for own in row if own != Letters.blank] for row in written
    ]


@pytest.mark.parametrize("head", [{"masked": {"corruption": "all"}}, {"crf": {}}, {"ctc": DAG["dag"]}, DAG])
def test_glancing_and_layerwise_prediction_are_switches_on_every_output(head):
    ((name, options),) = head.items()

    def total(progress, **more):
        return losses(random_model({name: options | more}, 0), progress)[name]

    plain = total(0.0)
    assert total(1.0, glancing=1.0, final_glancing=0.0) == plain
    assert total(0.0, glancing=1.0, final_glancing=0.0) != plain
    assert 0 < total(0.0, layerwise=True, glancing=0.5) < math.inf


def test_glancing_reveals_in_proportion_to_the_mistakes():
    model = random_model({"masked": {"corruption": "all", "glancing": 1.0, "smoothing": 0}} | LENGTH, 0)
    guessed = search(model, name="one_pass")[0]
    plain = random_model({"masked": {"corruption": "all", "smoothing": 0}} | LENGTH, 0)
    assert losses(model, targets=guessed) == losses(plain, targets=guessed)
    assert losses(model, targets=[[own % 3 + 1 for own in row] for row in guessed])["masked"] == 0


def test_perturbing_touches_about_a_third_of_a_target_and_never_its_padding():
    head, target = (
        random_model({"masked": {}}, 0).heads["masked"],
        batch_of(SOURCES * 200, SOURCES * 200)["target"],
    )
    exercise = Exercise(head, [], target, Lesson(0.0, Noise(0, 0, range(800))))
    tokens = perturbed(exercise)
    assert torch.equal(tokens == Letters.pad, ~exercise.real)
    assert 0.15 < (tokens != target.values)[exercise.real].float().mean() < 0.4


def test_copies_at_the_source_length_are_the_source_and_mixes_sum_to_one():
    lengths = torch.tensor([5, 3, 1])
    source = Memory(torch.eye(5).expand(3, 5, 5).contiguous(), lengths)
    real = source.visible[:, 0]
    assert torch.equal(resampling.uniform_copy(source, lengths, 5)[real], source.states[real])
    assert resampling.uniform_copy(source, torch.tensor([3, 6, 2]), 6).argmax(2)[1].tolist() == [
        0,
        0,
        1,
        1,
        2,
        2,
    ]
    for copy in (resampling.soft_copy, resampling.kernel_copy):
        weights = copy(source, lengths, 5)
        assert torch.equal(weights.argmax(2)[real], source.states.argmax(2)[real])
        torch.testing.assert_close((weights * source.visible).sum(2), torch.ones(3, 5))


@pytest.mark.parametrize("kind", ["count", "ratio", "class", "offset", "token"])
def test_every_length_model_learns_a_rule(kind):
    model, targets = (
        random_model({"masked": {}, "length": {"kind": kind}}, 0),
        [row * 2 + [1] for row in SOURCES],
    )
    head, batch = model.heads["length"].requires_grad_(), batch_of(SOURCES, targets)
    head.fit([(model.frames(batch), batch)])
    memory = model.encode(batch["source"].values, batch["source"].lengths)
    if weights := list(head.parameters()):
        optimizer = torch.optim.Adam(weights, 0.05)
        for _ in range(150):
            optimizer.zero_grad()
            head.loss(memory, batch, None).total.backward()
            optimizer.step()
    assert [len(row) for row in search(model, name="one_pass")[0]] == [len(row) for row in targets]


def test_a_length_beyond_the_classes_is_counted_and_not_clamped():
    model, batch = (
        random_model({"length": {"kind": "class", "classes": 6, "ratio": 1}}, 0),
        batch_of(SOURCES, SOURCES),
    )
    loss = model(batch, None)["length"]
    assert (loss.unaligned, float(loss.total)) == (1, pytest.approx(8 * math.log(6)))
