"""Edit tags, synthetic errors, M2 files, and the scores of corrections."""

import math
import re
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unigen import plugins
from unigen.derived.spelling import Speller
from unigen.derived.tagging import KEEP, apply_tags, gold_tags
from unigen.errors import UserError
from unigen.metrics.correction import Edit, gleu, max_match
from unigen.ngrams.words import WordModel
from unigen.task import Piece
from unigen.text.words import join_words, split_words, word_texts
from unigen_tasks.gec.errors import ErrorMaker

quick = settings(max_examples=200, derandomize=True, deadline=None)
CLEAN = [
    "I saw a lot of students there, and they don't walk to school.",
    "The student walks to the greenhouse.",
]
SPELLER = Speller(WordModel.fit(map(word_texts, CLEAN * 2), 2))
TASK = plugins.create("task", {"name": "gec"})
sentences = st.lists(
    st.sampled_from(["a", "The", "the", "walk", "walks", "lot", ",", "."]), min_size=1, max_size=6
)


def corrected(source, target):
    words = split_words(source)
    for _ in range(12):
        tags = gold_tags([word.text for word in words], word_texts(target), SPELLER.correct)
        words = apply_tags(words, tags, SPELLER.correct)
    return join_words(words)


@quick
@given(sentences, sentences)
def test_repeated_gold_tags_reach_the_target(source, target):
    assert word_texts(corrected(" ".join(source), " ".join(target))) == target


@pytest.mark.parametrize(
    ("source", "target", "tag"),
    [
        ("the studnet", "the student", "SPELL"),
        ("lot ofstudents", "lot of students", "SPELL"),
        ("green house", "greenhouse", "MERGE"),
        ("he walk home", "he walks home", "SUFFIX >s"),
        ("so i go", "so I go", "CAPITAL"),
        ("Yes we can", "Yes, we can", "APPEND ,"),
        ("Yes , we can", "Yes we can", "DELETE"),
        ('say "the hello"', 'say "hello"', "DELETE"),
        ("A apple", "An apple", "REPLACE an"),
        ("dog runs", "a dog runs", "APPEND a"),
    ],
)
def test_an_edit_takes_its_most_general_tag_and_natural_spacing(source, target, tag):
    assert set(gold_tags(word_texts(source), word_texts(target), SPELLER.correct)) - {KEEP} == {tag}
    assert corrected(source, target) == target


@quick
@given(st.text())
def test_keeping_every_word_changes_nothing(text):
    words = split_words(text)
    assert join_words(apply_tags(words, [KEEP] * (len(words) + 1), SPELLER.correct)) == join_words(words)


@quick
@given(st.text("ab ,.\t\n", max_size=20), st.text("ab ,.", max_size=12))
def test_edits_rebuild_the_output_and_touch_nothing_else(text, written):
    pieces = [Piece({"target": written}, 0.5) for _ in TASK.split({"source": text})]
    output, details, _ = TASK.join({"source": text}, pieces)
    rebuilt = text
    for edit in reversed(details["edits"]):
        assert text[edit["start"] : edit["end"]] == edit["original"]
        rebuilt = rebuilt[: edit["start"]] + edit["replacement"] + rebuilt[edit["end"] :]
    assert rebuilt == output
    if len(pieces) == 1 and text.strip() and written.strip() and not re.search(r"\n|\w\.\w", text):
        assert "".join(output.split()) == "".join(written.split())


def test_a_paragraph_keeps_its_spacing_whatever_the_model_writes():
    text = "  he  go\thome.\r\n\r\nIt is   fine. "
    pieces = [
        Piece({"target": "He goes home.", "marks": [(0, 0.9), (4, 0.7)]}, 0.5),
        Piece({"target": "It is fine."}, 0.5),
    ]
    output, details, _ = TASK.join({"source": text}, pieces)
    assert output == "  He  goes\thome.\r\n\r\nIt is   fine. "
    assert [tuple(edit.values()) for edit in details["edits"]] == [
        (2, 4, "he", "He", 0.9),
        (6, 8, "go", "goes", 0.7),
    ]


def test_synthetic_errors_follow_their_rate_and_include_spelling():
    def spoilt(rate):
        make, random = ErrorMaker(CLEAN * 3, rate), Random(0)
        return [make(CLEAN[0], random) for _ in range(300)]

    assert set(spoilt(0)) == {CLEAN[0]}
    tags = [
        tag
        for own in spoilt(0.12)
        for tag in gold_tags(word_texts(own), word_texts(CLEAN[0]), SPELLER.correct)
    ]
    assert 0.06 < 1 - tags.count(KEEP) / len(tags) < 0.2
    assert {"SPELL", "CAPITAL", "DELETE", "APPEND ,", "APPEND a", "SUFFIX >s"} <= set(tags)


def test_gleu_takes_off_what_was_left_wrong():
    source, reference, output = (
        text.split() for text in ("a b c d e f x y", "a b c d e f g h", "a b c d e f g y")
    )
    # Matches are 7, 6, 5 and 4, and only the unigram y is the source's mistake.
    assert gleu([source], [output], [[reference]]) == pytest.approx(
        100 * math.prod([6 / 8, 6 / 7, 5 / 6, 4 / 5]) ** 0.25
    )


@pytest.mark.parametrize(
    ("output", "gold", "precision", "recall"),
    [
        ("a X c Y e", [[Edit(1, 4, (("X", "c", "Y"),))]], 100, 100),  # one edit over an unchanged word
        ("a X c Y e", [[Edit(1, 2, (("X",), ("Z",)))]], 50, 100),
        ("X b Y d Z", [[Edit(4, 5, (("W",),))]], 0, 0),
        ("a b c d e , ,", [[Edit(5, 5, ((",",),))]], 50, 100),  # a gold insertion counts once
        ("a b c d e", [[Edit(0, 1, ((),))], []], 100, 100),  # the kinder annotator
    ],
)
def test_max_match_finds_the_best_phrasing_of_the_edits(output, gold, precision, recall):
    scores = max_match([list("abcde")], [output.split()], [gold])
    assert (scores["precision"], scores["recall"]) == (precision, recall)


M2 = """S He do n't go to school .
A 1 2|||SVA|||does|||REQUIRED|||-NONE-|||0
A 5 5|||Art|||the||a|||REQUIRED|||-NONE-|||0
A -1 -1|||noop|||-NONE-|||REQUIRED|||-NONE-|||1

S Fine .
"""


def test_an_m2_file_is_both_data_and_reference(tmp_path, command):
    (gold := tmp_path / "gold.M2").write_bytes(("\ufeff" + M2).replace("\n", "\r\n").encode())
    first, second = (record.fields for record in TASK.read([str(gold)]))
    assert list(first.values()) == [
        "He don't go to school.",
        "He doesn't go to the school.",
        "He don't go to school.",
    ]
    assert second["target"] == "Fine."
    (tmp_path / "out").write_text("He doesn't go to a school.\nFine.\n")
    status, printed, _ = command("score", "task=gec", f"hyp={tmp_path / 'out'}", f"ref={gold}", "format=json")
    assert (status, '"f0.5": 100.0' in printed) == (0, True)


def test_a_broken_m2_line_is_named(tmp_path):
    (gold := tmp_path / "gold.m2").write_text("S a b\nA one|||X\n")
    with pytest.raises(UserError, match=r"gold\.m2:2"):
        TASK.read([str(gold)])


def test_addresses_are_never_corrected():
    text = "mail jon.smth@gmial.com abot config.yaml"
    written = Piece({"target": "Mail Jon.Smith@gmial.com about confirm.yaml"}, 0.5)
    assert TASK.join({"source": text}, [written]).text == "Mail jon.smth@gmial.com about config.yaml"
