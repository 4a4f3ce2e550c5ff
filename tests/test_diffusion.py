"""The diffusion heads and searches against their oracles, on tiny random networks."""

import itertools
import math

import numpy as np
import pytest
import sacrebleu
import torch
from tiny import CODECS, LETTERS, SOURCES, encode, random_model, search

from unigen.config import build
from unigen.decoders.choosing import drawn
from unigen.decoders.consensus import agreement
from unigen.decoders.denoising import point_pull, posterior_moves, posterior_weights
from unigen.decoders.sampling import CHOICES, Draw, draw_tokens
from unigen.derived.attributes import Attributes
from unigen.metrics.ngrams import SelfBleu
from unigen.model import Lesson, Model
from unigen.nn.encoder import Memory
from unigen.nn.noise import Noise
from unigen.schedules import variance_at
from unigen.streams import Batch, Stream

CODEC, TARGET = CODECS["target"], [2, 1, 3]
LENGTH = {"length": {"kind": "ratio", "ratio": 1.0, "intercept": 3.0}}


def mean_bound(model, head, rows=6000):
    states, lengths, *_ = encode(model, SOURCES[1])
    memory = Memory(states.expand(rows, -1, -1), lengths.expand(rows))
    target = Stream("tokens", torch.tensor([TARGET] * rows), torch.tensor([len(TARGET)] * rows))
    batch, lesson = Batch({"target": target}, tuple(range(rows))), Lesson(0.0, Noise(0, 0, range(rows)))
    bounds = model.heads[head].bound(memory, batch, lesson)
    return pytest.approx(float(bounds.mean()), abs=4 * float(bounds.std()) / rows**0.5 + 1e-4), (
        memory,
        batch,
    )


def test_the_masked_bound_is_the_likelihood_averaged_over_all_orders():
    model = random_model({"masked": {"name": "absorbing"}}, 0)
    head = model.heads["masked"]
    condition, total = head.condition(encode(model, SOURCES[1])), 0.0
    for order in itertools.permutations(range(3)):
        tokens = torch.full((1, 3), CODEC.mask)
        for place in order:
            logs = head.output(head.states(tokens, torch.tensor([3]), condition)).log_softmax(dim=2)
            total -= float(logs[0, place, TARGET[place]]) / 6
            tokens[0, place] = TARGET[place]
    bound, (memory, batch) = mean_bound(model, "masked")
    assert total == bound
    assert float(head.loss(memory, batch, Lesson(0.0, Noise(0, 0, batch.rows))).total) / len(batch) == bound


def stepwise(head, context, blocks):
    """The states of the last block, through the cache."""
    cache, offset = [], -1
    for block in [[CODEC.start], *blocks]:
        states, cache = head.step(torch.tensor([block]), torch.tensor([offset]), context, cache)
        offset += len(block)
    return states


def test_a_block_reads_from_its_cache_exactly_what_training_showed_it():
    model = random_model({"blocks": {"size": 2, "spare": 4}}, 1)
    head, clean, noisy = model.heads["blocks"], [1, 2, 3, 3, 2, 1], [0, 2, 0, 0, 2, 0]
    context = head.read(encode(model, SOURCES[1]))
    forced = head.forced_states(torch.tensor([clean]), torch.tensor([noisy]), context)
    for first in (0, 2, 4):
        blocks = [*(clean[at : at + 2] for at in range(0, first, 2)), noisy[first : first + 2]]
        torch.testing.assert_close(
            stepwise(head, context, blocks), forced[:, first : first + 2], atol=1e-4, rtol=0
        )


def test_blocks_of_one_are_left_to_right():
    model = random_model({"blocks": {"size": 1, "spare": 4}}, 2)
    head = model.heads["blocks"]

    def following(source, prefix):
        blocks = [*([token] for token in prefix), [CODEC.mask]]
        return head.output(stepwise(head, head.read(encode(model, source)), blocks))[0, 0].log_softmax(dim=0)

    ended = [*TARGET, CODEC.end]
    exact = -sum(float(following(SOURCES[1], ended[:at])[token]) for at, token in enumerate(ended))
    assert exact == mean_bound(model, "blocks", rows=4)[0]
    for source, output in zip(SOURCES, search(model, name="blocks")[0], strict=True):
        assert [int(following(source, output[:at]).argmax()) for at in range(len(output))] == output


def chain(head, steps):
    """The matrices of one step and of all steps so far, for each time."""
    size = len(head.chances)
    keeping = lambda share: share * torch.eye(size) + (1 - share) * head.chances.expand(size, -1)  # noqa: E731
    single = [keeping(1 - 1 / (steps - step)) for step in range(steps)]
    return single, list(itertools.accumulate(single, torch.matmul, initial=torch.eye(size)))


@pytest.mark.parametrize("noise", ["uniform", "absorbing"])
def test_d3pm_steps_back_as_its_transition_matrices_say(noise):
    head = random_model({"d3pm": {"noise": noise, "steps": 5}}, 0).heads["d3pm"]
    single, so_far = chain(head, 5)
    for step, clean, shown in itertools.product(range(1, 6), LETTERS, (CODEC.mask, *LETTERS)):
        if so_far[step][clean, shown] < 1e-6:
            continue
        expected = so_far[step - 1][clean] * single[step - 1][:, shown] / so_far[step][clean, shown]
        one_hot = torch.eye(len(head.chances))[[clean]]
        found = head._back(one_hot, torch.tensor([[shown]]), torch.tensor([[step / 5]]))[0]
        torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)

        chance = head.chances[[shown]].numpy()
        moves = posterior_moves(np.array([clean == shown]), chance, step / 5, (step - 1) / 5)[0].tolist()
        mixed = moves[0] * torch.eye(len(expected))[shown] + moves[1] * one_hot[0] + moves[2] * head.chances
        torch.testing.assert_close(mixed / sum(moves), expected, atol=1e-5, rtol=0)


def test_the_d3pm_bound_is_above_the_enumerated_negative_log_likelihood():
    model = random_model({"d3pm": {"steps": 3}}, 3)
    head, texts = model.heads["d3pm"], torch.tensor(list(itertools.product(LETTERS, repeat=3)))
    condition = [array.expand(27, -1, -1) for array in head.condition(encode(model, SOURCES[1]))]
    shares = torch.full((27,), 1 / 27)
    for time in (1, 2 / 3, 1 / 3):
        clean = head.logits(texts, torch.full((27,), 3), torch.full((27,), time), torch.arange(81), condition)
        back = head._back(clean.softmax(dim=1), texts.reshape(-1, 1), torch.full((81, 1), time)).view(
            27, 3, -1
        )
        shares = shares @ math.prod(back[:, place, texts[:, place]] for place in range(3))
    assert float(shares.sum()) == pytest.approx(1, abs=1e-4)
    assert mean_bound(model, "d3pm")[0].expected > -math.log(shares[texts.tolist().index(TARGET)])


@pytest.mark.parametrize(("time", "earlier"), [(1.0, 0.9), (0.7, 0.2), (0.1, 0.0)])
def test_a_gaussian_step_back_keeps_the_forward_marginals(time, earlier):
    to_clean, to_noisy, variance = posterior_weights(time, earlier)
    now, before = min(variance_at(time), 1), variance_at(earlier)
    assert to_clean + to_noisy * (1 - now) ** 0.5 == pytest.approx((1 - before) ** 0.5)
    assert to_noisy**2 * now + variance == pytest.approx(before)


def test_the_gaussian_bound_is_tight_for_the_ideal_denoiser_of_independent_tokens():
    model = random_model({"gaussian": {"dimensions": 4}}, 0)
    head, shares = model.heads["gaussian"], torch.tensor([0.6, 0.3, 0.1])
    head.output.weight = torch.nn.Parameter(torch.zeros_like(head.output.weight), requires_grad=False)
    head.output.bias[list(LETTERS)] = shares.log()
    head.directions.weight[list(LETTERS)] = torch.eye(4)[:3]
    assert -float(shares.log().sum()) == mean_bound(model, "gaussian", rows=20_000)[0]


@pytest.mark.parametrize(
    ("head", "decoder"),
    [
        ({"gaussian": {}}, {"name": "gaussian"}),
        ({"gaussian": {"name": "joined_gaussian"}}, {"name": "gaussian", "clamp": False, "samples": 3}),
        ({"d3pm": {}}, {"name": "posterior"}),
        ({"d3pm": {"noise": "absorbing"}}, {"name": "posterior"}),
    ],
)
def test_a_perfect_denoiser_returns_its_target(head, decoder):
    model = random_model(head | LENGTH, 0)
    own, wanted = model.heads[next(iter(head))], torch.tensor([1, 3, 2, 2, 1, 3])

    def logits(*inputs):
        rows = 50.0 * torch.eye(own.embedding.num_embeddings)[wanted].expand(len(inputs[0]), -1, -1)
        return rows if "gaussian" in head else rows.flatten(0, 1)[inputs[3]]

    own.logits = logits
    assert search(model, [[1, 1]], iterations=5, **decoder)[0] == [wanted.tolist()]


def test_diffuseq_shows_every_step_the_same_clean_source():
    model, seen = random_model({"gaussian": {"name": "joined_gaussian"}} | LENGTH, 0), []
    model.heads["gaussian"].stack.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    search(model, [[1, 2]], name="gaussian", iterations=3)
    assert [torch.equal(step[:, :3], seen[0][:, :3]) for step in seen] == [True] * 3
    assert not torch.equal(seen[1][:, 3:], seen[0][:, 3:])


@pytest.mark.parametrize(
    "options",
    [{"threshold": 1.5}, {"threshold": 0.5}, {"iterations": 3}, {"order": "schedule", "iterations": 4}],
)
def test_unmasking_never_changes_a_token_and_opens_what_its_order_says(options):
    model, steps = random_model({"masked": {"name": "absorbing"}} | LENGTH, 4), []
    head, source = model.heads["masked"], SOURCES[1]
    record = lambda _, canvas: steps.append(canvas.values[0])  # noqa: E731
    (output,), found = search(model, [source], record, name="unmask", **options)
    assert found.passes == len(steps) <= options.get("iterations", 9)
    assert steps[-1].tolist() == output
    for before, after in itertools.pairwise([torch.full((9,), CODEC.mask), *steps]):
        states = head.states(before[None], torch.tensor([9]), head.condition(encode(model, source)))
        surest, ids = head.output(states)[0].softmax(dim=1).max(dim=1)
        masked = before == CODEC.mask
        opened = masked & (after != CODEC.mask)
        assert torch.equal(after, ids.where(opened, before))
        if "threshold" in options:
            assert torch.equal(opened, masked & (surest >= min(options["threshold"], surest[masked].max())))
        elif "order" not in options:
            assert set(opened.nonzero()[:, 0].tolist()) == set((surest * masked).topk(3).indices.tolist())


@pytest.mark.parametrize(("temperature", "top_p"), [(1.0, 1.0), (0.5, 1.0), (1.0, 0.7), (2.0, 0.01)])
def test_draws_follow_the_tempered_nucleus(temperature, top_p):
    shares = np.array([0.05, 0.5, 0.15, 0.3])
    tempered = shares ** (1 / temperature) / (shares ** (1 / temperature)).sum()
    kept = tempered * np.array([tempered[tempered > own].sum() < top_p for own in tempered])
    logits = np.tile(np.log(shares, dtype=np.float32), (20_000, 1))
    ids = drawn(logits, Draw((), temperature, top_p), np.random.default_rng(0))
    assert np.bincount(ids, minlength=4) / len(ids) == pytest.approx(kept / kept.sum(), abs=0.012)


def test_top_p_also_limits_a_draw_inside_a_stage():
    logits = torch.tensor([0.5, 0.3, *[0.2 / CHOICES] * CHOICES]).log().expand(500, -1)
    noise = torch.from_numpy(np.random.default_rng(0).gumbel(size=(500, CHOICES + 2))).float()
    noise[:, -2:] = torch.tensor([0, 1 - 0.7])
    assert set(draw_tokens(logits, noise)[0].tolist()) == {0, 1}


def test_the_guidance_gradient_equals_autograd():
    torch.manual_seed(0)
    codecs = {"target": CODEC, "attributes": Attributes(["a:x", "a:y", "b:x"])}
    options = {"name": "all", "heads": {"attributes": {}, "gaussian": {}}, "width": 16, "feed_forward": 16}
    model = Model(build(Model.Config, options), codecs).eval()
    head, classifier = model.heads["gaussian"], model.heads["attributes"]
    latents, lengths, times = (
        torch.randn(2, 6, 16, requires_grad=True),
        torch.tensor([6, 4]),
        torch.tensor([0.8, 0.6]),
    )
    wanted = torch.tensor([[0.0, 2.0, 2.0], [1.0, 0.0, 0.0]])
    vectors = head.beliefs(head.evidence(latents, times)) @ classifier.table
    (classifier.log_probabilities(vectors, lengths) * wanted).sum().backward()
    (found,) = point_pull(model, latents, torch.full((2, 6), CODEC.mask), lengths, times, wanted)
    assert latents.grad[0].abs().max() > 0.01
    for row, length in enumerate(lengths):
        torch.testing.assert_close(found[row, :length], latents.grad[row, :length], atol=1e-4, rtol=1e-3)


def test_the_consensus_is_the_candidate_most_like_the_others():
    candidates = [[7, 8, 9], [1, 2, 3, 4, 6], [1, 2, 3, 4, 5], [0, 2, 3, 4, 5], []]
    assert agreement(candidates).argmax() == 2
    assert agreement([[1, 2, 3]] * 3).tolist() == pytest.approx([1, 1, 1])
    assert agreement([[1, 2]]).argmax() == 0


def test_self_bleu_is_the_mean_sentence_bleu_against_all_the_others():
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(list("abcd"), random.integers(2, 12))) for _ in range(12)]
    scores = [sacrebleu.sentence_bleu(text, texts[:n] + texts[n + 1 :]).score for n, text in enumerate(texts)]
    assert SelfBleu()(texts, [])["self_bleu"] == pytest.approx(np.mean(scores))
