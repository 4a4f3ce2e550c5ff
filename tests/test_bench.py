"""`unigen bench` over checkpoints and settings, and its plot."""

import json
from itertools import combinations

import numpy as np
import pytest

import unigen
from unigen import comparison
from unigen.plotting import draw
from unigen.sweep import variants


@pytest.fixture(scope="module")
def runs(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    (folder / "in").write_text("call emma\nmeet bill at ten\n")
    (folder / "ref").write_text("Call Emma\nMeet Bill at 10\n")
    data = [f"data.{split}=[{folder / 'in'},{folder / 'ref'}]" for split in ("train", "valid")]
    small = "model.width=32", "model.feed_forward=32", "model.encoder_layers=1", "model.decoder_layers=1"
    for model in ("ar", "cmlm"):
        train(folder / model, "task=seq2seq", f"model={model}", "train.max_steps=2", *data, *small)
    return folder


@pytest.fixture
def bench(command, runs, monkeypatch):
    monkeypatch.chdir(runs)
    return lambda *arguments: command("bench", "engine=torch", *arguments)


def test_a_setting_applies_where_it_fits(runs):
    asked = {"name": "[greedy,beam]", "iterations": "[1,4]", "beam_size": "[2,3]", "lengths": "2"}
    found = variants([str(runs / "ar"), str(runs / "cmlm")], {"decoder": asked})
    assert [(own.decoder, own.settings) for own in found] == [
        ("greedy", {}),
        ("beam", {"decoder.beam_size": 2}),
        ("beam", {"decoder.beam_size": 3}),
        ("mask_predict", {"decoder.iterations": 1}),
        ("mask_predict", {"decoder.iterations": 4}),
    ]
    assert found[-1].options["decoder"]["lengths"] == "2"


def test_a_sweep_writes_a_table_and_a_plot_once(bench, command, tmp_path):
    arguments = "checkpoint=cmlm", "decoder.iterations=[1,2]", "batch_size=[1,2]", f"out={tmp_path}"
    rows = json.loads(bench(*arguments, "input=in", "ref=ref", "format=json")[1])
    assert [(row["settings"]["batch_size"], row["passes"]) for row in rows] == [
        (1, 1),
        (2, 1),
        (1, 2),
        (2, 2),
    ]
    assert rows[0]["p50_ms"] == rows[1]["p50_ms"] != rows[2]["p50_ms"]
    evaluation = "evaluate", "checkpoint=cmlm", "engine=torch", "split=valid", "decoder.iterations=2"
    assert json.loads(command(*evaluation, "format=json")[1]).items() < rows[3].items()
    assert json.loads((tmp_path / "table.json").read_text()) == rows
    assert "iterations=2 batch_size=1" in (tmp_path / "table.md").read_text()
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "never overwritten" in bench(*arguments, "input=in")[2]


def test_latency_can_be_taken_on_a_part_of_the_inputs(runs, monkeypatch):
    monkeypatch.setattr(comparison, "latencies", lambda _, inputs: {"ar": {"timed": len(inputs)}})
    generators, texts = {"ar": unigen.load(runs / "ar", engine="torch")}, ["call emma", "meet bill", "ten"]
    whole, part = (comparison.measure(generators, texts, [texts], alone=n)["ar"] for n in (None, 2))
    assert (whole["timed"], part["timed"], part["chrf"]) == (3, 2, whole["chrf"])


def test_a_test_set_brings_its_references(bench):
    (plain,), (scored,) = (
        json.loads(bench("checkpoint=cmlm", data, "format=json")[1])
        for data in ("input=in", "data.test=[in,ref]")
    )
    assert {"checkpoint", "engine", "p50_ms", "p95_ms", "p99_ms", "mean_ms", "inputs_per_second"} < {*plain}
    assert "chrf" in scored.keys() - plain.keys()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["input=in", "decoder.beam_size=[2,4]"], "unknown option 'decoder.beam_size'"),
        (["input=in", "decoder.iteration=[2,4]"], "did you mean 'decoder.iterations'"),
        (["input=in", "decoder.iterations=[1,0]"], "decoder.iterations=0"),
        (["input=in", "decoder=[greedy,ctc]"], "'ctc' fits no checkpoint"),
        (["input=in", "batch_size=[]"], "at least one value"),
        (["input=in", "ref=ar/config.yaml"], "has 2 inputs, but"),
        (["input=in", "task.max_tokens=1"], "input 1: "),
        (["input=in", "split=valid"], "not both"),
        (["ref=ref"], "input=FILE"),
        (["input=in", "ref=ref", "out=unused", "metric=blue"], "did you mean 'bleu'"),
    ],
)
def test_mistakes_are_named(bench, arguments, message):
    status, out, error = bench("checkpoint=[ar,cmlm]", *arguments)
    assert (status, out) == (2, "")
    assert message in error


def test_thirty_crowded_labels_do_not_overlap():
    random = np.random.default_rng(0)
    results = {
        f"preset_number_{n}": {
            "p50_ms": ms,
            "inputs_per_second": 3000 / ms,
            "bleu": 10 if n == 0 else random.normal(30),
        }
        for n, ms in enumerate(random.lognormal(1, 0.5, 30))
    }
    for axes in draw(results, "bleu").axes:
        assert [text.get_text() for text in axes.texts] == list(results)
        assert not any(
            a.overlaps(b) for a, b in combinations((text.get_window_extent() for text in axes.texts), 2)
        )
