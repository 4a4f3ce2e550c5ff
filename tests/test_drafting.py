"""Draft and verify, against plain decoding and enumeration; `accelerate`; students of transformers models."""

import json
from collections import Counter
from itertools import product

import numpy as np
import pytest
import soundfile
import torch
from scipy.stats import chisquare
from test_hub_generators import TEXTS, greedy, own_cache, saved, saved_whisper  # noqa: F401

import unigen
from unigen import plugins
from unigen.checkpoint import Checkpoint
from unigen.cli.arguments import parse
from unigen.cli.main import run
from unigen.config import build
from unigen.drafting.drafters import Drafter
from unigen.drafting.tree import Guess, Node, Record, best_size, grow
from unigen.errors import UserError
from unigen.training.run import train

WORDS = "the cat sat on a mat dog ran".split()  # noqa: SIM905
SENTENCES = [" ".join(words) for words in product(WORDS[:3], WORDS[3:6], WORDS[4:])]
UNSPELLABLE = [0, 1, 2, 3, *range(62, 290)]  # else a random model writes broken UTF-8


class Random(Drafter):
    """A bushy tree of the few tokens that the model likes, so that paths other than the first are taken."""

    def __init__(self, tokens):
        self.tokens, self.numbers = tokens, np.random.default_rng(0)

    def guesses(self):
        return [
            Guess(int(own), "random", 0.5, self.guesses) for own in self.numbers.permutation(self.tokens)[:3]
        ]

    def propose(self, engine, rows):
        return [self.guesses() for _ in rows]


def opened(folder, drafter=None, **options):
    model = unigen.load(f"hf:{folder}", engine="torch", **options)
    model.decoder.outside = [drafter] if drafter else []
    return model


@pytest.mark.parametrize("family", ["t5", "bart", "gpt2", "llama"])
def test_a_random_tree_changes_no_output_and_saves_passes(tmp_path, family):
    network, tokenizer = saved(tmp_path / "model", family)
    expected = [greedy(network, tokenizer, text) for text in TEXTS]
    common = [token for token, _ in Counter(tokenizer("".join(expected))["input_ids"]).most_common(6)]
    plain = opened(tmp_path / "model", decoder={"drafters": []}).generate(TEXTS)
    drafted = opened(
        tmp_path / "model", Random(common), decoder={"drafters": [], "adapts": False, "length": 12}
    ).generate(TEXTS)
    assert [own.text.strip() for own in drafted] == expected
    assert [own.confidence for own in drafted] == pytest.approx([own.confidence for own in plain], abs=1e-4)
    assert all(one.passes <= other.passes for one, other in zip(drafted, plain, strict=True))
    assert sum(own.passes for own in drafted) < sum(own.passes for own in plain)


def test_drafted_samples_follow_the_model_s_distribution(tmp_path):
    network, tokenizer = saved(
        tmp_path / "model", "gpt2", top_k=3, do_sample=True, suppress_tokens=UNSPELLABLE, max_new_tokens=2
    )
    prompt, chances, liked = tokenizer("the cat")["input_ids"], Counter(), set()

    def following(ids):
        scores, tokens = (
            network(torch.tensor([ids]))
            .logits[0, -1]
            .detach()
            .index_fill(0, torch.tensor(UNSPELLABLE), -99)
            .topk(3)
        )
        return zip(tokens.tolist(), (scores / 2).softmax(0).tolist(), strict=True)

    for first, chance in following(prompt):
        liked.add(first)
        for second, further in following([*prompt, first]):
            chances[tokenizer.decode([first, second])] += chance * further
    options = {"samples": 2000, "temperature": 2, "top_p": 1, "decoder": {"adapts": False, "length": 2}}
    (output,) = opened(tmp_path / "model", Random(sorted(liked)), **options).generate(["the cat"])
    counts = Counter(output.samples)
    assert counts.keys() <= chances.keys() and output.passes < 2000 * 1.8
    assert (
        chisquare(
            [counts[text] for text in chances], [2000 * own / chances.total() for own in chances.values()]
        ).pvalue
        > 0.01
    )
    plain = opened(tmp_path / "model", **options | {"samples": 40, "decoder": {"drafters": []}})
    assert plain.generate(["the cat"])[0].samples == output.samples[:40]


def test_relaxed_acceptance_takes_more_and_changes_the_output(tmp_path):
    saved(tmp_path / "model", "gpt2")
    options = {"drafters": ["jacobi"], "adapts": False}
    strict, relaxed = (
        opened(tmp_path / "model", decoder=options | own).generate(TEXTS[:1])[0]
        for own in ({}, {"relaxed_top": 200, "relaxed_gap": 20})
    )
    assert relaxed.passes < strict.passes and relaxed.text != strict.text


def test_drafts_shrink_with_their_record_and_with_the_batch():
    def endless():
        return [Guess(7, "kind", 0.8, endless)]

    record = Record()
    tree = grow(0, endless(), record, 0.1, 50)
    assert [node.chance for node in tree] == pytest.approx([0.8**depth for depth in range(11)])
    assert best_size([tree], 8) > best_size([tree] * 8, 8) > best_size([tree] * 64, 8) == 1
    for _ in range(40):
        record.learn(endless(), [8])
    assert grow(0, endless(), record, 0.1, 50) == [Node(0, -1)]
    for _ in range(40):
        record.learn(endless(), [7, 7, 7])
    assert len(grow(0, endless(), record, 0.1, 50)) > 3


@pytest.mark.parametrize("head", ["block_draft", "pointer"])
def test_a_head_s_own_width_must_suit_its_attention(head):
    with pytest.raises(UserError, match="width=30 must be a multiple of 4"):
        build(plugins.find("head", head).Config, {"width": 30})


def test_accelerate_keeps_the_outputs_and_its_drafters_learn(tmp_path, capsys):
    network, tokenizer = saved(
        tmp_path / "model",
        "bart",
        num_beams=2,
        suppress_tokens=UNSPELLABLE,
        forced_bos_token_id=None,
        forced_eos_token_id=None,
    )
    (tmp_path / "inputs.txt").write_text("\n".join(SENTENCES))
    options = [
        f"checkpoint=hf:{tmp_path / 'model'}",
        f"input={tmp_path / 'inputs.txt'}",
        f"out={tmp_path / 'fast'}",
    ]
    assert (
        run(
            [
                "accelerate",
                *options,
                "engine=torch",
                "threads=1",
                "train.max_steps=60",
                "train.max_minutes=0.2",
            ]
        )
        == 0
    )
    shown = capsys.readouterr().out
    assert "against beam search" in shown and "of which the output differs 0" in " ".join(shown.split())
    expected = [greedy(network, tokenizer, text) for text in SENTENCES[:3]]
    passes = {}
    for name in ("", "ngrams", "medusa", "block"):
        decoder = {"drafters": [name] * bool(name), "adapts": False}
        outputs = unigen.load(tmp_path / "fast", engine="torch", decoder=decoder).generate(SENTENCES[:3])
        assert [own.text for own in outputs] == expected
        passes[name] = sum(own.passes for own in outputs)
    assert passes.pop("") > max(passes.values())
    assert run(["accelerate", *options]) == 2  # `out` is in use


def test_our_own_ar_is_served_too_and_another_checkpoint_drafts_for_it(tmp_path):
    tiny = [
        "model.width=32",
        "model.feed_forward=32",
        "model.encoder_layers=1",
        "model.decoder_layers=1",
        "threads=1",
    ]
    (tmp_path / "pairs.tsv").write_text("".join(f"{text}\t{text} {text}\n" for text in SENTENCES))
    train(
        parse(
            [
                "task=seq2seq",
                "model=ar",
                f"data.train={tmp_path / 'pairs.tsv'}",
                *tiny,
                "train.max_steps=60",
                "train.validations=1",
                f"out={tmp_path / 'ar'}",
            ]
        )
    )
    plain = unigen.load(tmp_path / "ar", engine="torch", decoder="greedy").generate(SENTENCES)
    options = {
        "decoder": "verify",
        "decoder.adapts": False,
        "decoder.drafters": [],
        "drafter": tmp_path / "ar",
    }
    drafted = unigen.load(tmp_path / "ar", engine="torch", **options).generate(SENTENCES)
    assert [(own.text, own.unfinished) for own in drafted] == [(own.text, own.unfinished) for own in plain]
    assert 2 * sum(own.passes for own in drafted) < sum(own.passes for own in plain)


@pytest.mark.parametrize("hears", [False, True])
def test_a_student_needs_only_inputs_and_starts_from_the_teacher(tmp_path, hears, monkeypatch):
    monkeypatch.setattr("unigen.cli.train._conclude", lambda *_: None)  # no engine
    lines, ends = SENTENCES, {"forced_eos_token_id": None}
    if hears:
        saved_whisper(tmp_path / "model", ends=True)
        lines = [f"{number}.wav" for number in range(12)]
        for number, name in enumerate(lines):
            soundfile.write(
                tmp_path / name, np.random.default_rng(number).normal(0, 0.1, 16_000 + 999 * number), 16_000
            )
    else:
        saved(tmp_path / "model", "bart", **ends | {"eos_token_id": list(range(1, 150)), "min_length": 4})
    (tmp_path / "inputs.txt").write_text("\n".join(lines))
    options = [
        f"teacher=hf:{tmp_path / 'model'}",
        f"data.train={tmp_path / 'inputs.txt'}",
        f"out={tmp_path / 'student'}",
    ]
    monkeypatch.setattr("unigen.loading.find_spec", lambda name: None)
    assert run(["distill", *options, "model.backbone.width=64"]) == 2
    assert not (tmp_path / "student").exists()
    assert (
        run(
            [
                "distill",
                *options,
                "threads=1",
                "train.max_steps=2",
                "train.validations=1",
                "model.backbone.rate_share=0",
                "model.backbone.width=16",
            ]
        )
        == 0
    )
    student, teacher = (
        Checkpoint(tmp_path / "student"),
        Checkpoint(unigen.hub.locate(f"hf:{tmp_path / 'model'}")),
    )
    labels = [
        json.loads(line) for line in (tmp_path / "student/training/labels.jsonl").read_text().splitlines()
    ]
    codec = student.codecs["target"]
    assert student.weights()["embeddings.target.weight"].shape[1] == 16
    assert codec.size < teacher.codecs["target"].size / 2
    assert all(codec.decode(codec.encode(own["target"])) == own["target"] for own in labels if own)
    lent = {name: own for name, own in teacher.weights().items() if name.startswith("encoder.")}
    assert lent and all(torch.equal(own, student.weights()[name]) for name, own in lent.items())
    inputs = [tmp_path / line if hears else line for line in lines[:3]]
    model = unigen.load(tmp_path / "student", engine="torch")
    outputs = model.generate(inputs)
    assert {own.passes for own in outputs} == {1}
    assert model.generate(inputs[:1])[0].confidence == pytest.approx(outputs[0].confidence, abs=1e-4)
