"""Teachers, several references and denoising. Scripted teachers show exactly which rows are trained on."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from unigen.checkpoint import Checkpoint
from unigen.cli.arguments import parse
from unigen.codecs.framed import Framed
from unigen.codecs.text import TextCodec
from unigen.data.noise import hide_words
from unigen.errors import UserError
from unigen.outputs import Output
from unigen.training import labelling, run
from unigen.training.plan import plan_run

TINY = ["task=mt", "model.width=16", "model.feed_forward=16", "model.encoder_layers=1", "train.max_steps=2"]
PAIRS = [(f"row {n} of us", f"Zeile {n} von uns") for n in range(6)]


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    table = write(tmp_path_factory.mktemp("data") / "rows.tsv", ["source\ttarget", *map("\t".join, PAIRS)])
    return [f"data.train={table}", f"data.valid={table}"]


@pytest.fixture(scope="module")
def models(train, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    forward = train(folder / "a", *TINY, *data, "model=ar")
    for name in ("b", "[c,d]"):
        (folder / name).mkdir()
        for part in forward.iterdir():
            (folder / name / part.name).symlink_to(part)
    train(folder / "back", f"init={forward}", "data.backward=true", "train.max_steps=1")
    return folder


@pytest.fixture
def asked(monkeypatch):
    """Each teacher writes its folder's name before the input, and `b` refuses row 0. Lists what they read."""
    inputs = []

    def load(self, folder):
        def stream(examples):
            for example in examples:
                inputs.append(source := example["source"])
                refuses = folder.name == "b" and "0" in source
                yield Output() if refuses else Output(values={"target": f"{folder.name} {source}"})

        return SimpleNamespace(stream=stream, task=self.plan.task)

    monkeypatch.setattr(run.Run, "_load_teacher", load)
    return inputs


@pytest.fixture
def stores(monkeypatch):
    made, fit = [], run.fit_model
    monkeypatch.setattr(run, "fit_model", lambda model, store: (made.append(store), fit(model, store)))
    return made


def texts(store, indices=None):
    batch = store.batch(range(len(store)) if indices is None else indices)
    return [
        tuple(store.codecs[name].sketch(s.values[n, : s.lengths[n]]) for name, s in batch.streams.items())
        for n in range(len(batch))
    ]


def test_both_distilled_sets_and_both_kinds_of_extra_text(train, models, asked, stores, tmp_path):
    options = [
        f"teacher={models / 'a'}",
        f"backward_teacher={models / 'back'}",
        f"extra_sources={write(tmp_path / 'more.en', ['new one', '', 'new, two'])}",
        f"extra_targets={write(tmp_path / 'more.de', ['neu', ''])}",
    ]
    train(tmp_path / "run", *options, "train.max_steps=1")
    assert texts(stores[0]) == [
        *((source, f"a {source}") for source in [*dict(PAIRS), "new one", "new, two"]),
        *((f"back {target}", target) for target in [*dict(PAIRS).values(), "neu"]),
    ]
    asked.clear()
    train(tmp_path / "run", "resume=true", "train.max_steps=2")
    assert (asked, stores[1].fingerprint) == ([], stores[0].fingerprint)


def test_init_lends_its_labels_only_for_the_same_teaching(train, models, asked, stores, tmp_path):
    teaching = [f"teacher={models / 'a'}", "train.max_steps=1"]
    teaching.append(f"init={train(tmp_path / 'first', *teaching)}")
    asked.clear()
    train(tmp_path / "same", *teaching, "seed=1")
    assert (asked, texts(stores[1])) == ([], texts(stores[0]))
    others = write(tmp_path / "others.tsv", [f"{source}!\t{target}" for source, target in PAIRS])
    for number, change in enumerate(("teacher_decoder=beam", "recombined=1", f"data.train={others}")):
        asked.clear()
        train(tmp_path / str(number), *teaching, change)
        assert asked


def test_a_teacher_with_a_language_model_labels_anew(train, data, asked, tmp_path):
    teacher = train(tmp_path / "ctc", *TINY, *data, "model=ctc")
    lm = write(tmp_path / "lm.txt", [target for _, target in PAIRS])
    teaching = [
        f"teacher={teacher}",
        "teacher_decoder=ctc_beam",
        f"teacher_decoder.lm={lm}",
        "train.max_steps=1",
    ]
    first = train(tmp_path / "first", *teaching)
    asked.clear()
    train(tmp_path / "second", *teaching, f"init={first}")
    assert asked


def test_a_labelling_key_shows_tags_and_changed_files(tmp_path):
    def key(source):
        return labelling.labelling_key([], [{"source": source}])

    assert key(Framed("a", "de")) == key(Framed("a", "de")) != key(Framed("a", "fr"))
    assert key(write(tmp_path / "a.wav", "x")) != key(write(tmp_path / "a.wav", "xy"))
    assert not key(np.zeros(3))


def test_back_translation_alone_keeps_the_real_rows(train, data, models, asked, stores, tmp_path):
    options = [f"backward_teacher={models / 'back'}", f"extra_targets={write(tmp_path / 'more.de', ['neu'])}"]
    train(tmp_path / "run", *TINY, *data, *options, "reverse_distillation=false")
    assert texts(stores[0]) == [*PAIRS, ("back neu", "neu")]


def test_the_backward_model_reads_the_same_data_the_other_way(models, data):
    for options in ([], data[:1]):
        record = plan_run(parse([f"init={models / 'back'}", *options])).splits.read("train")[0]
        assert (record.text("target"), record.text("source")) == PAIRS[0]


@pytest.mark.parametrize("loss", ["ctc", "ddrs"])
def test_several_teachers_give_streams_or_rows(train, models, asked, stores, tmp_path, loss):
    train(
        tmp_path, f"teacher=[{models / 'a'},{models / 'b'}]", "model=ctc", f"loss={loss}", "train.max_steps=1"
    )
    (first, _), (second, _) = PAIRS[:2]
    if loss == "ddrs":
        assert list(stores[0].codecs) == ["source", "target", "target_2"]
        assert texts(stores[0])[:2] == [
            (first, f"a {first}", f"a {first}"),
            (second, f"a {second}", f"b {second}"),
        ]
    else:
        assert texts(stores[0])[:3] == [
            (first, f"a {first}"),
            (second, f"a {second}"),
            (second, f"b {second}"),
        ]


def test_references_come_from_columns_and_files(train, data, stores, tmp_path):
    table = write(tmp_path / "t.tsv", ["id\tsource\tother\ttarget", "1\ta\tB\tA", "2\tc\t\tC"])
    options = [f"data.train={table}", data[1], "data.reference_columns=other"]
    train(tmp_path / "run", *TINY, *options, f"data.reference_files={write(tmp_path / 'r', 'XY')}")
    assert texts(stores[0]) == [("a", "A"), ("a", "B"), ("a", "X"), ("c", "C"), ("c", "Y")]
    with pytest.raises(UserError, match="3 lines, but there are 2"):
        train(tmp_path / "bad", *TINY, *options, f"data.reference_files={write(tmp_path / 'r', 'XYZ')}")


def test_a_folder_named_like_a_list_is_one_teacher(models, monkeypatch):
    monkeypatch.chdir(models)
    assert plan_run(parse(["teacher=[c,d]"])).options["teacher"] == str(models / "[c,d]")
    assert plan_run(parse(["teacher=[a,b]"])).options["teacher"] == [str(models / "a"), str(models / "b")]


def test_recipe_teachers_differ_in_seed_and_direction():
    recipe = "recipe:multi30k_ar"
    plan = plan_run(parse([f"teacher=[{recipe},{recipe}]", f"backward_teacher={recipe}", "seed=5"]))
    earlier = [plan_run(command) for command in plan.earlier.values()]
    assert [(own.config.seed, own.splits.config.backward) for own in earlier] == [
        (5, False),
        (6, False),
        (5, True),
    ]


def test_init_keeps_its_model_beside_a_teacher(models):
    assert plan_run(parse([f"init={models / 'b'}", f"teacher={models / 'a'}"])).model.name == "ar"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("task=mt extra_sources=x", "only with a teacher="),
        ("teacher=a extra_targets=x", "only with a backward_teacher="),
        ("teacher=a extra_sources=x", "x: no such file"),
        ("teacher=[a,nowhere]", "not a checkpoint"),
        ("teacher=[]", "at least one"),
        ("teacher=a teacher_decoder=ctc", "needs a ctc head"),
        ("teacher=a backward_teacher=b", "same direction"),
        ("init=a teacher=back", "opposite direction"),
        ("init=a backward_teacher=back reverse_distillation=false", "needs extra_targets"),
        ("teacher=a data.denoise=0.3", "no teacher applies"),
        ("data=demo_asr data.denoise=0.3", "two sides are plain text"),
        ("data=demo_asr data.backward=true", "two sides are text"),
        ("data=demo_mt data.backward=true data.denoise=0.3", "do not go together"),
        ("data=demo_mt data.reference_columns=x", "needs a table"),
    ],
)
def test_a_mistake_is_refused_before_any_work(command, models, monkeypatch, arguments, message):
    monkeypatch.chdir(models)
    status, _, err = command("train", *arguments.split(), "out=run")
    assert (status, message in err, (models / "run").exists()) == (2, True, False), err


def test_labelling_goes_on_where_it_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(labelling, "CHUNK", 3)
    examples, read, path = [{"source": str(n)} for n in range(8)], [], tmp_path / "labels.jsonl"

    def stream(chunk):
        for example in chunk:
            read.append(example["source"])
            if len(read) == 5:
                raise KeyboardInterrupt
            yield Output(values={"target": example["source"] * 2})

    teacher = SimpleNamespace(stream=stream, task=SimpleNamespace(inputs=["source"]))
    with pytest.raises(KeyboardInterrupt):
        labelling.labels_for(path, lambda: teacher, examples)
    with next(tmp_path.iterdir()).open("a") as file:
        file.write('{"target": "33"}\n{"tar')  # as a crash leaves it
    labels, _ = labelling.labels_for(path, lambda: teacher, examples)
    assert labels == [{"target": str(n) * 2} for n in range(8)]
    assert ("".join(read), list(tmp_path.iterdir())) == ("0123434567", [path])


def test_a_run_from_before_these_options_resumes(train, models, asked, stores, tmp_path):
    folder = train(tmp_path, f"teacher={models / 'a'}", "recombined=1", "train.max_steps=1")
    checkpoint = Checkpoint(folder)
    older = {
        key: value for key, value in checkpoint.options.items() if "extra" not in key and "back" not in key
    }
    checkpoint.update(older | {"task": {"name": "mt"}})
    lines = [{}] * len(PAIRS) + [{"source": "spliced", "target": "gespleißt"}]
    write(folder / "training/labels.jsonl", map(json.dumps, lines))
    (folder / "training/state.safetensors").unlink()
    train(folder, "resume=true")
    assert texts(stores[1]) == [*PAIRS, ("spliced", "gespleißt")]


def test_noise_hides_its_share_in_spans_and_keeps_the_order():
    words = [f"w{n}" for n in range(40)]
    text = " ".join(words)
    assert hide_words(text, 0.0) == text
    assert hide_words("alone", 1.0) == "alone"
    noised = [hide_words(text, 0.3, seed) for seed in range(100)]
    for source in noised:
        shown = " ".join(source.runs).split()
        assert (len(shown), all(source.runs[1:-1])) == (28, True)
        assert shown == [word for word in words if word in shown]
    assert 3 < np.mean([12 / (len(source.runs) - 1) for source in noised]) < 6
    assert len("".join(hide_words("模型一次写出全部的词", 0.3).runs)) == 7


def test_only_a_gap_encodes_to_a_mask():
    codec = TextCodec(300, 100)
    codec.fit(["a b c d e f"])
    source = hide_words("a b c <mask> e f", 0.5)
    assert (codec.encode(source) == codec.mask).sum() == len(source.runs) - 1 > 0
    assert codec.mask not in codec.encode(str(source))


def test_pretraining_draws_new_noise_resumes_and_fine_tunes(train, data, stores, tmp_path):
    files = [write(tmp_path / name, side) for name, side in zip("ab", zip(*PAIRS, strict=True), strict=True)]
    options = [*TINY[:-1], "train.max_steps=4", f"data.train=[{files[0]},{files[1]}]", "data.denoise=0.5"]
    whole = train(tmp_path / "whole", *options)
    first, second = (
        sorted(texts(stores[0], next(stores[0].epoch(10**6, 0, n))), key=lambda row: row[1]) for n in (0, 1)
    )
    assert [row[1] for row in first] == [row[1] for row in second]
    assert first != second
    assert all("_" in source and "_" not in target for source, target in first + second)
    with pytest.raises(run.Paused):
        train(tmp_path / "broken", *options, "train.stop_after=2")
    broken = train(tmp_path / "broken", "resume=true")
    assert (broken / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    tuning = plan_run(parse([f"init={whole}", *data]))
    assert (tuning.splits.config.denoise, tuning.model.heads["ctc"]["ratio"]) == (None, None)
