"""A run that is killed, stopped or out of room goes on from a whole checkpoint, with the same command."""

import io
import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch
from safetensors.torch import load_file

from unigen.cli.arguments import parse
from unigen.errors import UserError
from unigen.storage import draft_of
from unigen.training.folder import WORK
from unigen.training.run import Paused, train
from unigen.training.state import STATE
from unigen.training.trainer import Trainer
from unigen.training.validation import Validator

KILLED_IN_THIRD_SAVE = """
import os, signal, sys
from unigen.cli.main import main
from unigen.training import state

save, calls = state.save_file, []

def half(tensors, path, metadata):
    save(tensors, path, metadata)
    calls.append(path)
    if len(calls) == 3:
        os.truncate(path, path.stat().st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)

state.save_file = half
main(["train", *sys.argv[1:]])
"""


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    rows = tmp_path_factory.mktemp("data") / "rows.tsv"
    rows.write_text("source\ttarget\n" + "".join(f"row {n}\tZeile {n}\n" for n in range(30)))
    size = ["model.width=16", "model.feed_forward=16", "model.encoder_layers=1", "model.decoder_layers=1"]
    budget = ["train.max_steps=6", "train.validations=2", "train.save_minutes=0", "train.batch_tokens=50"]
    return [
        "task=mt",
        f"data.train={rows}",
        *size,
        *budget,
        "device=cpu",
        f"threads={torch.get_num_threads()}",
    ]


@pytest.fixture(scope="module")
def unbroken(options, tmp_path_factory):
    return train(parse([*options, f"out={tmp_path_factory.mktemp('unbroken')}"])).folder


@pytest.fixture
def arguments(options, tmp_path):
    return [*options, f"out={tmp_path}"]


@pytest.fixture
def goes_on(arguments, unbroken, tmp_path, capsys):
    def check(step):
        train(parse(arguments))
        assert (f"Resuming from step {step}." in capsys.readouterr().err) == bool(step)
        for file in (STATE, "model.safetensors"):
            torch.testing.assert_close(load_file(tmp_path / file), load_file(unbroken / file), rtol=0, atol=0)
        assert not [*tmp_path.rglob(".*.partial"), *tmp_path.rglob(".tmp*")]

    return check


def test_a_kill_in_the_middle_of_a_save(arguments, goes_on, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_THIRD_SAVE, *arguments], capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    assert list(tmp_path.rglob(".*.partial"))
    goes_on(2)


def test_a_kill_while_the_folder_is_claimed(goes_on, tmp_path):
    draft_of(tmp_path / WORK).mkdir()
    goes_on(0)


@contextmanager
def files_up_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_no_room_for_a_save(command, arguments, goes_on, tmp_path):
    with pytest.raises(Paused):
        train(parse([*arguments, "train.stop_after=2"]))
    with files_up_to((tmp_path / STATE).stat().st_size // 2):
        status, _, said = command("train", *arguments)
    assert status == 2
    assert said.splitlines()[-1].endswith(f"File too large: '{tmp_path / STATE}'")
    goes_on(2)


@pytest.mark.parametrize(
    ("owner", "method", "call", "step"),
    [
        (Validator, "__init__", 1, 0),
        (Trainer, "step", 2, 2),
        (Validator, "__call__", 1, 3),
        (Validator, "__call__", 3, 6),  # between the last step's two validations
        (Trainer, "_publish_best", 3, 6),  # a recipe must not go on to its next run
    ],
)
def test_sigterm(command, arguments, goes_on, monkeypatch, owner, method, call, step):
    original, calls = getattr(owner, method), []

    def signalled(*given, **named):
        calls.append(method)
        if len(calls) == call:
            os.kill(os.getpid(), signal.SIGTERM)
            os.kill(os.getpid(), signal.SIGTERM)  # from the scheduler, and from torchrun
        return original(*given, **named)

    with monkeypatch.context() as patch:
        patch.setattr(owner, method, signalled)
        assert command("train", *arguments)[0] == 130
    goes_on(step)


def test_another_command_does_not_take_over_an_unfinished_run(arguments):
    with pytest.raises(Paused):
        train(parse([*arguments, "train.stop_after=1"]))
    with pytest.raises(UserError, match="never overwritten"):
        train(parse([*arguments, "train.rate=0.001"]))


def test_generate_writes_before_it_has_read_everything(command, unbroken, monkeypatch):
    monkeypatch.setattr("unigen.generator.WINDOW_TOKENS", 20)
    source, read = io.BytesIO(b"row 1\n" * 100), []

    class Watched(io.RawIOBase):
        def writable(self):
            return True

        def write(self, content):
            read.append(source.tell())
            return len(content)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(source))
        patch.setattr(sys, "stdout", io.TextIOWrapper(io.BufferedWriter(Watched())))
        assert command("generate", f"checkpoint={unbroken}", "input=-", "engine=torch")[0] == 0
    assert len(read) > 4
    assert read[0] < 150  # of 600 bytes
