"""Terms and drafts, from the user's files to the output, on networks with random weights."""

import gzip
import json
import re
from types import SimpleNamespace

import pytest
import torch

from unigen import plugins
from unigen.codecs.constraints import ConstraintCodec, Controls
from unigen.config import build
from unigen.controls import example_of
from unigen.decoder_choice import create_decoder
from unigen.engines.eager import EagerEngine
from unigen.errors import UserError
from unigen.generator import Generator
from unigen.model import Model

EDITORS = ("levenshtein", "insertion", "insnet")
SENTENCES = ["der kleine Hund sieht die Katze.", "die Hunde, die Katzen und das Pferd laufen", "a dog runs!"]


@pytest.fixture(scope="module")
def make():
    task = plugins.create("task", {"name": "mt", "vocabulary_size": 320})
    codecs = task.codecs()
    codecs["target"].fit(SENTENCES)

    def generator(name, seed=0, head=None, **options):
        torch.manual_seed(seed)
        heads = {head or name: {"spare": 2} | ({} if head else {"ratio": 1.0})}
        sizes = {"width": 16, "feed_forward": 16, "encoder_layers": 0, "decoder_layers": 1}
        model = Model(build(Model.Config, {"name": name, "heads": heads, **sizes}), codecs).eval()
        for weight in model.requires_grad_(False).heads.parameters():
            weight += 0.3 * torch.randn_like(weight)
        return Generator(
            task, codecs, create_decoder({"name": name, **options}, heads, codecs), EagerEngine(model)
        )

    return generator


@pytest.fixture
def generate(make, command, monkeypatch, tmp_path):
    """Run the command on a model that changes nothing, so that its outputs are the starting canvases."""
    generator = make("insertion")
    generator.engine.model.heads["insertion"].opening.bias.fill_(-1e3)
    monkeypatch.setattr("unigen.cli.generate.load_shared", lambda *_, **__: generator)
    monkeypatch.setattr("unigen.cli.generate.speaks", lambda _: False)
    monkeypatch.chdir(tmp_path)

    def call(files, *options):
        for name, text in files.items():
            (tmp_path / name).write_bytes(gzip.compress(text.encode()) if ".gz" in name else text.encode())
        status, out, err = command("generate", "checkpoint=.", f"input={next(iter(files))}", *options)
        return status, out.splitlines(), err

    return call


def has(text, term):
    return re.search(rf"(?<!\S){re.escape(term)}(?![\w-])", text)


@pytest.mark.parametrize("penalty", [0.0, 1000.0])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", EDITORS)
def test_every_term_is_whole_in_every_output(make, name, seed, penalty):
    items = [
        {"source": "a dog", "terms": ["Hund", "die kleine Katze"]},
        {"source": "a", "terms": ["Donaudampfschifffahrt ab Köln", "模型", "C++"]},  # longer than the limit
        {"source": "a dog runs", "terms": ["Hund", "Pferd"], "draft": "die Hunde und das Pferd, laufen"},
        {"source": "runs"},
    ]
    generator = make(name, seed, empty_penalty=penalty)
    outputs = generator.generate(items, terms=["Zebra"])
    for item, output in zip(items, outputs, strict=True):
        assert all(has(output.text, term) for term in [*item.get("terms", []), "Zebra"]), output.text
    assert outputs[0].text.index("Hund") < outputs[0].text.index("die kleine Katze")


@pytest.mark.parametrize("name", EDITORS)
def test_controls_do_not_reach_other_rows(make, name):
    generator = make(name, empty_penalty=1.0)
    items = ["a dog", {"source": "a dog", "terms": "Hund"}, {"source": "runs", "draft": SENTENCES[1]}]
    alone = [generator.generate([item])[0].text for item in items]
    assert [output.text for output in generator.generate(items)] == alone


def test_levenshtein_deletes_a_draft_but_not_its_terms(make):
    generator = make("levenshtein")
    head = generator.engine.model.heads["levenshtein"]
    head.verdicts.bias[0], head.counts.bias[0] = -1e3, 1e4
    item = {"source": "a dog", "draft": SENTENCES[0], "terms": ["Katze", "kleine Hund"]}
    assert generator.generate([item])[0].text == "kleine Hund Katze"


@pytest.mark.parametrize(
    ("terms", "draft", "start"),
    [
        (("Katze", "Hund"), "Hund und Katze.", "Hund und Katze."),
        (("Pferd", "Katze"), "die Katze", "die Pferd Katze"),
        (("Hund",), "die Hunde", "die Hunde Hund"),
        (("Hund", "kleine Hund"), "kleine Hund, Hund", "kleine Hund, Hund"),
        (("b", "a"), "", "b a"),
    ],
)
def test_a_term_is_pinned_in_the_draft_or_added_to_it(make, terms, draft, start):
    text = make("insertion").codecs["target"]
    row = ConstraintCodec(text).encode(Controls(terms, draft))
    assert text.decode(row[:, 0]) == start
    assert (row[:, 1] > 0).sum() == sum(len(text.encode(term)) for term in terms)


def test_a_decoder_refuses_what_it_would_ignore(make):
    generator = make("greedy", head="causal")
    with pytest.raises(UserError, match=r"terms=.*cmlm.*insertion, insnet.*levenshtein"):
        generator.generate([], terms=["Hund"])
    with pytest.raises(UserError, match=r"draft=.*levenshtein"):
        generator.generate([{"source": "a", "draft": "b"}], keep_going=True)
    plain, empty = generator.generate(["a", {"source": "a", "terms": [], "draft": None}])
    assert plain.text == empty.text


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"source": "a", "term": ["b"]}, "did you mean 'terms'"),
        ({"terms": ["b"]}, "needs the key 'source'"),
        ({"source": "a", "terms": [" "]}, "a term is blank"),
        ({"source": "a", "terms": [None]}, "must be text"),
        ({"source": "a", "terms": 3}, "must be a list"),
        ({"source": "a", "draft": "\ud800"}, "half a character"),
        ({"source": "a", "draft": "word " * 5000}, "task.max_tokens"),
        ({"source": " ", "draft": "b"}, "blank"),
    ],
)
def test_bad_controls_refuse_their_row(make, item, message):
    refused, kept = make("insertion").generate([item, "a"], keep_going=True)
    assert message in refused.error
    assert kept.error is None


ROWS = [{"source": "a"}, {"source": "b", "terms": ["der Hund", "x,y"]}, {"source": "c", "draft": "so"}]
JSON_LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("in.tsv", "source\tterms\tdraft\na\t\t\nb\tder Hund | x,y\t\nc\t\tso\n"),
        ("in.tsv.gz", 'id\tDraft\tsrc\tterms\n1\t\ta\t\n2\t\tb\t["der Hund", "x,y"]\n3\tso\tc\t\n'),
        ("in.csv", 'source,terms,draft\na,[],\nb,"der Hund|x,y",\nc,,so\n'),
        ("in.jsonl", JSON_LINES),
        ("in.ndjson.gz", JSON_LINES),
        ("in.json", json.dumps(ROWS, indent=1)),
    ],
)
def test_a_table_gives_each_input_its_controls(generate, name, text):
    assert generate({name: text})[:2] == (0, ["", "der Hund x,y", "so"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("in.txt", "source\tterms\na\tb\n"),
        ("in.tsv", "one\ttwo\na\tb\n"),
        ("in.csv", "the terms, a draft\nof it\n"),
        ("in.jsonl", "not JSON\nat all\n"),
    ],
)
def test_any_other_file_is_lines_of_text(generate, name, text):
    assert generate({name: text}, "terms=[A,B c]")[:2] == (0, ["A B c", "A B c"])


def test_a_title_or_a_singular_header_loses_no_terms(generate):
    assert generate({"in.csv": "My requests\n\nSource;Term\na dog;Hund\n"})[:2] == (0, ["Hund"])
    status, _, message = generate({"in.csv": "English;terms\na dog;Hund\n"})
    assert (status, "no column is called 'source'" in message) == (2, True)


@pytest.mark.parametrize("terms", ["3,5 m|B", '["3,5 m","B"]'])
def test_the_option_takes_terms_as_a_cell_does(generate, terms):
    assert generate({"in.txt": "a\n"}, f"terms={terms}")[:2] == (0, ["3,5 m B"])


def test_drafts_are_line_aligned(generate):
    files = {"in.txt": "a\n\nb\n", "mt.txt": "der Hund\n\n\n"}
    assert generate(files, "draft=mt.txt", "terms=Hund")[:2] == (0, ["der Hund", "", "Hund"])
    status, out, err = generate(files | {"mt.txt": "one\n"}, "draft=mt.txt")
    assert (status, out) == (2, [])
    assert "mt.txt has 1 and in.txt has 3" in " ".join(err.split())
    status, out, err = generate({"in.tsv": "source\tdraft\na\tb\n"}, "draft=mt.txt")
    assert (status, out) == (2, [])
    assert "in.tsv:2" in err


def test_a_bad_row_is_named_and_the_others_go_on(generate):
    status, out, err = generate({"in.jsonl": '{"source": "a", "terms": [[]]}\n{"source": "a", "terms": "b"}'})
    assert (status, out) == (2, ["", "b"])
    assert "in.jsonl:1: a term must be text" in err


@pytest.mark.parametrize(
    ("terms", "draft", "pinned"),
    [
        (("Hund",), "Er sagt (Hund).", "(Hund"),
        (("Hund",), "die „Hund“ da", "„Hund“"),
        (("狗",), "我有狗。", "狗。"),
        (("狗", "有"), "我有狗", "有狗"),
    ],
)
def test_a_drafts_term_needs_no_space_before_it(make, terms, draft, pinned):
    generator = make("insertion")
    generator.engine.model.heads["insertion"].opening.bias.fill_(-1e3)
    row = ConstraintCodec(generator.codecs["target"]).encode(Controls(terms, draft))
    assert generator.codecs["target"].decode(row[row[:, 1] > 0, 0]) == pinned
    assert generator.generate([{"source": "a dog", "terms": terms, "draft": draft}])[0].text == draft


def test_a_tasks_own_draft_is_no_control():
    task = SimpleNamespace(inputs=("source", "draft"), columns={"terms": ()}, request=dict)
    item = {"source": "a", "draft": "b", "terms": "c"}
    assert example_of(item, task) == item
