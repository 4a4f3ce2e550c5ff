"""How options are read and layered."""

import pytest
import yaml

from unigen.cli.arguments import parse
from unigen.errors import UserError
from unigen.training.options import resolve
from unigen.training.plan import plan_run


@pytest.fixture
def resolved(command):
    def call(*arguments):
        status, out, err = command("train", *arguments, "dry_run=true")
        assert status == 0, err
        return yaml.safe_load(out)

    return call


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "did you mean 'train'"),
        ("train", "choose a task="),
        ("train --task asr", "key=value"),
        ("train task=mt task=asr", "twice"),
        ("train task=asr model=maskctc", "did you mean 'mask_ctc'"),
        ("train task=mt train.max_step=3", "did you mean 'train.max_steps'"),
        ("train task=mt train.max_steps=many", "train.max_steps=many"),
        ("train task=mt train.max_steps=0", ">= 1"),
        ("train task=mt max_steps=3", "did you mean 'train.max_steps'"),
        ("generate checkpoint=x input=- beam_size=4", "did you mean 'decoder.beam_size'"),
        ("train task=mt train=3", "group of options"),
        ("train task=mt model.heads.ctc.glance=1", "did you mean 'model.heads.ctc.glancing'"),
        ("train task=mt model=ctc decoder.iterations=10", "decoder.iterations"),
        ("train task=mt model=ctc decoder=beam", "these decoders fit it: ctc"),
        ("train task=mt model.augmentation.time_stretch=0", "audio"),
        ("train task=mt model.backbone.layers=2", "needs a pretrained encoder"),
        ("train task=mt data.root=here", "needs a corpus"),
        ("train task=mt data=an4", "is for the task 'asr'"),
        ("train data=an4 data.rot=x", "did you mean 'data.root'"),
        ("train data=an4 data.root=/nowhere", "Licence"),
        ("train task=mt resume=true", "out=DIR"),
        ("train task=mt device=abacus", "not available"),
        ("distill task=mt", "teacher="),
        ("train task=mt model=cmlm loss=oax", "did you mean 'oaxe'"),
        ("train task=mt model=cmlm loss=[]", "one or more names"),
        ("train task=mt model=cmlm loss=ddrs", "does not apply"),
        ("train task=mt model=cmlm loss.bon.n=3", "as in loss=[ce,bon]"),
        ("train task=mt model=cmlm loss=bon loss.weight=3", "loss.NAME.OPTION"),
        ("train task=mt model=cmlm loss=bon loss.bon.wieght=3", "did you mean 'loss.bon.weight'"),
        ("generate input=-", "checkpoint= is required"),
        ("generate checkpoint=nowhere input=-", "not a checkpoint"),
        ("generate checkpoint=x input=- thread=1", "did you mean 'threads'"),
        ("list modles", "did you mean 'models'"),
        ("new task Bad-Name", "lower-case"),
    ],
)
def test_a_mistake_gives_one_message_and_leaves_nothing(command, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = command(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err
    assert not any(tmp_path.iterdir())


def test_values_are_literal_and_paths_start_where_the_user_stands(resolved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd = "a=3,b#1/模型 (1) ${x}.tsv"
    data = resolved("task=mt", f"data.train={odd}", "data.valid=[null, 007]")["data"]
    assert data == {"train": [str(tmp_path / odd)], "valid": [str(tmp_path / "null"), str(tmp_path / "007")]}


def test_the_demo_sizes_apply_only_to_the_demo(resolved):
    demo, own = resolved("task=mt"), resolved("task=mt", "data.train=x.tsv")
    assert demo["model"]["width"] < own["model"]["width"]
    assert (demo["data"]["name"], own["train"]["max_steps"]) == ("demo_mt", None)


def test_a_new_choice_drops_the_options_of_the_old_one(resolved):
    options = resolved("recipe=an4_mask_ctc", "model=ar", "train.max_minutes=1")
    assert (list(options["model"]["heads"]), options["decoder"]["name"]) == (["causal"], "greedy")
    assert options["model"]["width"] == resolved("recipe=an4_mask_ctc")["model"]["width"]
    assert (options["train"]["max_steps"], options["train"]["max_minutes"]) == (None, 1)


def test_other_training_files_keep_the_columns_and_validation_set(resolved, tmp_path):
    (tmp_path / "my.yaml").write_text("task: mt\ndata: {train: /a.tsv, valid: /b.tsv, columns: [de, en]}\n")
    data = resolved(f"config={tmp_path / 'my.yaml'}", "data.train=/c.tsv")["data"]
    assert data == {"train": ["/c.tsv"], "valid": ["/b.tsv"], "columns": ["de", "en"]}


def test_a_recipes_teacher_gets_the_users_data_seed_and_budget(tmp_path):
    (tmp_path / "my.yaml").write_text("seed: 7\ntrain.max_steps: 10\n")
    arguments = ["recipe=multi30k_glat_ctc", "data.source=de", "data.target=en", "recombined=1"]
    plan = plan_run(parse([*arguments, f"config={tmp_path / 'my.yaml'}"]))
    teacher = plan_run(plan.earlier["teacher"]).config
    assert (teacher.data["source"], teacher.seed, teacher.train.max_steps) == ("de", 7, 10)


@pytest.mark.parametrize(
    "text", ["data: [a.en, a.de]", "decoder:", "train: 3", "- a", "a: [", "teacher: [a]"]
)
def test_a_mistake_in_a_file_is_a_message(command, tmp_path, text):
    (tmp_path / "my.yaml").write_text(text)
    assert command("train", "task=mt", f"config={tmp_path / 'my.yaml'}")[0] == 2


def test_the_command_wins_over_a_file(resolved, tmp_path):
    (tmp_path / "my.yaml").write_text("task: mt\nseed: 3\ntrain.rate: 1e-3\nmodel: {name: cmlm, width: 32}\n")
    options = resolved(f"config={tmp_path / 'my.yaml'}", "seed=4")
    assert (options["seed"], options["train"]["rate"], options["model"]["width"]) == (4, 0.001, 32)


@pytest.mark.parametrize("recipe", ["an4_mask_ctc", "multi30k_ar", "multi30k_glat_ctc"])
def test_a_dry_run_prints_a_file_that_resolves_to_itself(resolved, tmp_path, recipe):
    options = resolved(f"recipe={recipe}")
    assert options["train"]["max_steps"]
    (tmp_path / "again.yaml").write_text(yaml.safe_dump(options))
    assert resolved(f"config={tmp_path / 'again.yaml'}") == options


def test_a_choice_of_losses_replaces_and_an_option_alone_adjusts(resolved, tmp_path):
    def weights(*arguments):
        options = resolved("task=mt", "model=cmlm", *arguments)
        assert "loss" not in options
        return {name: own["weight"] for name, own in options["model"]["heads"]["masked"]["loss"].items()}

    assert weights("loss.bon.weight=0.9", "loss=[ce,bon]") == {"ce": 1, "bon": 0.9}
    assert weights("loss.ce.weight=2") == {"ce": 2}
    for key in ("loss", "model.heads.masked.loss"):
        (tmp_path / "my.yaml").write_text(f"{key}: {{ce: , bon: {{weight: 0.5}}}}")
        file = f"config={tmp_path / 'my.yaml'}"
        assert weights(file) == {"ce": 1, "bon": 0.5}
        assert weights(file, "loss.ce.weight=2") == {"ce": 2, "bon": 0.5}
        assert weights(file, "loss=oaxe") == weights(file, f"{key}=oaxe") == {"oaxe": 1}


def test_a_run_resumes_with_its_losses_and_passes_them_on(train, resolved, tmp_path):
    losses = ["loss=[ce,bon]", "loss.bon.weight=0.9"]
    (tmp_path / "t.tsv").write_text("a b\tc d\ne f\tg h\n")
    sizes = [
        "model.width=16",
        "model.feed_forward=16",
        "train.max_steps=1",
        f"data.train={tmp_path / 't.tsv'}",
    ]
    folder = train(tmp_path / "run", "task=mt", "model=cmlm", *sizes, *losses)
    resuming = [f"out={folder}", "resume=true"]
    assert resolved(*resuming, *losses) == resolved(*resuming)
    for other in ("loss=ce", "loss.bon.weight=0.8", "model.heads.masked.loss=ce"):
        with pytest.raises(UserError, match="differs from the run"):
            plan_run(parse([*resuming, other]))
    for options, names in (([], ["ce", "bon"]), (["model.heads.masked.loss.oaxe.weight=1"], ["oaxe"])):
        assert list(resolved(f"init={folder}", *options)["model"]["heads"]["masked"]["loss"]) == names


def test_init_drops_what_no_longer_holds():
    length = {"kind": "count", "ratio": 1.2, "intercept": 0.0}
    heads = {"length": length, "fertility": {"ratio": 7}}
    start = {"task": {"name": "mt"}, "model": {"name": "cmlm", "heads": heads}, "decoder": {}}

    def after(data, *arguments):
        return resolve(parse(["init=run", *arguments]), start | {"data": {"train": ["t.tsv"], **data}})

    assert "columns" not in after({"columns": ["en", "de"]}, "data.directions=en-fr")["data"]
    assert after({}, "model.heads.length.kind=count")["model"]["heads"]["length"].items() >= length.items()
    offset = after({}, "model.heads.length.kind=offset")["model"]["heads"]
    tuned = after({"denoise": 0.3}, "data.train=u.tsv")["model"]["heads"]
    for own in (offset, tuned):
        assert (own["length"].keys() & {"ratio", "intercept"}, own["fertility"]["ratio"]) == (set(), 7)


def test_a_student_takes_its_width_once():
    model = {"name": "t5", "heads": {"causal": {}}, "width": 512, "backbone": {"name": "transformers_text"}}
    teacher = {"task": {"name": "seq2seq", "vocabulary": "transformers"}, "model": model, "decoder": {}}

    def after(start, *arguments):
        return resolve(parse(["init=run", "data.train=t.txt", *arguments]), start)

    student = after(teacher)
    assert (student["model"]["width"], student["model"]["backbone"]["width"]) == (256, 256)
    assert after(teacher, "model.backbone.width=512")["model"]["width"] == 512
    assert after(student, "model.backbone.width=256")["model"]["width"] == 256
    for start, option, message in (
        (teacher, "model.backbone.width=1024", "can only narrow"),
        (teacher, "model.backbone.width=wide", "model.backbone.width=wide"),
        (teacher, "model.backbone=wide", "group of options"),
        (teacher, "model.width=128", "has model.backbone.width=256"),
        (student, "model.backbone.width=128", "has width 256"),
    ):
        with pytest.raises(UserError, match=message):
            after(start, option)
