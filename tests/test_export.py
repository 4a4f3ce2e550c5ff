"""An export where PyTorch is not installed, and checkpoints that are not as they were saved."""

import json
import os
import shutil
import signal
from pathlib import Path

import light
import numpy as np
import pytest
import soundfile

import unigen
from unigen.checkpoint import Checkpoint
from unigen.cli.main import run
from unigen.config import merge, read_yaml, to_yaml
from unigen.errors import UserError

onnx = pytest.importorskip("onnx")

RELEASED = Path(__file__).with_name("released")
CLIP = (np.sin(np.arange(8000) ** 2 / 2e4), 16_000)
SERVE = """
import sys, unigen
from unigen.serving.app import create_app
print(unigen.load(sys.argv[1]).generate([sys.argv[2]])[0].text)
"""


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Made on a processor with VNNI, with a language model that is then deleted."""
    folder = tmp_path_factory.mktemp("private")
    (folder / "sentences.txt").write_text("the dog\na dog runs\n")
    options = ["decoder=ctc_beam", f"decoder.lm={folder / 'sentences.txt'}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unigen.engines.onnx_cache.int8_weight_bits", lambda: 8)
        assert run(["export", f"checkpoint={RELEASED / 'speech'}", f"out={folder / 'out'}", *options]) == 0
    (folder / "sentences.txt").unlink()
    return (folder / "out").rename(tmp_path_factory.mktemp("elsewhere") / "moved")


@pytest.fixture
def copy(export, tmp_path):
    return shutil.copytree(export, tmp_path / "copy")


def test_an_export_runs_on_its_own_requirements(export, tmp_path):
    python, clip = light.install(export, tmp_path / "site"), tmp_path / "clip.flac"
    soundfile.write(clip, CLIP[0][::2], 8000)
    (expected,) = unigen.load(export).generate([clip])
    generate = ["-m", "unigen", "generate", f"checkpoint={export}", f"input={clip}"]
    row = json.loads(python(*generate, "format=jsonl", "timestamps=true").stdout)
    assert row["output"] == expected.text != ""
    assert python("-c", SERVE, export, clip).stdout == f"{expected.text}\n"
    for arguments in ([*generate, "precision=fp32"], [*generate, "engine=torch"], ["-m", "unigen", "train"]):
        done = python(*arguments)
        assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr


def test_an_export_suits_any_processor_and_names_no_path(export, monkeypatch, capsys):
    for bits in (7, 8):
        monkeypatch.setattr("unigen.engines.onnx_cache.int8_weight_bits", lambda bits=bits: bits)
        unigen.load(export)
    assert "Building" not in capsys.readouterr().err
    for file in filter(Path.is_file, export.rglob("*")):
        assert b"private0" not in file.read_bytes() and bytes(RELEASED.parents[1]) not in file.read_bytes()


def test_a_terminated_export_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("unigen.cli.export.write_runtime", lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        run(["export", f"checkpoint={RELEASED / 'text'}", f"out={tmp_path / 'out'}"])
    assert not list(tmp_path.iterdir())


def _flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) * 3 // 4] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "altered": _flip,
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "absurd": lambda path: os.truncate(path, 2**38),  # sparse, so it takes no room
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "pattern", ["config.yaml", "model.safetensors", "codecs/*/*.model", "assets/*", "**/*.onnx"]
)
def test_a_damaged_file_is_refused(copy, pattern, damage):
    for path in copy.glob(pattern):
        DAMAGE[damage](path)
    with pytest.raises(UserError, match=r"damaged|format version None"):
        unigen.load(copy)


def test_a_newer_format_is_refused_before_anything_else(copy):
    (copy / "config.yaml").write_text("format_version: 3\nall: [is, different]\n")
    with pytest.raises(UserError, match=r"format version 3.*upgrade"):
        unigen.load(copy)


def test_the_owner_may_edit_the_options_without_their_checksum(copy):
    options = merge(read_yaml(copy / "config.yaml"), {"decoder": {"beam_size": 3}})
    (copy / "config.yaml").write_text(to_yaml(options))
    with pytest.raises(UserError, match="delete its `checksum:` line"):
        unigen.load(copy)
    del options["checksum"]
    (copy / "config.yaml").write_text(to_yaml(options))
    assert unigen.load(copy).decoder.config.beam_size == 3


def test_weights_for_another_vocabulary_are_refused(export, tmp_path):
    own = Checkpoint(export)
    other = Checkpoint.create(
        tmp_path,
        own.options,
        {"target": Checkpoint(RELEASED / "text").codecs["target"]} | {"more": own.codecs["target"]},
    )
    shutil.copy(export / "model.safetensors", tmp_path)
    with pytest.raises(UserError, match="checksum"):
        other.verify()


LAUGHS = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{x: *a{n}, y: *a{n}}}\n" for n in range(60))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": {"width": 2**20}}, "far larger"),
        ({"model": {"encoder_layers": 10**9}}, "far larger"),
        ({"model": {"feed_forward": 24}}, "does not match"),
        ({"model": {"heads": 5}}, "damaged"),
        (LAUGHS, "more than 50,000 values"),
        ("deep:\n" + "- " * 2000, "damaged"),
    ],
    ids=range(6),
)
def test_options_with_no_checksum_cannot_ask_for_absurd_work(tmp_path, change, message):
    path = shutil.copytree(RELEASED / "text", tmp_path / "copy") / "config.yaml"
    is_text = isinstance(change, str)
    path.write_text(path.read_text() + change if is_text else to_yaml(merge(read_yaml(path), change)))
    with pytest.raises(UserError, match=message):
        unigen.load(path.parent, engine="torch")


def test_a_graph_reads_no_file_and_its_record_imports_nothing(tmp_path, monkeypatch):
    from unigen.engines.onnx import Graph
    from unigen.engines.onnx_cache import _plugin_code

    monkeypatch.chdir(tmp_path)
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 23]> g (float[1] x0) => (float[1] y) { y = Add (x0, secret) }'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(1, np.float32), "secret"))
    onnx.save(model, "graph.onnx", save_as_external_data=True, location="secret.bin", size_threshold=0)
    with pytest.raises(UserError, match="cannot open"):
        Graph(Path("graph.onnx")).run([np.zeros(1, np.float32)], 1)

    (tmp_path / "eager").mkdir()
    for name in ("__init__", "part"):
        (tmp_path / f"eager/{name}.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    assert list(_plugin_code(["eager.part"])) == ["eager.part"]
