import os

import pytest
import torch

from unigen import plugins
from unigen.cli.arguments import parse
from unigen.cli.main import run
from unigen.engines.processor import usable_cores
from unigen.training.run import train as train_run


def pytest_xdist_auto_num_workers():
    return usable_cores()


def pytest_configure(config):
    """Give each worker its own cores, or their thread pools would fight."""
    if (worker := getattr(config, "workerinput", None)) and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))[: usable_cores()]
        os.sched_setaffinity(0, [cores[int(worker["workerid"].removeprefix("gw")) % len(cores)]])
        torch.set_num_threads(1)  # it counted the cores when it was imported


def _train(out, *arguments):
    return train_run(parse([f"out={out}", "device=cpu", "train.validations=1", *arguments])).folder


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
