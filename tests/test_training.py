import json
import signal
import subprocess
import sys
from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import unigen
from unigen.checkpoint import Checkpoint
from unigen.confidence import calibrate, fit_curve
from unigen.conformance.subject import Trained
from unigen.data.batching import cut, unpadded
from unigen.errors import UserError
from unigen.evaluation import Row
from unigen.nn.noise import Noise
from unigen.training.config import TrainConfig
from unigen.training.gradient import accumulate
from unigen.training.preparation import hold_out
from unigen.training.recombination import recombine
from unigen.training.run import Paused
from unigen_tasks.mt import Translation

TINY = ["task=mt", "model.width=16", "model.feed_forward=16", "model.encoder_layers=1", "train.max_steps=4"]


@pytest.fixture
def table(tmp_path):
    (tmp_path / "rows.tsv").write_text(
        "source\ttarget\n" + "".join(f"row {n}\tZeile {n}\n" for n in range(60))
    )
    return tmp_path / "rows.tsv"


def test_the_rate_follows_a_budget_in_steps_or_minutes():
    steps, minutes = (
        TrainConfig(max_steps=1000, rate=1, decay=0.5),
        TrainConfig(max_minutes=2, rate=1, decay=0.5),
    )
    assert [steps.rate_at(step, steps.progress(step, 1e9)) for step in (100, 500, 750)] == [1, 1, 0.5]
    assert [minutes.rate_at(10**6, minutes.progress(10**6, seconds)) for seconds in (60, 90, 120)] == [
        1,
        0.5,
        0,
    ]
    assert steps.rate_at(0, 0) < 0.01


def test_batches_hold_every_row_once_within_the_token_budget():
    sizes = np.random.default_rng(0).integers(1, 60, 500).tolist()
    batches = cut(np.argsort(sizes).tolist(), sizes, max_tokens=50)
    assert sorted(row for batch in batches for row in batch) == list(range(500))
    assert all(len(batch) == 1 or len(batch) * max(sizes[row] for row in batch) <= 50 for batch in batches)


@pytest.mark.parametrize("preset", ["task=mt model=glat_ctc", "task=asr model=mask_ctc"])
def test_bf16_gives_nearly_the_fp32_gradient_for_every_weight(train, tmp_path, preset):
    trained = Trained(train(tmp_path, *preset.split(), "train.max_steps=2"))
    models = [trained.checkpoint.model() for _ in range(2)]
    for model, bf16 in zip(models, (False, True), strict=True):
        accumulate(model, [trained.batch(range(32))], seed=0, step=0, progress=0, bf16=bf16)
    for exact, rough in zip(*(model.parameters() for model in models), strict=True):
        assert (rough.grad - exact.grad).norm() < 0.3 * exact.grad.norm() + 1e-4


def test_noise_belongs_to_the_row_and_is_uniform():
    assert torch.equal(Noise(1, 2, [5, 9]).uniform(30)[1, :4], Noise(1, 2, [9]).uniform(4)[0])
    counts = Counter((10 * Noise(0, 0, range(100)).uniform(100)).long().flatten().tolist())
    assert all(880 < counts[tenth] < 1120 for tenth in range(10))


def test_no_input_is_both_held_out_and_trained_on():
    rows = [Row("", {"source": str(n % 100), "target": str(n)}) for n in range(300)]
    train, valid = hold_out(rows, Translation(Translation.Config()))
    assert (len(train), len(valid)) == (285, 15)
    assert {row.example["source"] for row in train}.isdisjoint(row.example["source"] for row in valid)


def test_confidence_is_the_quality_that_such_scores_had():
    scores = [0.9] * 40 + [0.95] * 40
    curve = fit_curve(scores, ["abxx"] * 40 + ["abcd"] * 40, ["abcd"] * 80)
    assert [calibrate(score, curve) for score in (0.45, 0.9, 0.925, 1)] == pytest.approx([0.25, 0.5, 0.75, 1])


def test_recombined_sentences_are_new_splices():
    made = recombine(["a dog in the park", "two men in a boat"], 10, seed=0)
    assert sorted(made) == ["a dog in a boat", "two men in the park"]


def test_what_is_left_out_is_counted_with_its_line(train, table, tmp_path, capsys):
    with table.open("a") as file:
        file.write(f"{'x ' * 300}\ty\n\tno source\nshort\t{'Zeile 1 ' * 20}\n")
    options = ["task.max_tokens=100", "model.heads.ctc.extra=0", f"data.train={table}", f"data.valid={table}"]
    train(tmp_path / "run", *TINY, *options)
    err = capsys.readouterr().err
    assert f"1 of 63 rows are too long and are left out; the first is {table}:62" in err
    assert f"blank or silent source and are left out; the first is {table}:63" in err
    assert f"1 of 61 pairs have a target too long for the ctc head to align; the first is {table}:64" in err


def test_a_budget_in_minutes_ends_and_logs_to_tensorboard(train, table, tmp_path):
    folder = train(tmp_path / "run", *TINY[:-1], "train.max_minutes=0.02", f"data.train={table}")
    assert Checkpoint(folder).findings.step >= 1
    assert "valid/averaged/bleu" in EventAccumulator(str(folder / "tensorboard")).Reload().Tags()["scalars"]


def test_resuming_refuses_changed_data_and_can_extend_the_budget(train, table, tmp_path):
    folder = train(tmp_path / "run", *TINY, f"data.train={table}")
    with pytest.raises(Paused):
        train(folder, "resume=true", "train.max_steps=9", "train.stop_after=6")
    table.write_text(table.read_text().replace("Zeile 1", "Zeile 2"))
    before = (folder / "config.yaml").read_text()
    with pytest.raises(UserError, match="data has changed"):
        train(folder, "resume=true", "train.max_steps=12")
    assert (folder / "config.yaml").read_text() == before


def test_moved_data_is_asked_for_again(command, train, table, tmp_path):
    folder = train(tmp_path / "run", *TINY, f"data.train={table}", f"data.test={table}")
    moved = table.rename(tmp_path / "moved.tsv")
    for arguments, option in (
        (["train", f"out={folder}", "resume=true"], "data.train="),
        (["train", f"out={tmp_path / 'tuned'}", f"init={folder}"], "data.train="),
        (["evaluate", f"checkpoint={folder}"], "data.test="),
    ):
        assert f"has moved, give {option} again" in command(*arguments)[2]
    train(folder, "resume=true", f"data.train={moved}", "train.max_steps=5")


def test_resume_does_not_take_over_someone_elses_folder(train, tmp_path):
    (tmp_path / "training").mkdir()
    with pytest.raises(UserError, match="never overwritten"):
        train(tmp_path, *TINY, "resume=true")


def test_evaluate_reads_a_table_in_the_direction_of_training(command, train, table, tmp_path):
    table.write_text(table.read_text().replace("source\ttarget", "en\tde"))
    folder = train(tmp_path / "run", *TINY, f"data.train={table}", "data.columns=[de,en]")
    assert (
        "reference: row 0"
        in command("evaluate", f"checkpoint={folder}", f"data.test={table}", "engine=torch")[2]
    )


def test_ctrl_c_leaves_a_usable_checkpoint(table, tmp_path):
    arguments = [*TINY[:-1], f"data.train={table}", "train.validations=2000", f"out={tmp_path / 'run'}"]
    with subprocess.Popen(
        [sys.executable, "-m", "unigen", "train", *arguments], stderr=subprocess.PIPE, text=True
    ) as run:
        next(line for line in run.stderr if line.startswith("step "))
        run.send_signal(signal.SIGINT)
        err = run.stderr.read()
    assert (run.returncode, "resume=true" in err, "Traceback" in err) == (130, True, False)
    assert len(unigen.load(tmp_path / "run", engine="torch").generate(["row 1"])) == 1


def test_distill_labels_starts_from_the_teacher_and_compares(command, teacher, tmp_path):
    options = ["model=glat_ctc", "train.max_steps=30", "train.validations=1", "recombined=0.1"]
    status, out, err = command("distill", f"teacher={teacher}", *options, f"out={tmp_path}")
    assert status == 0
    assert "% of the weights start from" in err
    assert [line.split()[0] for line in out.splitlines()[-2:]] == ["teacher", "student"]
    added = [
        json.loads(line) for line in (tmp_path / "training/labels.jsonl").read_text().splitlines()[3000:]
    ]
    outputs = unigen.load(teacher).generate([row["source"] for row in added])
    assert len(added) > 250
    assert np.mean([row["target"] == output.text for row, output in zip(added, outputs, strict=True)]) >= 0.99


def test_a_recipe_trains_its_teacher_first_and_resumes(train, tmp_path, monkeypatch):
    monkeypatch.setattr("unigen.loading.find_spec", lambda name: None)  # the teacher builds no engine
    corpus = tmp_path / "multi30k"
    corpus.mkdir()
    for split in ("train", "val"):
        for language in ("en", "de"):
            (corpus / f"{split}.{language}").write_text("".join(f"{language} {n} x\n" for n in range(9)))
    arguments = ["recipe=multi30k_glat_ctc", f"data.root={tmp_path}", "train.max_steps=3"]
    with monkeypatch.context() as patch, pytest.raises(Paused):
        patch.setattr("unigen.training.labelling._label", Mock(side_effect=KeyboardInterrupt))
        train(tmp_path / "run", *arguments)
    taught = (tmp_path / "run/teacher/training/state.safetensors").stat().st_mtime_ns
    (tmp_path / "moved").mkdir()
    corpus.move_into(tmp_path / "moved")
    arguments[1] = f"data.root={tmp_path / 'moved'}"
    with pytest.raises(Paused):
        train(tmp_path / "run", "resume=true", arguments[1], "train.stop_after=1")
    assert Checkpoint(train(tmp_path / "run", *arguments, "resume=true")).findings.step == 3
    assert (tmp_path / "run/teacher/training/state.safetensors").stat().st_mtime_ns == taught


def test_a_batch_splits_where_padding_costs_more_than_another_batch():
    sizes = [40, 39, 10, 10, 9]
    assert unpadded([0, 1, 2, 3, 4], sizes, 20) == [[0, 1], [2, 3, 4]]
    assert unpadded([0, 1, 2, 3, 4], sizes, 90) == [[0, 1, 2, 3, 4]]
