import os
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import torch

from unigen import plugins
from unigen.cli.arguments import parse
from unigen.cli.main import run
from unigen.codecs.audio import AudioCodec
from unigen.engines.processor import usable_cores
from unigen.training import run as training

DEMO = (Path(__file__).parents[1] / "data_prep" / "demo").resolve()


def pytest_xdist_auto_num_workers():
    return usable_cores()


def _keep_bytecode(config):
    """Where no bytecode may be written beside the sources, every new process would compile PyTorch again."""
    folder = TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = sys.pycache_prefix = folder.name
    sys.dont_write_bytecode = False


def pytest_configure(config):
    if sys.dont_write_bytecode and not Path(torch.__spec__.cached).exists():
        _keep_bytecode(config)
    # Give each worker its own cores, or their thread pools would fight.
    if (worker := getattr(config, "workerinput", None)) and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))[: usable_cores()]
        os.sched_setaffinity(0, [cores[int(worker["workerid"].removeprefix("gw")) % len(cores)]])
        torch.set_num_threads(1)  # it counted the cores when it was imported


@pytest.fixture(scope="session", autouse=True)
def _decode_each_demo_recording_once():
    real = AudioCodec.encode

    @cache
    def decoded(path, rate, max_seconds):
        return real(AudioCodec(rate, max_seconds), path)

    def encode(codec, value):
        if isinstance(value, Path) and value.is_relative_to(DEMO):
            return decoded(value, codec.rate, codec.max_seconds).copy()
        return real(codec, value)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(AudioCodec, "encode", encode)
        yield


def _spread(rows, count):
    return list(rows)[:: max(1, len(rows) // count)]


@pytest.fixture(scope="class")
def few_rows():
    """Runs read only a sample of their data. In a run of a few steps, the rest takes most of the time."""
    real = training.read_rows

    def read_rows(*arguments):
        rows, valid = real(*arguments)
        return _spread(rows, 300), _spread(valid, 12)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "read_rows", read_rows)
        yield


def _train(out, *arguments):
    return training.train(parse([f"out={out}", "device=cpu", "train.validations=1", *arguments])).folder


@pytest.fixture(scope="session")
def train():
    """Train as the command does, without building an engine."""
    return _train


@pytest.fixture(scope="session")
def teacher(tmp_path_factory):
    """A half-trained left-to-right model, whose searches still disagree with each other."""
    return _train(tmp_path_factory.mktemp("teacher"), "task=seq2seq", "model=ar", "train.max_steps=80")


@pytest.fixture
def command(capsys):
    """Run a command line; return its status, standard output and standard error."""

    def call(*arguments):
        capsys.readouterr()
        return run([str(argument) for argument in arguments]), *capsys.readouterr()

    return call


@pytest.fixture
def install(monkeypatch):
    """Make the plugins in a folder visible for one test."""

    def add(folder):
        monkeypatch.syspath_prepend(folder)
        plugins.installed.cache_clear()

    yield add
    plugins.installed.cache_clear()
