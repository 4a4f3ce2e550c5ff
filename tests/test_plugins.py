import itertools
import subprocess
import sys
from pathlib import Path

import pytest

import unigen
from unigen.errors import UserError
from unigen_data_prep.demo import DemoPairs

TINY = ["model.width=32", "model.feed_forward=64", "model.encoder_layers=1", "train.warmup_steps=5"]
SENTENCES = [
    " ".join(words) for words in itertools.product(["ox", "horse"], ["eats", "is"], ["hay", "apples"])
]


@pytest.fixture
def probes(install):
    install(Path(__file__).with_name("plugins"))


@pytest.fixture(params=["torch", "onnx"])
def engine(request):
    if request.param == "onnx":
        pytest.importorskip("onnxruntime")
    return request.param


def test_a_model_may_write_floats(probes, train, tmp_path, engine):
    (tmp_path / "rows.tsv").write_text("source\ttarget\n" + "".join(f"{text}\t-\n" for text in SENTENCES * 5))
    options = ["task=points", "model=regressor", "train.max_steps=150", "train.rate=0.02", "model.dropout=0"]
    folder = train(tmp_path / "run", f"data.train={tmp_path / 'rows.tsv'}", *options, *TINY)
    (output,) = unigen.load(folder, engine=engine).generate(["horse eats hay"])
    assert output.values["target"].flatten() == pytest.approx([5, -1.5, 4, -1.5, 3, -1.5], abs=0.3)


def test_a_task_may_have_no_source(probes, train, tmp_path, engine):
    (tmp_path / "text.txt").write_text("".join(f"{text}\n" for text in SENTENCES * 5))
    options = ["task=babble", "model=babbler", "train.max_steps=100", "train.rate=0.03"]
    folder = train(tmp_path / "run", f"data.train={tmp_path / 'text.txt'}", *options, *TINY)
    one_by_one, together = (
        [output.text for output in unigen.load(folder, engine=engine, batch_size=size).generate([None] * 200)]
        for size in (1, 200)
    )
    assert one_by_one == together
    assert set(together) == set(SENTENCES)


def test_a_step_of_several_tokens_rolls_back(probes, teacher, engine):
    inputs = [record.text("source") for record in DemoPairs(DemoPairs.Config(), None).read("test")[:60]]
    greedy, jacobi = (
        unigen.load(teacher, engine=engine, precision="fp32", decoder=name).generate(inputs)
        for name in ("greedy", "jacobi")
    )
    assert [output.text for output in jacobi] == [output.text for output in greedy]
    saved = [slow.passes - fast.passes for slow, fast in zip(greedy, jacobi, strict=True)]
    assert min(saved) == 0 < max(saved)  # the rows of one batch accepted different amounts


@pytest.mark.parametrize(
    ("task", "model", "message"),
    [
        ("points", "ar", "writes tokens, not frames.*fit: regressor"),
        ("babble", "ctc", "needs a source.*babbler"),
    ],
)
def test_a_misfit_is_refused_with_the_choices_that_fit(probes, train, tmp_path, task, model, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "run", f"task={task}", f"model={model}", "data.train=never-opened.tsv")


def test_a_broken_or_clashing_plugin_is_named(install, command, tmp_path):
    (tmp_path / "bad-0.dist-info").mkdir()
    (tmp_path / "bad-0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: bad\nVersion: 0\n")
    (tmp_path / "bad-0.dist-info/entry_points.txt").write_text(
        "[unigen.tasks]\nmt = a:B\nbroken = absent:C\n"
    )
    install(tmp_path)
    assert "absent:C" in command("train", "task=broken")[2]
    assert "several plugins claim the task 'mt'" in command("train", "task=mt")[2]


def test_a_new_task_builds_and_learns(command, install, train, tmp_path):
    package = tmp_path / "my task"
    assert command("new", "task", "restore_case", f"out={package}")[0] == 0
    assert len((package / "unigen_restore_case/__init__.py").read_text().splitlines()) < 40
    build = "import setuptools.build_meta as backend; backend.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=package, check=True, capture_output=True)
    subprocess.run(
        [sys.executable, "-m", "zipfile", "-e", *package.glob("dist/*"), tmp_path / "site"], check=True
    )
    install(tmp_path / "site")
    generator = unigen.load(train(tmp_path / "run", "task=restore_case"), engine="torch")
    assert generator.generate(["on monday bill left new york"])[0].text == "On Monday Bill left New York."
    assert command("new", "task", "other", f"out={package}")[0] == 2
