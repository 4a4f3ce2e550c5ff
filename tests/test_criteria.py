"""Each loss against enumeration, on a padded batch of tiny random rows in float64."""

import itertools
import math
from collections import Counter
from dataclasses import replace

import pytest
import torch

from unigen import plugins
from unigen.errors import UserError
from unigen.losses.choice import Objective, apply_losses
from unigen.losses.predictions import Chain, Frames, Graph, Positions
from unigen.model import Lesson
from unigen.nn.layers import within
from unigen.nn.noise import Noise
from unigen.nn.vocabulary import Embedding, OutputLayer
from unigen.streams import Stream

BLANK, SYMBOLS = 0, range(3)
TARGETS = [[1, 2, 1, 2], [2, 2, 1], [1, 1], [2], []]
SIZES = {"frames": [5, 5, 4, 3, 2], "graph": [6, 6, 5, 4, 3]}


def stream(rows):
    width = max(map(len, rows))
    values = torch.tensor([row + [1] * (width - len(row)) for row in rows])
    return Stream("tokens", values, torch.tensor([len(row) for row in rows]))


def predict(kind, seed, states=None, pairs=None):
    """`pairs` are a graph's link scores, or a chain's transition scores."""
    torch.manual_seed(seed)
    target = stream(TARGETS)
    output = OutputLayer(Embedding(3, 3), forbidden=[]).double()
    lengths = torch.tensor(SIZES[kind]) if kind in SIZES else target.lengths
    drawn = 2 * torch.randn(5, int(lengths.max()), 3).double(), torch.randn(5, 6, 6).double()
    states, pairs = drawn if states is None else (states, pairs)
    common = {"states": states, "lengths": lengths, "output": output, "blank": BLANK, "target": target}
    if kind == "frames":
        return Frames(**common)
    if kind == "graph":
        allowed = torch.ones(6, 6).triu(1).bool() & within(lengths, 6)[:, None]
        return Graph(links=pairs.masked_fill(~allowed, -1e9).softmax(2) * allowed, **common)
    common["hidden"] = within(lengths, 4)
    if kind == "positions":
        return Positions(**common)

    def transitions(_, ids):
        return pairs[0][ids[:, :-1, :, None], ids[:, 1:, None]]

    return Chain(transitions=transitions, candidates=3, **common)


def loss(name, prediction, progress=1.0, **options):
    return plugins.create("loss", {"name": name, **options})(
        prediction, Lesson(progress, Noise(0, 0, range(5)))
    )


def rows(prediction):
    """Each row's number, log-probabilities [position][symbol], and target."""
    table = prediction.logits.log_softmax(2).tolist()
    return [(row, table[row][: prediction.lengths[row]], TARGETS[row]) for row in range(5)]


def outputs(prediction, row, table):
    """The probability of every output."""
    found = Counter()
    if prediction.kind == "graph":
        for path in graph_paths(len(table)):
            links = math.prod(prediction.links[row, a, b].item() for a, b in itertools.pairwise(path))
            for ids in itertools.product(SYMBOLS, repeat=len(path) - 2):
                found[ids] += links * math.exp(
                    sum(table[at][own] for at, own in zip(path[1:], ids, strict=False))
                )
        return found
    for ids in itertools.product(SYMBOLS, repeat=len(table)):
        collapsed = tuple(own for own, _ in itertools.groupby(ids) if own != BLANK)
        found[collapsed if prediction.kind == "frames" else ids] += math.exp(
            sum(map(list.__getitem__, table, ids, strict=True))
        )
    return found


def graph_paths(size):
    inner = range(1, size - 1)
    return [(0, *path, size - 1) for n in range(size - 1) for path in itertools.combinations(inner, n)]


def ngrams(ids, n):
    return Counter(tuple(ids[at : at + n]) for at in range(len(ids) - n + 1))


def expected_ngrams(found, n):
    counts = Counter()
    for ids, probability in found.items():
        counts.update({gram: probability * count for gram, count in ngrams(ids, n).items()})
    return counts


def placed(table, target, position, start, n):
    return sum(table[position + k][target[start + k]] for k in range(n)) / n


def close(actual, expected):
    assert actual.tolist() == pytest.approx(expected, abs=1e-8)


def unless_short(expected, prediction, n):
    """A target with no n-gram has its likelihood."""
    rest = prediction.negative_log_likelihood().tolist()
    return [own if len(row) >= n else other for own, other, row in zip(expected, rest, TARGETS, strict=True)]


@pytest.fixture(params=range(3))
def seed(request):
    return request.param


@pytest.mark.parametrize(("name", "kind"), [("ce", "positions"), ("ctc", "frames"), ("dag", "graph")])
def test_a_likelihood_sums_every_way_to_write_the_target(name, kind, seed):
    prediction = predict(kind, seed)
    found = [outputs(prediction, row, table) for row, table, _ in rows(prediction)]
    assert [own.total() for own in found] == pytest.approx([1] * 5)
    expected = [-math.log(own[tuple(target)]) for own, target in zip(found, TARGETS, strict=True)]
    close(loss(name, prediction), expected)
    close(prediction.negative_log_likelihood(), expected)


def test_a_graph_aligns_by_its_best_path_and_keeps_revealed_vertices_to_their_tokens(seed):
    prediction = predict("graph", seed)
    alignment = prediction.best_alignment()
    revealed = (alignment.nodes >= 0) & (torch.rand(5, 6) < 0.5)
    expected = []
    for row, table, target in rows(prediction):
        paths = [path for path in graph_paths(len(table)) if len(path) == len(target) + 2]

        def probability(path, given, row=row, table=table, target=target):
            links = math.prod(prediction.links[row, a, b].item() for a, b in itertools.pairwise(path))
            return links * math.prod(
                alignment.nodes[row, at].item() == n if given[at] else math.exp(table[at][target[n]])
                for n, at in enumerate(path[1:-1])
            )

        best = max(paths, key=lambda path: probability(path, [False] * 6))[1:-1]
        assert alignment.nodes[row].tolist() == [best.index(at) if at in best else -1 for at in range(6)]
        assert alignment.tokens[row, list(best)].tolist() == target
        expected.append(-math.log(sum(probability(path, revealed[row]) for path in paths)))
    close(loss("dag", prediction.given(alignment, revealed)), expected)


def test_a_crf_normalises_over_every_sequence_and_pruning_only_lowers_that(seed):
    prediction = predict("chain", seed)
    pairs = prediction.transitions(None, torch.arange(3).expand(1, 2, 3))[0, 0].tolist()
    expected = []
    for _, table, target in rows(prediction):

        def score(ids, table=table):
            return sum(map(list.__getitem__, table, ids, strict=True)) + sum(
                pairs[a][b] for a, b in itertools.pairwise(ids)
            )

        everything = itertools.product(SYMBOLS, repeat=len(target))
        expected.append(math.log(sum(math.exp(score(ids)) for ids in everything)) - score(target))
    close(loss("crf", prediction), expected)
    pruned = loss("crf", replace(prediction, candidates=2))
    assert ((pruned >= 0) & (pruned <= torch.tensor(expected).double() + 1e-6)).all()


@pytest.mark.parametrize("penalty", [1.0, 3.0])
def test_axe_is_the_cheapest_sequence_of_operations(penalty, seed):
    def costs(table, target, written=0, used=0):
        if (written, used) == (len(target), len(table)):
            yield 0
        moves = []
        if used < len(table):
            moves.append((0, 1, -table[used][BLANK]))
        if written < len(target):
            moves.append((1, 0, -penalty * table[max(used - 1, 0)][target[written]]))
        if written < len(target) and used < len(table):
            moves.append((1, 1, -table[used][target[written]]))
        for tokens, positions, cost in moves:
            yield from (cost + rest for rest in costs(table, target, written + tokens, used + positions))

    prediction = predict("positions", seed)
    close(loss("axe", prediction, skip_penalty=penalty), [min(costs(*row[1:])) for row in rows(prediction)])


@pytest.mark.parametrize(("name", "n"), [("oaxe", 1), ("ngram_oaxe", 2)])
@pytest.mark.parametrize("truncation", [0.0, 0.4])
def test_oaxe_is_the_cheapest_order_without_its_doubtful_matches(name, n, truncation, seed):
    prediction, expected = predict("positions", seed), []
    for _, table, target in rows(prediction):
        orders = itertools.permutations(range(len(target) - n + 1))
        best = max(
            ([placed(table, target, *pair, n) for pair in enumerate(order)] for order in orders), key=sum
        )
        expected.append(-sum(score for score in best if math.exp(score) >= truncation))
    close(loss(name, prediction, truncation=truncation), unless_short(expected, prediction, n))


@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_bon_is_half_the_distance_between_the_bags(n, seed):
    prediction, expected = predict("positions", seed), []
    for row, table, target in rows(prediction):
        ours, theirs = expected_ngrams(outputs(prediction, row, table), n), ngrams(target, n)
        expected.append(sum(abs(ours[gram] - theirs[gram]) for gram in ours) / 2)
    close(loss("bon", prediction, n=n), unless_short(expected, prediction, n))


@pytest.mark.parametrize("n", [1, 2, 4])
def test_eisl_without_noise_is_a_double_loop(n, seed):
    prediction, expected = predict("positions", seed), []
    for _, table, target in rows(prediction):
        places, total = range(len(target) - n + 1), 0
        for start in places:
            scores = [placed(table, target, position, start, n) for position in places]
            total -= sum(own * math.exp(own) for own in scores) / sum(map(math.exp, scores)) / len(places)
        expected.append(total * len(target))
    close(loss("eisl", prediction, n=[n], gumbel=False), unless_short(expected, prediction, n))


def test_nmla_is_the_f1_of_expected_bigrams(seed):
    prediction, expected = predict("frames", seed), []
    for row, table, target in rows(prediction):
        found = outputs(prediction, row, table)
        matches = (expected_ngrams(found, 2) & ngrams(target, 2)).total()
        length = sum(len(ids) * probability for ids, probability in found.items())
        expected.append(len(target) * (1 - 2 * matches / max(1, len(target) + length - 2)))
    close(loss("nmla", prediction), unless_short(expected, prediction, 2))


def test_fuzzy_alignment_is_the_precision_of_expected_bigrams(seed):
    prediction, expected = predict("graph", seed), []
    for row, table, target in rows(prediction):
        counts = expected_ngrams(
            {("<", *ids, ">"): p for ids, p in outputs(prediction, row, table).items()}, 2
        )
        precision = (counts & ngrams(["<", *target, ">"], 2)).total() / counts.total()
        penalty = min(1, math.exp(1 - (len(target) + 2) / (counts.total() + 1)))
        expected.append(len(target) * (1 - penalty * precision))
    close(loss("fuzzy", prediction), expected)


def test_coco_matches_tokens_to_frames_and_splits_the_gaps(seed):
    prediction, expected = predict("frames", seed), []
    for _, table, target in rows(prediction):

        def score(frames, token, table=table):
            return sum(table[frame][token] for frame in frames)

        matchings = (
            sorted(zip(own, target, strict=True))
            for own in itertools.permutations(range(len(table)), len(target))
        )
        best = max(matchings, key=lambda pairs: sum(score([at], own) for at, own in pairs)) or [(0, BLANK)]
        total = score(range(best[0][0]), best[0][1]) + score(range(best[-1][0], len(table)), best[-1][1])
        for (left, first), (right, second) in itertools.pairwise(best):
            cuts = range(left + 1, right + 1)
            total += max(score(range(left, cut), first) + score(range(cut, right), second) for cut in cuts)
        expected.append(-total)
    close(loss("coco", prediction, ctc_share=0), expected)
    close(loss("coco", prediction, ctc_share=1), loss("ctc", prediction).tolist())


def test_ddrs_goes_from_the_mean_to_the_easiest_reference_and_skips_one_that_cannot_fit(seed):
    prediction, other = predict("frames", seed), stream([[2], [1, 2], [1, 2, 1], [], [2, 1]])
    each = torch.stack([loss("ctc", prediction), loss("ctc", replace(prediction, target=other))])
    several = replace(prediction, others=[stream([[1, 1, 1, 1]] * 5), other])
    for progress, expected in ((0, each.mean(0)), (2 / 3, -(-each).logsumexp(0)), (1, each.amin(0))):
        close(loss("ddrs", several, progress), expected.tolist())
        close(loss("ddrs", prediction, progress), each[0].tolist())


def test_revealed_positions_carry_no_loss(seed):
    prediction = predict("positions", seed)
    everything = prediction.given(prediction.best_alignment(), prediction.real)
    for name in ("ce", "axe", "oaxe", "ngram_oaxe", "bon"):
        close(loss(name, everything), [0] * 5)


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, kind) for name in plugins.names("loss") for kind in plugins.find("loss", name).reads],
)
def test_gradients_match_finite_differences(name, kind):
    inputs = [predict(kind, 0).states.requires_grad_(), torch.randn(5, 6, 6).double().requires_grad_()]
    assert torch.autograd.gradcheck(lambda *own: loss(name, predict(kind, 0, *own)), inputs, fast_mode=True)


def test_losses_mix_by_weight_and_the_usual_one_stands_in_until_they_start():
    prediction = predict("positions", 0)
    mix = Objective("positions", {"bon": {"weight": 0.9}, "axe": {"weight": 0.1, "start": 0.8}}, {"ce": {}})
    ce, bon, axe = (loss(name, prediction) for name in ("ce", "bon", "axe"))
    for progress, expected in ((0.1, ce), (0.5, 0.9 * bon), (0.9, 0.9 * bon + 0.1 * axe)):
        close(mix(prediction, Lesson(progress, None)), expected.tolist())


def test_each_head_gets_the_losses_that_apply_to_it():
    heads = apply_losses({"ctc": {}, "masked": {}, "length": {}}, {"nmla": {}, "ce": {}, "bon": {"n": "3"}})
    assert [list(head.get("loss", ())) for head in heads.values()] == [["nmla"], ["ce", "bon"], []]
    with pytest.raises(UserError, match=r"'oaxe' does not apply.*coco, ctc, ddrs, nmla"):
        apply_losses({"ctc": {}}, {"oaxe": {}})
