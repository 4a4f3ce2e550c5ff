"""The tutorial as it is written, plugins in files, and `unigen check`."""

import json
import re
import shlex
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
import soundfile

from unigen import plugins

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(plugins.FILES, "[]")
    yield
    monkeypatch.undo()
    plugins.installed.cache_clear()


def test_the_tutorial_goes_from_nothing_to_a_score(command):
    for name, code in re.findall(r"Save this as `(.*?)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        assert len(code.splitlines()) < 40
        Path(name).write_text(code)
    for line in re.findall(r"(?m)^unigen (.*)", PAGE):
        status, out, err = command(*shlex.split(line))
        assert status == 0, err
    scores = dict(line.split() for line in out.splitlines())
    assert float(scores["right_year"]) >= float(scores["exact_match"]) >= 90
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert "german_date" in pool.submit(plugins.names, "task").result()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("1 / 0", "mine.py failed to load: ZeroDivisionError"),
        ("x = 1", "mine.py defines no task"),
        (
            "from unigen.task import TextTask\nclass Mine(TextTask.__base__): pass",
            "Mine lacks codecs, example, metrics",
        ),
        ("from unigen.task import TextTask\nclass Mt(TextTask): pass", "claim the task 'mt'.*mine_py"),
    ],
)
def test_a_faulty_plugin_file_is_named(command, code, message):
    Path("mine.py").write_text(code)
    status, _, err = command("list", "tasks", "plugins=mine.py")
    assert (status, bool(re.search(message, err))) == (2, True)


def problems(command, *options):
    status, out, _ = command("check", *options, "format=json")
    assert status == 1
    return {(own["split"], own["problem"]): own["rows"] for own in json.loads(out)["problems"]}


def test_check_finds_each_fault_of_a_table(command):
    rows = [f"word {n} here\twort {n} hier" for n in range(30)]
    faults = [rows[0], "\tnothing", f"{'long ' * 2000}\tx", f"a\t{'wort hier ' * 100}"]
    Path("train.tsv").write_text("\n".join(["source\ttarget", *rows, *faults]))
    Path("valid.tsv").write_text("source\ttarget\nnew\tneu\nword 3 here\tanders\n")
    options = ("task=mt", "model=ctc", "model.heads.ctc.ratio=2", "model.heads.ctc.extra=2")
    found = problems(command, *options, "data.train=train.tsv", "data.valid=valid.tsv")
    assert {key: [re.search(r"\w+\.tsv:\d+", row)[0] for row in own] for key, own in found.items()} == {
        ("train", "duplicate"): ["train.tsv:32"],
        ("train", "blank source"): ["train.tsv:33"],
        ("train", "too long"): ["train.tsv:34"],
        ("train", "cannot align in the ctc head"): ["train.tsv:35"],
        ("valid", "also in train"): ["valid.tsv:3"],
    }


def test_check_lists_every_unreadable_recording(command):
    soundfile.write("good.wav", np.random.default_rng(0).normal(0, 0.1, 16_000), 16_000)
    Path("bad.wav").write_bytes(b"RIFF....")
    Path("train.csv").write_text("audio,text\ngood.wav,go\nbad.wav,no\ngone.wav,stop\n")
    found = problems(command, "task=asr", "data.train=train.csv")
    assert [re.search(r"\w+\.wav", row)[0] for row in found["train", "unreadable"]] == ["bad.wav", "gone.wav"]
