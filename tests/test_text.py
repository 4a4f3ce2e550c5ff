"""Words, sentences, trees and budgets, none of which needs a model."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unigen.codecs.text import TextCodec
from unigen.decoders.length_control import best_within
from unigen.decoders.selection import Frames
from unigen.derived.parses import Pointers, SlotTags, Spans
from unigen.errors import UserError
from unigen.text.budget import Budget
from unigen.text.sentences import sentence_spans
from unigen.text.tokenised import detokenise, tokenise
from unigen.text.trees import Node, read_brackets, to_brackets, to_json, well_formed
from unigen.text.words import join_words, split_words, word_texts
from unigen_tasks.semantic_parsing.repair import repaired

quick = settings(max_examples=150, derandomize=True, deadline=None)
NESTED = (
    "[IN:GO leave [SL:FROM [IN:HOME [SL:WHO my ] house ] ] for [SL:TO the [IN:FIND [SL:KIND mall ] ] ] ? ]"
)


@quick
@given(st.text())
def test_words_join_to_their_text(text):
    words = split_words(text)
    assert text.startswith(join_words(words))
    assert not text[len(join_words(words)) :].strip()
    assert all(text[word.start : word.end] == word.text for word in words)


def test_words_keep_numbers_contractions_and_marks_whole():
    assert word_texts("Ann's don't cost 1,000.50 हिन्दी 模型!") == [
        *("Ann", "'s", "don't", "cost", "1,000.50", "हिन्दी", "模", "型", "!")
    ]


def test_a_word_is_found_among_the_tokens():
    codec, text = TextCodec(300, 100), "naïve  café, ok"
    codec.fit(["ok ok cafe"])
    words = split_words(text)
    ids, places = codec.tokens_at(text, [word.start for word in words])
    for word, place in zip(words, places, strict=True):
        assert (
            len(codec.decode(np.array(ids[:place], int)))
            <= word.start
            < len(codec.decode(np.array(ids[: place + 1])))
        )


def test_sentences_end_at_stops_and_blank_lines_only():
    text = ' Dr. Lee met J. Doe at 3.5 p.m. today.  he said "go." Then\nhe left\n\nTitle\n'
    assert [text[start:end] for start, end in sentence_spans(text)] == [
        *("Dr. Lee met J. Doe at 3.5 p.m. today.", 'he said "go."', "Then\nhe left", "Title")
    ]


def test_tokenising_undoes_detokenising():
    tokens = "He ca n't say \" no \" ( really ) , but it 's $ 5 ..."
    assert detokenise(tokens) == "He can't say \"no\" (really), but it's $5..."
    assert tokenise(detokenise(tokens)) == tokens.split() == tokenise(tokens)


@quick
@given(st.text(" ab.,\n模", min_size=1), st.integers(1, 5), st.integers(1, 12))
def test_a_cut_text_meets_its_budget(text, words, characters):
    budget = Budget(words, characters)
    assert budget.load(budget.cut(text)) <= 1
    assert text.startswith(budget.cut(text))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("budget", [Budget(words=1), Budget(words=2), Budget(characters=7)])
def test_length_control_finds_the_best_enumerated_path(seed, budget):
    frames = Frames(split_words("go go, well-off"[: 6 + 9 * (seed % 2)])[:5], ["to"] * (3 + 2 * (seed % 2)))
    scores = np.random.default_rng(seed).normal(size=(len(frames.words), 4))

    def total(path):
        return scores[range(len(path)), path].sum()

    paths = map(list, itertools.product(range(4), repeat=len(frames.words)))
    best = max((path for path in paths if (text := frames.spell(path)) and budget.allows(text)), key=total)
    assert best_within(frames.choices(scores), budget, frames.spell) == best


def test_a_budget_that_nothing_meets_is_reported():
    frames = Frames(split_words("impossible"), [""])
    assert best_within(frames.choices(np.zeros((1, 4))), Budget(characters=3), frames.spell) is None


@pytest.mark.parametrize("kind", [Pointers, Spans])
def test_a_tree_survives_its_sequence(kind):
    codec, (tree, words) = kind(None), read_brackets(NESTED)
    codec.fit([{"target": NESTED}])
    assert codec.tree(codec.encode({"target": NESTED}).tolist(), len(words)) == tree


def test_a_span_sequence_depends_only_on_the_shape():
    codec, trees = Spans(None), ["[IN:A x [SL:B y ] ]", "[IN:A x x x [SL:B y y y ] x ]"]
    codec.fit({"target": tree} for tree in trees)
    assert [len(codec.encode({"target": tree})) for tree in trees] == [6, 6]


def test_tags_give_the_outermost_slots(capsys):
    codec = SlotTags(None)
    codec.fit([{"target": NESTED}])
    intent, *tags = codec.encode({"target": NESTED}).tolist()
    assert codec.tree(intent, tags) == Node("IN:GO", 0, 7, [Node("SL:FROM", 1, 3), Node("SL:TO", 4, 6)])
    assert "1 of 1 trees nest" in capsys.readouterr().err


@quick
@given(st.lists(st.integers(0, 14)), st.sampled_from([Pointers, Spans]))
def test_any_sequence_gives_a_well_formed_tree(ids, kind):
    codec, words = kind(None), split_words("a [b] \\ c d")
    codec.fit([{"target": NESTED}])
    tree = codec.tree([1, *ids], len(words))
    assert read_brackets(to_brackets(tree, words)) == (tree, [word.text for word in words])


@quick
@given(st.lists(st.sampled_from(["[IN:GO", "[IN:GOO", "[SL:TO", "[", "]", "a", "b", "x", "\\"])))
def test_any_text_is_repaired_to_a_tree_over_the_request(parts):
    words = split_words("a b, a")
    tree = repaired(" ".join(parts), words, ["IN:GO", "SL:TO"])
    assert tree == well_formed(tree) == read_brackets(to_brackets(tree, words))[0]
    assert {node.label for node in tree.walk()} <= {"IN:GO", "SL:TO"}


@pytest.mark.parametrize(
    ("tree", "fault"),
    [
        ("[IN:A x", "lacks a ]"),
        ("x [IN:A y ]", "outside"),
        ("[IN:A [IN:B x ] ]", "alternate"),
        ("[IN:A x ] ]", "stray"),
    ],
)
def test_a_malformed_tree_is_refused(tree, fault):
    with pytest.raises(UserError, match=fault):
        read_brackets(tree)


def test_json_offsets_count_the_requests_characters():
    text = "leave my  house for the mall?"
    first, _ = to_json(read_brackets(NESTED)[0], split_words(text), text)["slots"]
    assert (first["value"], first["start"], first["intents"][0]["slots"][0]["end"]) == ("my  house", 6, 8)
