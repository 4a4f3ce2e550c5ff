"""The text tasks as a user meets them: their files, their controls and their scores."""

import json
import math
from itertools import product

import numpy as np
import pytest
import torch
from rouge_score.rouge_scorer import RougeScorer
from tiny import CODECS, SOURCES, encode, random_model, search

import unigen
from unigen import plugins
from unigen.codecs.framed import Framed
from unigen.errors import UserError
from unigen.evaluation import evaluate, prepared, rows_of, with_references
from unigen.metrics.answers import AnswerScores
from unigen.metrics.ngrams import Cider, Distinct
from unigen.metrics.rouge import KINDS, Rouge
from unigen.models.styled import omit_or_repeat
from unigen.task import Piece
from unigen.text.trees import to_brackets
from unigen.text.words import split_words
from unigen_tasks.qa.spans import nearest_span
from unigen_tasks.summarization.search import SearchTeacher
from unigen_tasks.summarization.speakers import Chat


def task_of(name, **options):
    return plugins.create("task", {"name": name, **options})


def read(task, path, purpose="training"):
    records = task.splits({"train": str(path)}).read("train")
    return [
        row.example for row in prepared([with_references(record, task) for record in records], task, purpose)
    ]


def demo_rows(generator, name):
    return rows_of(generator.task.splits({"name": name}).read("test"), generator.task)


def test_rouge_equals_rouge_score_and_reads_any_script():
    output, reference = "Ann's dogs were running,\nat 3.5 km/h_ish.", "The dog runs. Ann ran at 3 km."
    expected = RougeScorer(KINDS, use_stemmer=True).score(reference.replace(". ", ".\n"), output)
    assert Rouge()([output], [[reference]]) == pytest.approx(
        {kind: 100 * expected[kind].fmeasure for kind in KINDS}
    )
    assert Rouge()(["кошка спит"], [["кошка спит"]])["rouge2"] == 100


def test_small_scores_by_hand():
    assert AnswerScores()(["The cat!", "red fox"], [["cat", "dog"], ["x", "a fox den"]]) == {
        "exact_match": 50,
        "f1": 75,
    }
    assert Distinct()(["a a b", "A b"], []) == {"distinct1": 40, "distinct2": pytest.approx(200 / 3)}
    # Each row has words of its own, so a copy has a cosine of one at the two orders that it reaches.
    assert Cider()(["a b", "x"], [["a b", "c d"]])["cider"] == pytest.approx(1000 * (2 / 4) / 2)


@pytest.mark.parametrize("model", ["naus", "cmlm", "glat_ctc", "dag", "ar"])
@pytest.mark.usefixtures("few_rows")
def test_every_model_meets_any_budget(train, tmp_path, model):
    folder = train(tmp_path, "task=summarization", f"model={model}", "train.max_steps=100")
    generator = unigen.load(folder, engine="torch")
    sources = [row.example["source"] for row in demo_rows(generator, "demo_summarization")[:12]]
    free = generator.generate(sources)
    for limits in ({"max_words": 3}, {"max_chars": 17}, {"max_words": 2, "max_chars": 12}):
        for output in generator.generate(sources, **limits):
            assert 0 < len(output.text.split()) <= limits.get("max_words", 99)
            assert len(output.text) <= limits.get("max_chars", 99)
            assert output.cut == (model == "ar")
    mixed = generator.generate([sources[0], {"source": sources[1], "max_words": 2}])
    assert (mixed[0].text, len(mixed[1].text.split()) <= 2) == (free[0].text, True)
    scores = evaluate(
        unigen.load(folder, engine="torch", max_words=2), demo_rows(generator, "demo_summarization")[:20]
    ).scores
    assert scores["length_compliance"] == 100


def test_the_search_teacher_finds_the_best_choice_of_a_short_sentence():
    texts = ["The old mayor, who is ill, resigned on Monday.", "The mayor resigned.", "A dog is ill."] * 2
    teacher, words = SearchTeacher(texts, 3), ["The", "old", "mayor", "who", "is", "ill", "resigned"]
    choices = [places for places in product(range(7), repeat=3) if places[0] < places[1] < places[2]]
    assert teacher.search(words) == list(max(choices, key=teacher.objective(words)))
    assert len(teacher(texts[0]).split()) == 3


def test_plain_text_is_enough_to_train_on(tmp_path):
    (plain := tmp_path / "plain.txt").write_text(
        "One two three four five. Then six seven eight.\n\nNine ten.\n"
    )
    assert [len(row["target"].split()) for row in read(task_of("summarization", search_words=3), plain)] == [
        3,
        2,
    ]
    pairs = read(task_of("gec"), plain)
    assert {row["target"] for row in pairs} == {
        "One two three four five.",
        "Then six seven eight.",
        "Nine ten.",
    }
    assert any(row["source"] != row["target"] for row in pairs)


def test_targets_under_an_unknown_name_are_not_taken_for_plain_text(tmp_path):
    (table := tmp_path / "pairs.csv").write_text("text,fixed\nhe go,He goes\n")
    with pytest.raises(UserError, match=r"pairs\.csv:1: the column 'fixed'.*data\.columns"):
        read(task_of("gec"), table)
    table.write_text('ID,Text\nd1,"Yes, we can."\n')
    assert {row["target"] for row in read(task_of("gec"), table)} == {"Yes, we can."}
    table.write_text('text\n"Yes, we\ncan."\n')
    assert {row["target"] for row in read(task_of("gec"), table)} == {"Yes, we\ncan."}


def test_a_wrapped_sentence_is_corrected_whole_and_keeps_its_lines(train, tmp_path, command):
    folder = train(tmp_path / "run", "task=gec", "train.max_steps=150")
    wrapped = (
        "The teacher opens   the   window            on\nMonday.\n\nthe farmer opens the book on Friday.\n"
    )
    (tmp_path / "in.txt").write_text(wrapped)
    printed = command("generate", f"checkpoint={folder}", f"input={tmp_path / 'in.txt'}", "engine=torch")[1]
    assert printed == wrapped.replace("the farmer", "The farmer")


def test_speakers_come_back():
    chat = Chat("Ann Lee: hi Bo\nBo: Ann Lee's Bob?")
    assert (chat, chat.reveal(chat.hide("Bo greets Ann Lee."))) == (
        "α: hi β\nβ: α's Bob?",
        "Bo greets Ann Lee.",
    )
    assert Chat("Ann: α is one") == "Ann: α is one"


TREE = "[IN:play play [SL:artist Miles Davis ] at [SL:time 5 ] ]"
SLOTS = [{"name": "artist", "start": 5, "end": 16}, {"slot": "time", "value": "5"}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", TREE),
        ("a.tsv", "play Miles Davis at 5\t[IN:play [SL:artist Miles Davis ] [SL:time 5 ] ]"),
        ("a.csv", f"\ufeffUtterance;Tree\r\nplay Miles Davis at 5;{TREE}\r\n"),
        ("a.bio", "# intent: play\nplay O\nMiles\tB-artist\nDavis I-artist\nat O\n5 B-time\n\n"),
        ("a.jsonl", json.dumps({"text": "play Miles Davis at 5", "intent": "play", "slots": SLOTS})),
        (
            "a.json",
            json.dumps(
                [
                    {
                        "text": "play Miles Davis at 5",
                        "intent": "play",
                        "slots": {"time": 5, "artist": "miles davis"},
                    }
                ]
            ),
        ),
    ],
)
def test_every_format_gives_the_same_tree(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read(task_of("semantic_parsing"), tmp_path / name) == [
        {"source": "play Miles Davis at 5", "target": TREE}
    ]


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("a.tsv", f"play it\t{TREE}", "a.tsv:1: the tree has the word 'Miles'"),
        ("a.bio", "# intent: x\nplay Q", "a.bio:1: a tag is O"),
        ("a.jsonl", '{"text": "a", "intent": "x", "slots": {"s": "b"}}', "a.jsonl:1: the value 'b'"),
    ],
)
def test_a_bad_parse_names_its_line(tmp_path, name, content, fault):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=fault):
        read(task_of("semantic_parsing"), tmp_path / name)


def test_a_malformed_output_scores_nothing():
    scores = task_of("semantic_parsing").score([TREE[:-1], TREE.replace("[SL:time 5 ]", "5")], [[TREE, TREE]])
    assert scores == {"exact_match": 0, "intent_accuracy": 50, "slot_f1": 40}


def test_a_parser_answers_in_json_and_reports_coverage(train, tmp_path, command):
    folder = train(tmp_path / "run", "task=semantic_parsing", "model=slot_refine", "train.max_steps=60")
    (tmp_path / "in.jsonl").write_text('{"text": "order soup for Anna on Monday"}\n')
    common = (f"checkpoint={folder}", "engine=torch")
    parse = json.loads(command("generate", *common, f"input={tmp_path / 'in.jsonl'}", "task.output=json")[1])
    assert [(slot["name"], slot["value"]) for slot in parse["slots"]] == [
        ("food", "soup"),
        ("name", "Anna"),
        ("day", "Monday"),
    ]
    scores = json.loads(command("evaluate", *common, "format=json")[1])
    assert scores["exact_match@50"] >= scores["exact_match@100"] == scores["exact_match"]
    assert command("generate", *common, f"input={tmp_path / 'in.jsonl'}", "max_words=3")[0] == 2


def test_nast_learns_styles_from_text_without_pairs(train, tmp_path):
    (corpus := tmp_path / "styles").mkdir()
    records = plugins.create("corpus", {"name": "demo_style_transfer"}, None).read("train")
    for style in ("negative", "positive"):
        lines = (record.text("target") + "\n" for record in records if record.text("style") == style)
        (corpus / f"{style}.txt").write_text("".join(lines))
    sizes = ("model.width=64", "model.feed_forward=128", "train.batch_tokens=500", "train.max_steps=300")
    folder = train(tmp_path / "run", "task=style_transfer", "model=nast", f"data.train={corpus}", *sizes)
    generator = unigen.load(folder, engine="torch")
    scores = evaluate(generator, demo_rows(generator, "demo_style_transfer")).scores
    assert scores["style_accuracy"] > 80
    assert scores["bleu"] > 60  # a copy scores 55
    with pytest.raises(UserError, match="style= one of negative, positive"):
        generator.generate(["The soup was awful."])
    with pytest.raises(UserError, match="positive"):
        generator.generate(["The soup was awful."], style="positiv")
    student = ("task=style_transfer", "model=style_cmlm", f"data.train={corpus}", "train.max_steps=2")
    with pytest.raises(UserError, match="needs pairs"):
        train(tmp_path / "alone", *student)
    labels = train(tmp_path / "student", *student, f"teacher={folder}") / "training/labels.jsonl"
    assert "kind" in labels.read_text().splitlines()[0] or "quick" in labels.read_text().splitlines()[0]


def test_a_contrastive_copy_loses_or_repeats_one_token():
    tokens, lengths = omit_or_repeat(
        torch.tensor([[1, 2, 3]] * 2), torch.tensor([3, 3]), torch.tensor([[0.5, 0.1], [0.5, 0.9]])
    )
    assert [row[:length].tolist() for row, length in zip(tokens, lengths, strict=True)] == [
        [1, 3],
        [1, 2, 2, 3],
    ]


def test_only_the_assistant_replies_and_it_reads_the_last_turns(tmp_path):
    messages = [
        {"role": role, "content": str(n)}
        for n, role in enumerate(["system", "user", "assistant", "user", "assistant"])
    ]
    (chat := tmp_path / "chat.jsonl").write_text(json.dumps({"id": 1, "messages": messages}))
    task = task_of("dialogue", turns=2)
    assert [(row["source"], row["source"].context, row["target"]) for row in read(task, chat)] == [
        ("1", ["0"], "2"),
        ("3", ["2"], "4"),
    ]
    for item in (messages[:4], {"messages": messages[:4]}, ["2", "3"], "1 __eou__ 2 __eou__ 3"):
        assert (source := task.request(item)["source"], source.context) == ("3", ["2"])


@pytest.mark.parametrize("model", ["ar", "cmlm", "cg_nar"])
@pytest.mark.usefixtures("few_rows")
def test_samples_differ_and_repeat_in_any_batch(train, tmp_path, model):
    options = ["model.heads.concepts.common=0.3"] * (model == "cg_nar")
    folder = train(tmp_path, "task=dialogue", f"model={model}", "train.max_steps=25", *options)
    generator = unigen.load(folder, engine="torch", samples=6, temperature=2)
    chats = [["Hi, this is Anna in Oslo.", "Some soup on Monday, please."], "Is there cake on Friday?"]
    outputs = generator.generate(chats)
    assert len(set(outputs[0].samples)) > 1
    assert outputs[1].samples == generator.generate(chats[1:])[0].samples
    if model != "cg_nar":  # its stages are the usual ones
        assert (
            outputs[1].samples
            == unigen.load(folder, precision="fp32", samples=6, temperature=2).generate(chats[1:])[0].samples
        )


def test_mutual_information_is_maximised_at_each_position():
    heads = {"masked": {"inputs": "uniform", "corruption": "all"}, "length": {"ratio": 1.0}, "backward": {}}
    model = random_model(heads, 3)
    model.heads["backward"].given.weight *= 60
    plain = search(model.eval(), name="one_pass")[0]
    assert search(model, name="mmi", backward_weight=0.0)[0] == plain
    head, backward, found = (
        model.heads["masked"],
        model.heads["backward"],
        search(model, name="mmi", backward_weight=0.9)[0],
    )
    assert found != plain
    for source, output in zip(SOURCES, found, strict=True):
        masks, size = torch.full((1, len(output)), CODECS["target"].mask), torch.tensor([len(output)])
        forward = head.output(head.states(masks, size, head.condition(encode(model, source))))[0].log_softmax(
            1
        )
        explained = backward.logits(backward.given.weight).log_softmax(1)[:, source].sum(1)
        assert (0.1 * forward + 0.9 / len(output) * explained).argmax(1).tolist() == output


def test_an_answer_is_a_stretch_of_the_passage():
    passage = "It opened in New York, on 4 May."
    assert passage[slice(*nearest_span("new Yorc", passage))] == "New York"
    task = task_of("qa")
    assert (
        task.request({"context": passage, "question": "Where?"})["source"].tag
        == task.request(f"{passage}\tWhere?")["source"].tag
    )
    with pytest.raises(UserError, match="no question"):
        task.request(passage)


def test_pointers_lead_back_to_the_answer_among_the_question_s_words():
    passage = (
        "In 1990 [sic] it rained." + " Nothing else is known." * 5 + " The museum opened in 1990, in May."
    )
    task, source = task_of("qa"), Framed(passage, "When was the museum opened?")
    codecs, words = task.codecs(), split_words(passage)
    codecs["source"].fit([passage, source.tag]), codecs["spans"].fit([])
    for answer, details in (
        ("1990", {"start": passage.rindex("1990"), "end": passage.rindex(",")}),
        ("", {}),
    ):
        ids = codecs["spans"].encode({"source": source, "target": answer}).tolist()
        written = to_brackets(codecs["spans"].tree(ids, len(words)), words)
        assert task.join({"source": source}, [Piece({"target": written}, 1.0)])[:2] == (answer, details)
    frames, row = codecs["words"].encode({"source": source})[:, 0], codecs["source"].encode(source)
    assert row[frames[0] - 1] == codecs["source"].start  # the passage's words come after the question


def test_a_picture_is_upright_opaque_and_refused_when_broken(tmp_path):
    from PIL import Image

    codec = task_of("captioning", image_size=8).codecs()["source"]
    picture, exif = Image.new("RGBA", (8, 8), (0, 0, 0, 0)), Image.Exif()
    picture.putpixel((0, 0), (255, 0, 0, 255))
    exif[0x0112] = 3  # upside down
    picture.save(tmp_path / "a.png", exif=exif)
    pixels = codec.decode(codec.encode(tmp_path / "a.png"))
    assert (pixels[-1, -1].tolist(), pixels[0, 0].tolist()) == ([255, 0, 0], [255] * 3)
    with pytest.raises(UserError, match="cannot read"):
        codec.encode(b"no picture")
    assert np.array_equal(codec.decode(codec.encode(pixels)), pixels)


def test_one_model_learns_two_tasks_in_their_shares(train, tmp_path, capsys):
    options = (
        "task.tasks=[semantic_parsing,summarization]",
        "task.weights=[2,1]",
        "model.width=64",
        "model.feed_forward=128",
    )
    folder = train(
        tmp_path, "task=multi", "model=ctc", *options, "train.batch_tokens=500", "train.max_steps=250"
    )
    assert "on 9000 rows" in capsys.readouterr().err
    generator = unigen.load(folder, engine="torch")
    records = generator.task.splits({"name": "mixture"}).read("test")
    scores = evaluate(generator, rows_of(records[::8], generator.task)).scores
    assert min(scores["semantic_parsing/intent_accuracy"], scores["summarization/rouge1"]) > 60
    assert math.isclose(
        2 * scores["mean"], scores["semantic_parsing/exact_match"] + scores["summarization/rouge1"]
    )
    assert "parse" in generator.generate(["order soup"], task="semantic_parsing")[0].details
    with pytest.raises(UserError, match="which task"):
        generator.generate(["order soup"])


def test_each_task_of_a_mixture_takes_its_own_files(tmp_path, command):
    parts = (f"data.of.gec.train={tmp_path / 'clean.txt'}", "data.of.summarization=demo_summarization")
    status, printed, _ = command(
        "train", "task=multi", "task.tasks=[gec,summarization]", *parts, "dry_run=true"
    )
    assert (status, "name: mixture" in printed, "clean.txt" in printed) == (0, True, True)
    (tmp_path / "clean.txt").write_text("".join(f"Line {number}.\n" for number in range(40)))
    data = {"gec": {"train": str(tmp_path / "clean.txt")}, "summarization": "demo_summarization"}
    splits = task_of("multi", tasks=list(data)).splits({"name": "mixture", "of": data})
    assert [len(splits.read(split)) for split in ("train", "valid")] == [3000 + 38, 200 + 2]


def test_a_table_can_be_the_reference(tmp_path, command):
    (tmp_path / "ref.jsonl").write_text(
        '{"context": "In Paris.", "question": "Where?", "answers": ["x", "Paris"]}'
    )
    (tmp_path / "out").write_text("the Paris\n")
    printed = command(
        "score", "task=qa", f"hyp={tmp_path / 'out'}", f"ref={tmp_path / 'ref.jsonl'}", "format=json"
    )[1]
    assert json.loads(printed)["exact_match"] == 100


def test_a_file_in_squads_layout_is_read(tmp_path):
    question = {"id": "q1", "question": "Who?", "answers": [{"text": "Ann"}, {"text": "Ann Lee"}]}
    content = {"version": "1.1", "data": [{"paragraphs": [{"context": "Ann Lee won.", "qas": [question]}]}]}
    (tmp_path / "mine.json").write_text(json.dumps(content, indent=1))
    task = plugins.create("task", {"name": "qa"})
    (record,) = task.splits({"train": [str(tmp_path / "mine.json")]}).read("train")
    assert task.example(record) == {"source": "Ann Lee won.", "target": "Ann", "target_2": "Ann Lee"}


def test_a_pictures_rows_become_its_references():
    rows = [{"source": name, "target": text} for name, text in ("ax", "by", "az")]
    groups = plugins.create("task", {"name": "captioning"}).prepare(rows, "scoring")
    assert list(groups) == [[{"source": "a", "target": "x", "target_2": "z"}], [rows[1]], []]
