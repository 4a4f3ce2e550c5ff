"""Reranking against a loop over the candidates, on checkpoints of random weights."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import unigen
from unigen import plugins
from unigen.checkpoint import Checkpoint, Findings
from unigen.codecs.framed import Framed
from unigen.codecs.text import TextCodec
from unigen.config import build
from unigen.data.batching import collate
from unigen.decoders.reranking import respell
from unigen.errors import UserError
from unigen.model import Model
from unigen.nn.weights import weights_of

TEXTS = ["a dog runs", "the small cat sits on a mat", "dogs", "two cats and a dog sit"]
SOUNDS = [(np.random.default_rng(size).normal(0, 0.1, size), 16_000) for size in (3000, 7000)]
FORWARD = {"causal": {"spare": 1}}
PARALLEL = {"ctc": {"ratio": 2, "extra": 1}, "masked": {}, "length": {"ratio": 1.0}, "fertility": {}}
DECODERS = [
    {"name": "ctc_beam", "beam_size": 5},
    {"name": "one_pass", "lengths": 3},
    {"name": "fertility", "samples": 6},
]


def create(folder, heads, decoder, *, task="seq2seq", text=TEXTS, encoder="transformer", **limits):
    section = {"name": task, "vocabulary_size": 300, "max_tokens": 1024} | limits
    codecs = plugins.create("task", section).codecs()
    codecs["target"].fit(text)
    options = {"name": "random", "heads": heads, "width": 16, "feed_forward": 16, "encoder": encoder}
    options |= {"encoder_layers": 1, "decoder_layers": 1}
    torch.manual_seed(len(folder.name))
    model = Model(build(Model.Config, options), codecs).requires_grad_(False)
    for embedding in model.embeddings.values():
        embedding.weight[codecs["target"].pieces.PieceToId("<0x00>") :][:256] = 0  # favours whole characters
    checkpoint = Checkpoint.create(folder, {"task": section, "model": options, "decoder": decoder}, codecs)
    checkpoint.publish(weights_of(model), Findings())
    return folder


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root, greedy = tmp_path_factory.mktemp("runs"), {"name": "greedy"}
    create(root / "parallel", PARALLEL, DECODERS[0])
    create(root / "forward", FORWARD, greedy, max_tokens=2)  # its limit is not the ranked model's
    create(root / "backward", {"causal": {"spare": 1, "reverse": True}}, greedy, text=["other words"])
    create(root / "hearing", {"ctc": {}}, DECODERS[0], task="asr")
    create(root / "listener", FORWARD, greedy, task="asr", encoder="conformer")
    return root


def stepwise(folder):
    """A function for the mean log-probability of an output, by one pass for each token."""
    checkpoint = Checkpoint(folder)
    checkpoint.adjust_task({"max_tokens": 1024})
    model, codecs = checkpoint.model().requires_grad_(False), checkpoint.codecs
    head = model.heads["causal"]

    def score(source, output):
        values = torch.from_numpy(codecs["source"].encode(source))
        context = head.read(model.encode(values[None], torch.tensor([len(values)])))
        ids = codecs["target"].encode(output).tolist()[:: -1 if head.config.reverse else 1]
        past, steps = (), []
        for at, (last, token) in enumerate(
            zip([head.codec.start, *ids], [*ids, head.codec.end], strict=True)
        ):
            seen = torch.ones(1, 1, at + 1, dtype=torch.bool)
            states, past = head.extend(torch.tensor([[last]]), torch.tensor([[at]]), seen, context, past)
            steps.append(float(head.output(states)[0, 0].log_softmax(-1)[token]))
        return np.mean(steps)

    return score


def winner(generator, source, judges, weight):
    codec, engine = generator.codecs["target"], generator.engine
    batch = collate([{"source": generator.codecs["source"].encode(source)}], [0], generator.codecs)
    found = generator.decoder.propose(engine, batch.map(engine.array))
    target, ranks = found.streams["target"].map(engine.to_numpy), []
    for ids, length, own in zip(target.values, target.lengths, found.scores.tolist(), strict=True):
        if own >= 0:
            text = codec.decode(ids[:length])
            verdict = np.mean([judge(source, text) for judge in judges])
            ranks.append((weight * verdict + (1 - weight) * np.log(own), text))
    return max(ranks)[1]


@pytest.mark.parametrize(
    ("ranked", "decoder", "names", "weight"),
    [
        ("parallel", DECODERS[0], ["forward"], 1),
        ("parallel", DECODERS[1], ["backward"], 1),
        ("parallel", DECODERS[2], ["forward", "backward"], 0.5),
        ("hearing", DECODERS[0], ["listener"], 1),
    ],
)
def test_the_winner_is_that_of_a_loop(runs, ranked, decoder, names, weight):
    inputs, folders = SOUNDS if ranked == "hearing" else TEXTS, [runs / name for name in names]
    options = {"engine": "torch", "threads": 1, "decoder": decoder, "trace": True}
    plain, judges = unigen.load(runs / ranked, **options), list(map(stepwise, folders))
    outputs = unigen.load(runs / ranked, rerank=folders, rerank_weight=weight, **options).generate(inputs)
    texts = [row.text for row in outputs]
    assert texts == [winner(plain, source, judges, weight) for source in inputs]
    assert texts != [row.text for row in plain.generate(inputs)]
    assert {(row.passes, len(row.trace)) for row in outputs} == {(1 + len(names),) * 2}


def test_a_weight_of_zero_leaves_the_models_own_choice(runs):
    plain, reranked = (
        unigen.load(runs / "parallel", engine="torch", **options).generate(TEXTS)
        for options in ({}, {"rerank": runs / "forward", "rerank_weight": 0})
    )
    assert [(row.text, row.confidence) for row in reranked] == [(row.text, row.confidence) for row in plain]


@pytest.mark.parametrize("context", [0, 1])
def test_tags_and_context_reach_another_vocabulary(context):
    own, other = (TextCodec(300, 99).framing(tagged=True, context=reach) for reach in (1, context))
    own.fit(TEXTS)
    other.fit(["other words"])
    sentence = Framed("a dog runs", "de", ["two cats"])
    ids = respell(sentence, own, other).tolist()
    assert (ids.count(other.start), ids.count(other.end)) == (1, context)


def test_the_command_takes_a_list(runs, command, tmp_path):
    (tmp_path / "in").write_text("a dog\n\n")
    files = [f"checkpoint={runs / 'parallel'}", f"input={tmp_path / 'in'}"]
    rerank = f"rerank=[{runs / 'forward'},{runs / 'backward'}]"
    status, out, _ = command("generate", *files, rerank, "engine=torch", "format=jsonl")
    assert (status, [json.loads(line)["passes"] for line in out.splitlines()]) == (0, [3, 0])


@pytest.mark.parametrize(
    ("reranker", "options", "message"),
    [
        ("forward", {"decoder": "ctc"}, "offers one; try decoder=.*ctc_beam"),
        ("forward", {"decoder": "one_pass"}, "raise decoder.lengths"),
        ("parallel", {}, "no causal head"),
        ("listener", {}, "reads audio"),
        ("absent", {}, "no such folder"),
        (None, {"rerank_weight": 0.5}, "only with"),
    ],
)
def test_a_misfit_is_refused_before_any_engine_is_built(runs, reranker, options, message):
    with pytest.raises(UserError, match=message):
        unigen.load(runs / "parallel", rerank=[runs / reranker] if reranker else [], **options)
    assert not (runs / "parallel" / "engines").exists()


@pytest.mark.exhaustive
@pytest.mark.parametrize(("ranked", "reranker"), [("parallel", "backward"), ("hearing", "listener")])
def test_onnx_agrees(runs, ranked, reranker):
    pytest.importorskip("onnxruntime")
    inputs = SOUNDS if ranked == "hearing" else TEXTS
    eager, compiled = (
        unigen.load(runs / ranked, engine=engine, precision="fp32", rerank=runs / reranker)
        for engine in ("torch", "onnx")
    )
    for part in (inputs, inputs[:1]):
        assert [row.text for row in compiled.generate(part)] == [row.text for row in eager.generate(part)]


@pytest.mark.exhaustive
def test_built_engines_import_no_pytorch(runs):
    pytest.importorskip("onnxruntime")
    ranked, reranker = str(runs / "parallel"), str(runs / "backward")
    expected = unigen.load(ranked, precision="fp32", rerank=reranker).generate(TEXTS)[0].text
    script = (
        "import sys, unigen; sys.modules['torch'] = None; "
        "model = unigen.load(sys.argv[1], precision='fp32', rerank=sys.argv[2]); "
        "print(ascii(model.generate(sys.argv[3:])[0].text))"
    )
    found = subprocess.check_output([sys.executable, "-c", script, ranked, reranker, *TEXTS], text=True)
    assert found.strip() == ascii(expected)
