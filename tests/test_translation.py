"""Language tags and context."""

import random

import pytest
import torch

import unigen
from unigen.checkpoint import Checkpoint
from unigen.cli.arguments import parse
from unigen.cli.evaluate import read_test_rows
from unigen.cli.inputs import read_inputs
from unigen.codecs.framed import Framed
from unigen.codecs.text import TextCodec
from unigen.errors import UserError
from unigen.training.plan import plan_run
from unigen.training.preparation import read_rows
from unigen_tasks.mt import Translation

WORDS = {"en": ["one", "two", "three"], "de": ["eins", "zwei", "drei"], "fr": ["un", "deux", "trois"]}
SMALL = ["model=ctc", "model.width=32", "model.feed_forward=32", "model.encoder_layers=2", "model.dropout=0"]
SMALL += ["model.decoder_layers=1", "train.batch_tokens=200", "train.warmup_steps=10", "train.rate=0.01"]


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def rows(*arguments):
    """Source, language, context and target of each training row."""
    train = next(argument for argument in arguments if argument.startswith("data.train"))
    plan = plan_run(parse(["task=mt", *arguments, train.replace("train", "valid", 1)]))
    examples = [row.example for row in read_rows(plan.splits, plan.task)[0]]
    return [(row["source"], row["source"].tag, row["source"].context, row["target"]) for row in examples]


@pytest.fixture(scope="module")
def tagged(train, tmp_path_factory):
    """Translates a number, and says the number before it too."""
    folder, chance = tmp_path_factory.mktemp("tagged"), random.Random(0)
    documents = [(chance.randrange(3), chance.randrange(3)) for _ in range(100)]
    for code, words in WORDS.items():
        pairs = [(words[a], words[b] if code == "en" else f"{words[b]} {words[a]}", "") for a, b in documents]
        write(folder / f"train.{code}", [line for lines in pairs for line in lines])
    files = f"[{','.join(str(folder / f'train.{code}') for code in WORDS)}]"
    data = [f"data.train={files}", f"data.valid={files}", "data.directions=[en-de,en-fr]"]
    return train(folder / "run", "task=mt", "task.context=1", *SMALL, *data, "train.max_steps=100")


def test_the_tag_and_the_context_decide_the_output(tagged):
    model = unigen.load(tagged, engine="torch", task={"language": "de"})
    inputs = ["one", "two", {"source": "three", "language": "fr"}, "", "two"]
    outputs = model.stream(model.task.in_context(map(model.task.request, inputs)))
    assert [output.text for output in outputs] == ["eins", "zwei eins", "trois deux", "", "zwei"]
    alone = unigen.load(tagged, engine="torch", task={"language": "fr", "use_context": False})
    assert [
        output.text for output in alone.stream(alone.task.in_context(map(alone.task.request, ["one", "two"])))
    ] == ["un", "deux"]


def test_a_missing_or_untrained_language_is_refused(tagged):
    with pytest.raises(UserError, match=r"task\.language= one of de, fr"):
        unigen.load(tagged, engine="torch").generate(["one"])
    with pytest.raises(UserError, match="unknown target language 'en'"):
        unigen.load(tagged, engine="torch", task={"language": "en"})
    with pytest.raises(UserError, match="was trained with"):
        unigen.load(tagged, engine="torch", task={"languages": "[de,fr,en]"})
    with pytest.raises(UserError, match=r"no task\.languages"):
        Translation(Translation.Config(language="de"))


def test_evaluate_scores_one_direction(command, tagged):
    files = f"data.test=[{tagged.parent / 'train.en'},{tagged.parent / 'train.fr'}]"
    status, _, err = command(
        "evaluate", f"checkpoint={tagged}", files, "data.directions=en-fr", "engine=torch"
    )
    assert (status, "200 rows" in err) == (0, True)


def test_a_student_keeps_to_its_teachers_languages(tagged):
    student = plan_run(parse([f"teacher={tagged}", "data.train=x.tsv", "data.directions=en-fr"]))
    assert student.task.config.languages == ("fr",)
    with pytest.raises(UserError, match="no tag for 'en'"):
        plan_run(parse([f"teacher={tagged}", "data.directions=de-en"]))
    with pytest.raises(UserError, match="no language tag or context"):
        plan_run(parse([f"teacher={tagged}", "recombined=1"]))


def test_no_text_encodes_to_a_tag_or_a_context():
    codec = TextCodec(300, 30).framing(context=2, tagged=True)
    codec.fit(["de a b"])
    ids = codec.encode(Framed("a", "de", ["b", "x" * 99, "c"])).tolist()
    assert ids == [*codec.encode("de"), codec.start, *codec.encode("a"), codec.end, *codec.encode("b")]
    assert codec.special.isdisjoint(codec.encode(Framed("de <s> a </s> b")).tolist())
    assert not len(codec.encode(Framed(" ", "de", ["b"])))
    codec.tagged = False
    assert codec.encode(Framed("a", "de")).tolist() == codec.encode("a").tolist()


def test_directions_come_from_columns_files_and_corpora(tmp_path):
    table = write(tmp_path / "t.tsv", ["de\ten\tfr", "ja\tyes\toui", "nein\tno\t"])
    expected = [("yes", "de", [], "ja"), ("no", "de", [], "nein"), ("yes", "fr", [], "oui")]
    assert rows(f"data.train={table}", "data.directions=[en-de,en-fr]") == expected
    named = {"a.en": ["yes", "no"], "a.de": ["ja", "nein"], "b.fr": ["oui"], "b.en": ["yes"]}
    files = f"data.train=[{','.join(str(write(tmp_path / name, lines)) for name, lines in named.items())}]"
    assert rows(files, "data.directions=[en-de,en-fr]") == expected
    with pytest.raises(UserError, match=r"b\.fr belongs to none"):
        rows(files, "data.directions=en-de")
    with pytest.raises(UserError, match="no rows for the direction de-fr"):
        rows(files, "data.directions=[en-de,en-fr,de-fr]")
    (tmp_path / "multi30k").mkdir()
    for code, words in WORDS.items():
        write(tmp_path / f"multi30k/train.{code}", words[:1])
    plan = plan_run(parse(["data=multi30k", f"data.root={tmp_path}", "data.directions=[en-fr,fr-de]"]))
    assert [[*row.fields.values()] for row in plan.splits.read("train")] == [
        ["one", "un", "fr"],
        ["un", "eins", "de"],
    ]


def test_a_table_names_each_rows_language_and_document(tmp_path):
    lines = [
        "doc\tsource\ttarget\tlang",
        "1\ta\tA\tde",
        "1\tb\tB\tde",
        "1\tc\tC\tde",
        "2\td\tD\tde",
        "2\td\tÐ\tfr",
    ]
    data = f"data.train={write(tmp_path / 't.tsv', lines)}"
    found = rows(data, "task.languages=[de,fr]", "task.context=2")
    assert [row[1:3] for row in found] == [
        ("de", []),
        ("de", ["a"]),
        ("de", ["b", "a"]),
        ("de", []),
        ("fr", []),
    ]
    with pytest.raises(UserError, match=r"t\.tsv:6: unknown target language 'fr'"):
        rows(data, "task.languages=de")
    with pytest.raises(UserError, match="'cs', but no training row"):
        rows(data, "task.languages=[de,fr,cs]")


def test_a_corpus_of_unrelated_sentences_gives_no_context():
    with pytest.raises(UserError, match="has no documents"):
        plan_run(parse(["task=mt", "task.context=1"])).splits.read("train")


def test_context_does_not_stretch_the_canvas(tagged):
    checkpoint = Checkpoint(tagged)
    codec = checkpoint.codecs["source"]
    sources = [codec.encode(Framed("one", "de", context)) for context in ([], ["two three two"])]
    source = codec.collate(sources).map(torch.from_numpy)
    assert (
        checkpoint.model().encode(source.values, source.lengths).lengths.tolist() == [len(sources[0]) + 1] * 2
    )


def test_generate_reads_documents_on_the_default_engine(command, tagged, tmp_path):
    arguments = [
        "generate",
        f"checkpoint={tagged}",
        f"input={write(tmp_path / 'in', ['one', 'two', '', 'two'])}",
    ]
    assert command(*arguments, "task.language=de", "precision=fp32")[:2] == (0, "eins\nzwei eins\n\nzwei\n")
    status, out, err = command(*arguments, "engine=torch")
    assert (status, out, err.count("say which language")) == (2, "", 1)


def test_stored_files_narrow_to_a_direction_or_a_language(tagged):
    french = {"task": {"language": "fr"}}
    for loading, asked in [({}, {"directions": "[en-fr]"}), (french, {})]:
        found = read_test_rows(tagged, loading, asked, "valid")
        assert [row.example["source"].tag for row in found] == ["fr"] * 200
    with pytest.raises(UserError, match=r"no rows for task\.language=fr"):
        read_test_rows(tagged, french, {"directions": "en-de"}, "valid")


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("t.csv", ["source,terms,lang", "one,,fr", "two,,"]),
        ("t.jsonl", ['{"source": "one", "language": "fr"}', '{"source": "two"}']),
    ],
)
def test_an_input_table_passes_on_its_language(tagged, tmp_path, name, lines):
    model = unigen.load(tagged, engine="torch", task={"language": "de", "use_context": False})
    items = [item for _, item in read_inputs(str(write(tmp_path / name, lines)), model)]
    assert [output.text for output in model.generate(items)] == ["un", "zwei"]


def test_bench_reads_the_test_set_with_each_task(command, train, tagged, tmp_path):
    files = [write(tmp_path / f"t.{code}", WORDS[code][:1]) for code in ("en", "fr")]
    data = [f"data.{split}=[{files[0]},{files[1]}]" for split in ("train", "valid", "test")]
    plain = train(tmp_path / "plain", "task=mt", *SMALL, *data, "train.max_steps=1")
    for folders, message in [((plain, tagged), "say which language"), ((tagged, plain), "language tags")]:
        status, _, err = command("bench", "checkpoint=[{},{}]".format(*folders), data[2], "engine=torch")
        assert (status, message in err, "cannot share the test set" in err) == (2, True, True)
    single = train(tmp_path / "single", "task=mt", "task.languages=fr", *SMALL, *data, "train.max_steps=1")
    assert command("bench", f"checkpoint=[{plain},{single}]", "engine=torch")[0] == 0
    inputs = [f"input={files[0]}", f"ref={files[1]}"]
    assert command("bench", f"checkpoint=[{plain},{single}]", *inputs, "engine=torch")[0] == 0
