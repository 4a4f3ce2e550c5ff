"""The latent-plan methods against their oracles, on tiny random networks."""

from itertools import batched, groupby

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from unigen.codecs.text import TextCodec
from unigen.config import build
from unigen.data.batching import collate
from unigen.data.parses import read_parses
from unigen.decoder_choice import create_decoder
from unigen.decoders.consensus import agreement
from unigen.engines.eager import EagerEngine
from unigen.errors import UserError
from unigen.model import Lesson, Model
from unigen.models.chunkers import MarkerChunker, ParseChunker
from unigen.models.latent import Gaussian
from unigen.nn.noise import Noise
from unigen.nn.quantiser import SlicedQuantiser
from unigen.nn.weights import load_weights, weights_of
from unigen.training.gradient import accumulate

TEXTS = ["the dog sees the cat", "a cat sleeps in the sun.", "the cat", "the old dog sees a cat in the sun."]
PARSE = "(ROOT (S (NP-SBJ (DT the) (NN dog)) (VP (VBZ sees) (NP (DT the) (NN cat)))))"
CTC = {"ratio": 3, "extra": 0, "upsampling": "kernel"}
LANMT = {"latent": {}, "masked": {"inputs": "kernel", "corruption": "all"}, "length": {"kind": "offset"}}
PLANS = {
    "chunks": {"plan": {"name": "chunks", "markers": 2, "longest": 3}, "fill": {}},
    "codes": {"plan": {"name": "codes", "compression": 2, "codes": 5}, "fill": {}},
}


@pytest.fixture(scope="module")
def codec():
    codec = TextCodec(400, 100)
    codec.fit(TEXTS)
    return codec


def batch_of(codec, texts=TEXTS, names=("source", "target"), first=0):
    rows = [dict.fromkeys(names, codec.encode(text)) for text in texts]
    return collate(rows, range(first, first + len(rows)), dict.fromkeys(names, codec))


def model_of(codec, heads, *, fit=True, shaken=False):
    torch.manual_seed(0)
    options = {"name": "test", "heads": heads, "width": 16, "feed_forward": 16, "encoder_layers": 1}
    model = Model(build(Model.Config, options), dict.fromkeys(("source", "target"), codec)).eval()
    batch = batch_of(codec).map(torch.from_numpy)
    for head in model.heads.values() if fit else ():
        head.fit(iter([(model.frames(batch), batch)]))
    for weight in model.parameters() if shaken else ():  # layers that start at zero would hide a fault
        weight.data += 0.3 * torch.randn_like(weight)
    return model


def losses(model, codec, progress=0.0, texts=TEXTS):
    batch = batch_of(codec, texts).map(torch.from_numpy)
    return model(batch, Lesson(progress, Noise(0, 0, batch.rows)))


def search(model, codec, texts=TEXTS, trace=None, **section):
    """The batch has no target, so no search can read one."""
    engine = EagerEngine(model)
    decoder = create_decoder(section, model.fitted_heads(), dict.fromkeys(("source", "target"), codec))
    found = decoder.search(engine, batch_of(codec, texts, ["source"]).map(engine.array), trace)
    target = found.streams["target"]
    return [ids[:length].tolist() for ids, length in zip(target.values, target.lengths, strict=True)], found


def source_of(codec, text):
    ids = torch.from_numpy(codec.encode(text))[None]
    return ids, torch.tensor([ids.shape[1]])


def test_the_divergence_is_that_of_torch_distributions():
    values = torch.randn(4, 2, 3, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def divergence(values):
        return Gaussian(*values[:2]).divergence(Gaussian(*values[2:]))

    expected = kl_divergence(Normal(values[0], values[1].exp()), Normal(values[2], values[3].exp()))
    torch.testing.assert_close(divergence(values), expected.sum(-1))
    assert torch.autograd.gradcheck(divergence, values.requires_grad_(), fast_mode=True)


def test_samples_have_the_mean_and_the_scale():
    shape = (4, 500, 8)
    samples = Gaussian(torch.full(shape, 3.0), torch.full(shape, 2.0).log()).sample(Noise(0, 0, range(4)))
    assert (samples.mean().item(), samples.std().item()) == pytest.approx((3, 2), abs=0.05)


def test_divergence_within_the_budget_has_no_gradient(codec):
    model = model_of(codec, {"latent": {"budget": 100.0}, "ctc": CTC})
    assert [model.heads["latent"].budget_at(at) for at in (0, 0.1, 0.3, 0.5, 1)] == pytest.approx(
        [100, 100, 50, 0, 0]
    )
    weight = model.heads["latent"].mean_change.weight
    free, charged = (
        torch.autograd.grad(losses(model, codec, at)["latent"].total, weight)[0] for at in (0, 1)
    )
    assert not free.any()
    assert charged.any()


def test_a_zero_projection_leaves_the_plain_ctc_loss(codec):
    model, plain = model_of(codec, {"latent": {}, "ctc": CTC}), model_of(codec, {"ctc": CTC})
    load_weights(plain, {name: weight for name, weight in weights_of(model).items() if "latent" not in name})
    assert losses(model, codec)["ctc"].total == losses(plain, codec)["ctc"].total
    torch.nn.init.normal_(model.heads["latent"].project.weight)
    assert losses(model, codec)["ctc"].total != losses(plain, codec)["ctc"].total


@torch.no_grad()
def test_delta_inference_equals_a_loop_over_rows_and_lengths(codec):
    model = model_of(codec, LANMT, shaken=True)
    latent, masked = model.heads["latent"], model.heads["masked"]

    def write(memory, rank):
        scores, first = model.heads["length"].scores(memory)
        ranked = (scores[0].argsort(descending=True, stable=True) + first).tolist()
        length = ranked[0] and [length for length in ranked if length][rank]
        tokens = torch.full((1, length), codec.mask)
        logits = masked.output(masked.states(tokens, torch.tensor([length]), masked.condition(memory)))
        return logits[0].argmax(-1).tolist(), logits.log_softmax(-1).amax(-1).mean().item()

    def candidate(text, rank):
        memory = model.encoder(*source_of(codec, text), None)
        ids, score = write(latent.annotate(memory), rank)
        for _ in range(3):
            ids, score = write(latent.explain(memory, torch.tensor([ids]), torch.tensor([len(ids)])), 0)
        return score, ids

    model.heads["length"].classify.weight *= 0.2  # keeps the lengths short
    best = [max(candidate(text, rank) for rank in range(2)) for text in TEXTS]
    outputs, found = search(model, codec, name="delta", lengths=2, refinements=3)
    assert outputs == [ids for _, ids in best]
    assert found.scores.log().tolist() == pytest.approx([score for score, _ in best], abs=1e-4)
    unrefined = search(model, codec, name="delta", lengths=2, refinements=0)[0]
    assert unrefined == search(model, codec, name="one_pass", lengths=2)[0] != outputs


def test_delta_inference_traces_the_length_that_wins(codec):
    model, last = model_of(codec, LANMT, shaken=True), {}

    def trace(rows, canvas):
        last.update(
            (row, canvas.values[at, : canvas.lengths[at]].tolist()) for at, row in enumerate(rows.tolist())
        )

    outputs = search(model, codec, trace=trace, name="delta", lengths=3)[0]
    assert [last[row] for row in range(len(TEXTS))] == outputs


def test_delta_inference_merges_repeats(codec):
    model = model_of(codec, LANMT, shaken=True)
    plain, merged = (search(model, codec, name="delta", merge_repeats=own)[0] for own in (False, True))
    assert plain != merged == [[token for token, _ in groupby(ids)] for ids in plain]


def test_delta_inference_keeps_the_consensus_of_its_refined_candidates(codec):
    model, section = model_of(codec, LANMT, shaken=True), {"name": "delta", "lengths": 4}
    engine = EagerEngine(model)
    decoder = create_decoder(section, model.fitted_heads(), dict.fromkeys(("source", "target"), codec))
    target = decoder.propose(engine, batch_of(codec, names=["source"]).map(engine.array)).streams["target"]
    candidates = [ids[:length].tolist() for ids, length in zip(target.values, target.lengths, strict=True)]
    expected = [own[agreement(own).argmax()] for own in batched(candidates, 4, strict=True)]
    assert (
        search(model, codec, **section, consensus=True)[0] == expected != search(model, codec, **section)[0]
    )


def test_delta_inference_stops_at_a_fixed_point(codec):
    model = model_of(codec, LANMT)  # its projection is zero, so a refinement changes nothing
    assert search(model, codec, name="delta", refinements=5)[1].passes.tolist() == [2] * len(TEXTS)


@pytest.mark.parametrize("slices", [1, 3])
def test_each_code_is_the_nearest_entry(slices):
    torch.manual_seed(0)
    quantiser = SlicedQuantiser(slices, 7, 4).double()
    vectors = torch.randn(20, slices * 4, dtype=torch.float64, requires_grad=True)
    codes, entries, _ = quantiser(vectors, 0.25)
    for vector, own_codes, own_entries in zip(vectors, codes, entries, strict=True):
        for part, book, code, entry in zip(
            vector.split(4), quantiser.codebooks, own_codes, own_entries, strict=True
        ):
            assert code == min(range(7), key=lambda n: (part / part.norm() - book[n] / book[n].norm()).norm())
            torch.testing.assert_close(entry, book[code] / book[code].norm())
    upstream = torch.randn_like(entries)
    through, plain = (
        torch.autograd.grad(made, vectors, upstream) for made in (entries, quantiser.cut(vectors))
    )
    torch.testing.assert_close(through, plain)


def test_code_usage_is_logged(codec):
    usage = SlicedQuantiser(2, 4, 3).usage(torch.tensor([[0, 3], [1, 3]]))
    assert usage == pytest.approx({"code_usage": 3 / 8, "code_perplexity": 1.5})
    figures = accumulate(model_of(codec, PLANS["codes"]), [batch_of(codec)], seed=0, step=0, progress=0)
    assert 0.2 <= figures["code_usage/plan"] <= 1


@pytest.mark.parametrize("heads", [LANMT, *PLANS.values()])
def test_splitting_a_batch_with_an_empty_row_keeps_the_gradient(codec, heads):
    def gradient(*parts):
        model = model_of(codec, heads, shaken=True)
        accumulate(model, parts, seed=1, step=2, progress=0.3)
        return torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.grad is not None])

    texts = ["", *TEXTS]
    whole = gradient(batch_of(codec, texts))
    split = gradient(batch_of(codec, texts[:1]), batch_of(codec, texts[1:], first=1))
    assert (whole - split).norm() < 1e-4 * whole.norm()


@pytest.mark.parametrize("kind", PLANS)
@torch.no_grad()
def test_cached_planning_equals_planning_from_scratch(codec, kind):
    model = model_of(codec, PLANS[kind], shaken=True)
    planner, filler = model.heads["plan"], model.heads["fill"]
    planner.chooser.bias[planner.longest] += 1  # longer plans
    shown = []
    outputs, found = search(model, codec, name="plan_fill", trace=lambda rows, _: shown.extend(rows.tolist()))
    for row, text in enumerate(TEXTS):
        memory = model.encode(*source_of(codec, text))
        end = torch.zeros(1, 1, len(planner.choices), dtype=torch.long)
        plan, goes_on = end[:, :0], True
        while goes_on and planner.sizes(plan).sum() < planner.limits(memory):
            plan = torch.cat([plan, planner.learn(memory, torch.cat([plan, end], 1))[1][:, -1:]], 1)
            goes_on = planner.goes_on(plan)[0, -1]
        length = planner.sizes(plan).sum(1)
        states = filler(memory, planner.spread(plan, torch.arange(max(1, int(length)))), length)
        assert outputs[row] == filler.output(states)[0, :length].argmax(-1).tolist()
        assert (found.passes[row], found.unfinished[row]) == (plan.shape[1] + 1, goes_on)
        assert shown.count(row) == found.passes[row]
    assert found.passes.max() > 3


def test_each_place_knows_its_chunk(codec):
    planner = model_of(codec, PLANS["chunks"]).heads["plan"]
    plan = torch.tensor([[[planner.label(2, 3)], [planner.label(1, 1)], [planner.label(0, 2)], [0]]])
    types, left, slots = torch.tensor([[2, 2, 2, 1, 0, 0], [3, 2, 1, 1, 2, 1], [0, 1, 2, 0, 0, 1]])
    expected = planner.type_table(types) + planner.size_table(left) + planner.slot_table(slots)
    torch.testing.assert_close(planner.spread(plan, torch.arange(6))[0], expected)


def test_markers_open_chunks(codec):
    chunker, (the, a, within) = MarkerChunker(codec), codec.encode("the a in").tolist()
    assert chunker.commonest([codec.encode(text).tolist() for text in TEXTS], 1) == (the,)
    chunks = chunker.cut(codec.encode("dog sees a cat in the sun").tolist(), [the, a, within], 6)
    assert chunks == [(None, 2), (a, 2), (within, 3)]


def parsed(codec, tmp_path, *lines):
    (tmp_path / "parses").write_text("\n".join(lines), encoding="utf-8")
    return ParseChunker(codec, read_parses(str(tmp_path / "parses"))[0])


@pytest.mark.parametrize(
    ("longest", "expected"),
    [(5, [("S", 5)]), (3, [("NP", 2), ("VP", 3)]), (2, [("NP", 2), ("VBZ", 1), ("NP", 2)])],
)
def test_a_parse_is_cut_at_its_largest_short_constituents(codec, tmp_path, longest, expected):
    assert parsed(codec, tmp_path, PARSE).cut(codec.encode(TEXTS[0]).tolist(), longest) == expected


@pytest.mark.parametrize("longest", [1, 2, 6, 50])
@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("“cats” (don't) ", "( (S (`` ``) (NP cats) ('' '') (-NONE- *T*) (X -LRB- (V do) (R n't) -RRB-)))"),
        ("模型 sees🙂", "(S (N 模) (N 型) (VP (V sees) (N 🙂)))"),
        ("sees", "(S (A s) (B e) (C es))"),
    ],
)
def test_chunks_tile_the_target(codec, tmp_path, longest, text, line):
    ids = codec.encode(text).tolist()
    for chunks in parsed(codec, tmp_path, line).cut(ids, longest), MarkerChunker(codec).cut(ids, [], longest):
        assert sum(chunk.size for chunk in chunks) == len(ids)
        assert all(1 <= chunk.size <= longest for chunk in chunks)


@pytest.mark.parametrize("line", ["(S (N dog)", "(S dog))", "dog", "(S a) (S b)", "(S (NP))", ")"])
def test_a_malformed_parse_names_its_line(codec, tmp_path, line):
    with pytest.raises(UserError, match="parses:3: "):
        parsed(codec, tmp_path, PARSE, "", line)


def test_targets_without_a_parse_are_counted_and_only_training_reads_the_file(codec, tmp_path, capsys):
    file = tmp_path / "parses"
    heads = {"plan": {"name": "chunks", "parses": str(file), "vary": True}, "fill": {}}
    file.write_text("(S (N unrelated))")
    with pytest.raises(UserError, match="4 of 4 training targets"):
        model_of(codec, heads)
    file.write_text(PARSE)
    model = model_of(codec, heads)
    assert "3 of 4 training targets" in capsys.readouterr().err
    assert losses(model, codec)["plan"].figures == {"unparsed": 0.75}
    file.unlink()
    stored = {name: heads[name] | options for name, options in model.fitted_heads().items()}
    opened = model_of(codec, stored, fit=False)
    load_weights(opened, weights_of(model))
    assert search(opened, codec, name="plan_fill")[0] == search(model, codec, name="plan_fill")[0]


@pytest.mark.parametrize(
    ("heads", "message"),
    [
        ({"latent": {"budget_falls": 0.9}}, "after its budget_ends"),
        ({"plan": {"name": "codes", "compression": 6}}, "power of two"),
        ({"fill": {}}, "needs a head that plans"),
    ],
)
def test_options_that_cannot_work_are_refused(codec, heads, message):
    with pytest.raises(UserError, match=message):
        losses(model_of(codec, heads), codec)
