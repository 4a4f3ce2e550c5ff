"""The commands that use a checkpoint."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import light
import pytest

import unigen
from unigen.conformance.subject import Trained
from unigen.errors import UserError

LINES = ["call emma on five five five", "", "meet bill at ten"]
needs_onnx = pytest.mark.skipif(sys.version_info >= (3, 15), reason="ONNX Runtime has no build")


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(LINES))
    return tmp_path / "in.txt"


def test_generate_agrees_with_python_in_both_formats(command, teacher, inputs):
    expected = unigen.load(teacher).generate(LINES)
    arguments = ("generate", f"checkpoint={teacher}", f"input={inputs}")
    assert command(*arguments)[1].splitlines() == [output.text for output in expected]
    rows = [json.loads(line) for line in command(*arguments, "format=jsonl", "trace=true")[1].splitlines()]
    assert [(row["output"], row["passes"]) for row in rows] == [(row.text, row.passes) for row in expected]
    assert (len(rows[0]["trace"]), rows[0]["trace"][-1]) == (rows[0]["passes"], rows[0]["output"])
    assert 0 < rows[0]["confidence"] < 1


def test_generate_keeps_an_existing_file_unless_told(command, teacher, inputs):
    arguments = ("generate", f"checkpoint={teacher}", f"input={inputs}", f"output={inputs}")
    assert (command(*arguments)[0], inputs.read_text().splitlines()) == (2, LINES)
    assert command(*arguments, "overwrite=true")[0] == 0
    assert inputs.read_text().splitlines() == [row.text for row in unigen.load(teacher).generate(LINES)]


@pytest.mark.parametrize("bad", [b"ten " * 30, b"x" * 3_000_000, b"caf\xe9"], ids=["long", "huge", "latin-1"])
def test_a_refused_line_keeps_its_place_and_sets_the_status(command, teacher, inputs, bad):
    inputs.write_bytes(b"\n".join([LINES[0].encode(), bad, LINES[0].encode()]))
    status, out, err = command("generate", f"checkpoint={teacher}", f"input={inputs}", "task.max_tokens=20")
    first, refused, last = out.splitlines()
    assert (status, refused, last) == (2, "", first)
    assert "in.txt:2" in err


@pytest.mark.usefixtures("few_rows")
def test_speech_input_may_be_a_recording_a_folder_a_list_or_a_manifest(command, train, teacher, tmp_path):
    trained = Trained(train(tmp_path / "run", "task=asr", "train.max_steps=1"))
    (tmp_path / "clips").mkdir()
    shutil.copyfile(trained.inputs[0], tmp_path / "clips/a.opus")
    (tmp_path / "list.txt").write_text("clips/a.opus\n")
    (tmp_path / "manifest.csv").write_text("Text,Audio\nhello,clips/a.opus\n")
    (output,) = {
        command(
            "generate",
            f"checkpoint={trained.folder}",
            f"input={tmp_path / name}",
            "engine=torch",
            "format=jsonl",
        )[1]
        for name in ("clips/a.opus", "clips", "list.txt", "manifest.csv")
    }
    assert json.loads(output)["input"] == str(tmp_path / "clips/a.opus")
    assert (
        "reads text" in command("generate", f"checkpoint={teacher}", f"input={tmp_path / 'clips/a.opus'}")[2]
    )


def test_evaluate_equals_generate_then_score(command, teacher, inputs, tmp_path):
    hyp, ref = tmp_path / "hyp.txt", tmp_path / "ref.txt"
    ref.write_text("Call Emma on 5 5 5\n\nMeet Bill at 10\n")
    command("generate", f"checkpoint={teacher}", f"input={inputs}", f"output={hyp}")
    scored = json.loads(command("score", "task=seq2seq", f"hyp={hyp}", f"ref={ref}", "format=json")[1])
    evaluated = command("evaluate", f"checkpoint={teacher}", f"data.test=[{inputs},{ref}]", "format=json")[1]
    assert json.loads(evaluated) == scored
    assert scored["empty_outputs"] == pytest.approx(100 / 3)


@pytest.mark.parametrize(
    ("task", "metric", "perfect"), [("asr", "wer", 0), ("mt", "chrf", 100), ("seq2seq", "chrf", 100)]
)
def test_each_task_has_a_runnable_evaluation_script(inputs, task, metric, perfect):
    script = Path(__file__).parents[1] / "tasks" / task / "evaluate.py"
    out = subprocess.check_output([sys.executable, script, f"hyp={inputs}", f"ref={inputs}", "format=json"])
    assert json.loads(out)[metric] == pytest.approx(perfect)


def test_bench_reports_percentiles_and_throughput(command, teacher, inputs):
    (row,) = json.loads(command("bench", f"checkpoint={teacher}", f"input={inputs}", "format=json")[1])
    assert 0 < row["p50_ms"] <= row["p95_ms"] <= row["p99_ms"]
    assert row["inputs_per_second"] > 0


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("tasks", "mt"),
        ("models", "cmlm"),
        ("decoders", "beam"),
        ("losses", "ctc"),
        ("data", "tatoeba"),
        ("recipes", "multi30k_ar"),
    ],
)
def test_list(command, kind, name):
    assert name in [row["name"] for row in json.loads(command("list", kind, "task=mt", "format=json")[1])]
    assert name in command("list", kind)[1]


def test_help_imports_nothing_heavy():
    script = (
        "import sys, unigen.cli.main as cli; cli.run(['--help']); print({'numpy', 'torch'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


@needs_onnx
def test_an_export_is_ready_to_decode_with_the_chosen_decoder(command, teacher, inputs, tmp_path):
    out = tmp_path / "shipped"
    assert command("export", f"checkpoint={teacher}", f"out={out}", "decoder=beam", "precision=fp32")[0] == 0
    _, text, err = command("generate", f"checkpoint={out}", f"input={inputs}", "precision=fp32")
    assert text.splitlines() == [
        row.text for row in unigen.load(teacher, engine="torch", decoder="beam").generate(LINES)
    ]
    assert "Building" not in err
    assert not (out / "training").exists()
    python = light.install(out, tmp_path / "site")
    assert (
        python("-m", "unigen", "generate", f"checkpoint={out}", f"input={inputs}", "precision=fp32").stdout
        == text
    )
    assert command("export", f"checkpoint={teacher}", f"out={out}")[0] == 2


@needs_onnx
def test_a_read_only_checkpoint_builds_its_engine_elsewhere(teacher, tmp_path, monkeypatch):
    copy = shutil.copytree(teacher, tmp_path / "copy", ignore=shutil.ignore_patterns("engines"))
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # permissions do not bind root
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    assert unigen.load(copy).generate(LINES) == unigen.load(teacher).generate(LINES)
    assert any((tmp_path / "cache").rglob("*.onnx"))
    assert not (copy / "engines").exists()


def test_without_onnx_runtime_pytorch_decodes_and_says_so(command, teacher, inputs, monkeypatch):
    monkeypatch.setattr("unigen.loading.find_spec", lambda name: None)
    status, out, err = command("generate", f"checkpoint={teacher}", f"input={inputs}")
    assert (status, len(out.splitlines()), len(err.splitlines())) == (0, 3, 1)
    assert "3.14" in err


@pytest.mark.parametrize(
    "options",
    [{"engine": "torch", "precision": "int8"}, {"engine": "onnx", "device": "cuda"}, {"task": "mt"}],
)
def test_options_that_cannot_apply_are_refused(teacher, options):
    with pytest.raises(UserError):
        unigen.load(teacher, **options)


@pytest.mark.parametrize("options", [{"precision": "bf16"}, {"device": "cuda"}])
def test_other_precisions_and_devices_give_nearly_the_reference(teacher, options):
    if "device" in options and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")
    reference, other = (unigen.load(teacher, engine="torch", **own).generate(LINES) for own in ({}, options))
    assert [row.confidence for row in other] == pytest.approx([row.confidence for row in reference], abs=0.05)


@pytest.mark.parametrize(
    ("kind", "name", "fits", "misfits"),
    [
        ("decoders", "imputer", "imputer", "ctc"),
        ("losses", "nmla", "ctc", "imputer"),
        ("losses", "oaxe", "nat", "disco"),
    ],
)
def test_a_listing_names_only_the_models_that_fit(command, kind, name, fits, misfits):
    models = {row["name"]: row["models"] for row in json.loads(command("list", kind, "format=json")[1])}[name]
    assert (fits in models, misfits in models) == (True, False)


def test_every_head_is_listed_with_its_options(command):
    heads = {row["name"]: row["options"] for row in json.loads(command("list", "heads", "format=json")[1])}
    assert (heads["markov"]["order"], heads["length"]["kind"]) == (4, "count")


def test_lines_saved_as_csv_are_never_scored_by_their_last_comma(command, tmp_path):
    for name in ("out.csv", "ref.txt"):
        (tmp_path / name).write_text("Ein Hund, ja\nZwei Katzen, nein\n")
    status, _, err = command("score", "task=mt", f"hyp={tmp_path / 'out.csv'}", f"ref={tmp_path / 'ref.txt'}")
    assert status == 2 and "commas may be text" in err
