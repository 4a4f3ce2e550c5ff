"""Two processes against one. They meet as two nodes do, and one pair of them runs every command."""

import json
import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from safetensors.torch import load_file

from unigen import cluster, loading, plugins, spreading
from unigen.cli.arguments import parse
from unigen.cli.main import run
from unigen.codecs.framed import Gapped
from unigen.data.sequences import pickled
from unigen.errors import UserError
from unigen.training.optimizer import has_fast_bf16
from unigen.training.run import Paused, train
from unigen.training.state import STATE

PLUGIN = '''
import os, signal

import torch

from unigen.model import Head, Loss


class Rare(Head):
    """One weight is a scalar, and another learns only from a few rows. The second process gets SIGTERM."""

    def __init__(self, config, parts):
        super().__init__(config, parts)
        self.gain, self.seldom = torch.nn.Parameter(torch.ones(())), torch.nn.Parameter(torch.ones(3, 2))

    def loss(self, memory, batch, lesson):
        if os.environ.get("RANK") == "1" and lesson.progress == 0.5:
            os.kill(os.getpid(), signal.SIGTERM)
            os.kill(os.getpid(), signal.SIGTERM)
        total = self.gain.square() * len(batch)
        if count := sum(row % 8 == 0 for row in batch.rows):
            total = total + count * self.seldom.square().sum()
        return Loss(total)
'''


def commands(home):
    """By name. Batches have one to three rows, so a process is often left with no share."""
    data = [f"data.train={home / 'rows.tsv'}", f"data.valid={home / 'valid.tsv'}", "device=cpu", "threads=1"]
    size = ["model.width=16", "model.feed_forward=16", "model.encoder_layers=1", "model.decoder_layers=1"]
    budget = ["train.max_steps=8", "train.validations=2", "train.warmup_steps=0", "train.batch_tokens=14"]
    common = ["task=mt", *data, *size, *budget, "train.precision=fp32"]
    split = [*common, "model=glat_ctc", "train.splits=2", "model.heads.rare.weight=1"]
    return {
        "ddp": split,
        "fsdp": [*split, "train.parallel=fsdp"],
        "unsplit": [*common, "model=cmlm", "model.dropout=0"],
        "student": [*split, f"teacher={home / 'one/unsplit'}"],
    }


def generation(home, folder, name="in.txt"):
    options = [f"checkpoint={home / 'one/unsplit'}", "engine=torch", "threads=1", "batch_size=1"]
    return ["generate", *options, "format=jsonl", f"input={home / name}", f"output={folder / name}"]


def do_everything(home, folder):
    """Repeat each command until it ends, as a scheduler would, and note how it went."""
    facts = {"paused": []}
    for name, arguments in commands(home).items():
        try:
            train(parse([*arguments, f"out={folder / name}"]))
        except Paused:
            facts["paused"].append(name)
            train(parse([*arguments, f"out={folder / name}"]))
    facts["generate"] = run(generation(home, folder))
    facts["mistake"] = run([*generation(home, folder), "no_such_option=1"])
    (folder / "facts.json").write_text(json.dumps(facts))
    return 0


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("cluster")
    lines = [f"{'row ' * (n % 3)}{n}" for n in range(24)]
    (home / "rows.tsv").write_text("source\ttarget\n" + "".join(f"{line}\t{line} x\n" for line in lines))
    (home / "valid.tsv").write_text("source\ttarget\nrow 1\trow 1 x\n")
    (home / "in.txt").write_bytes("\n".join(lines[:9]).encode() + b"\n\n\xff\nrow 2\n3\n")
    (home / "rare.py").write_text(PLUGIN)
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}
    with (home / "log").open("w") as log:
        pair = [
            subprocess.Popen(
                [sys.executable, __file__, home], env=os.environ | meeting | {"RANK": rank}, stderr=log
            )
            for rank in "01"
        ]
    try:
        assert [process.wait(900) for process in pair] == [0, 0], (home / "log").read_text()
    finally:
        for process in pair:
            process.kill()
    return home


@pytest.mark.parametrize("name", ["ddp", "fsdp", "unsplit", "student"])
def test_two_processes_learn_the_weights_that_one_does(home, name):
    one, two = (load_file(home / side / name / STATE) for side in ("one", "two"))
    assert one.keys() == two.keys()
    for group in ("model/", "average/", "best/", "optimizer/"):
        # A key's bias has no true gradient, and Adam turns its rounding into steps.
        keys = [
            key for key in one if key.startswith(group) and not key.endswith(("project.bias", "value.bias"))
        ]
        expected, found = (torch.cat([side[key].flatten() for key in keys]) for side in (one, two))
        assert (found - expected).norm() < (3e-3 if has_fast_bf16("cpu") else 2e-5) * expected.norm()


@pytest.mark.parametrize("name", ["ddp", "fsdp"])
def test_a_weight_that_no_row_uses_takes_no_step(home, name):
    one, two = (load_file(home / side / name / STATE) for side in ("one", "two"))
    counts = {key: float(count) for key, count in one.items() if key.endswith("/step")}
    assert 0 < min(counts.values()) < max(counts.values()) == 8
    assert {key: float(two[key]) for key in counts} == counts
    torch.testing.assert_close(two["model/heads.rare.gain"], one["model/heads.rare.gain"])


def test_sigterm_to_one_process_saves_and_the_same_command_goes_on(home):
    facts = json.loads((home / "two/facts.json").read_text())
    assert facts["paused"] == ["ddp", "fsdp", "student"]
    assert (home / "log").read_text().count("Resuming from step 5.") == 3


@pytest.mark.parametrize("file", ["in.txt", "student/training/labels.jsonl"])
def test_two_processes_write_what_one_does(home, file):
    one, two = ((home / side / file).read_text().splitlines() for side in ("one", "two"))
    assert one == two
    assert len(set(one)) > 3


def test_a_fault_is_reported_once_for_the_job(home):
    facts, said = json.loads((home / "two/facts.json").read_text()), (home / "log").read_text()
    assert (facts["generate"], facts["mistake"]) == (2, 2)
    assert (
        said.count("in.txt:11: not valid UTF-8") == said.count("no_such_option") == 2
    )  # alone, and together


def test_annotated_text_travels_unchanged():
    sent = Gapped(["a b", "c"])
    got = pickle.loads(pickled(sent))
    assert (type(got), got, vars(got)) == (Gapped, sent, vars(sent))


def test_each_process_takes_its_own_gpu():
    second = cluster.Cluster(rank=5, size=8, local_rank=1, local_size=4)
    assert second.device("cuda") == "cuda:1"
    with pytest.raises(UserError, match="several processes"):
        second.device("cuda:0")


if __name__ == "__main__":
    place = Path(sys.argv[1])
    plugins.add(str(place / "rare.py"))
    loading.find_spec = lambda _: None  # the teacher then needs no ONNX engine built
    spreading.TEXTS = 3  # several rounds, the last one uneven
    if os.environ["RANK"] == "0":
        with patch.dict(os.environ, WORLD_SIZE="1"):
            do_everything(place, place / "one")
    sys.exit(cluster.led(lambda: do_everything(place, place / "two")))
