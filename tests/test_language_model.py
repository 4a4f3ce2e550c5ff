"""N-gram models against their definitions."""

import gzip
import math
import random
from collections import Counter

import numpy as np
import pytest

from unigen.codecs.text import TextCodec
from unigen.decoders import language_model
from unigen.decoders.language_model import SPELLING, open_language_model
from unigen.errors import UserError
from unigen.ngrams.kneser_ney import USUAL_DISCOUNTS, estimate
from unigen.ngrams.table import NO_HISTORY

ARPA = """made by hand

\\data\\
ngram 1=7
ngram 2=4
ngram 3=2

\\1-grams:
-2.0\t<unk>
-99\t<s>\t-0.5
-1.0\t</s>
-0.7\tthe\t-0.3
-0.9\tdog\t-0.2
-1.2\tgröße
-1.1\t.

\\2-grams:
-0.4\tthe dog\t-0.15
-0.2\t<s> the\t-0.1
-0.6\tdog </s>
-0.05\t. </s>

\\3-grams:
-0.25\tthe dog .
-0.1\t<s> the dog

\\end\\
"""
LN10 = math.log(10)


@pytest.fixture(scope="module")
def codec():
    codec = TextCodec(300, 20)
    codec.fit(["the dog runs.", "the cat sits"])
    return codec


def score(model, codec, text):
    state, total = model.start, 0.0
    for token in codec.encode(text).tolist():
        state, step = model.extend(state, token)
        total += step
    return total + model.end(state)


def arpa(tmp_path, codec, text=ARPA):
    (tmp_path / "words.lm").write_text(text, encoding="utf-8")
    return open_language_model(tmp_path / "words.lm", codec)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", -0.5 - 1.0),
        ("the dog", -0.2 - 0.1 - 0.15 - 0.6),
        ("the  dog .", -0.2 - 0.1 - 0.25 - 0.05),  # "dog ." is pruned, and "the dog ." is still found
        ("The DOG.", -0.2 - 0.1 - 0.25 - 0.05),
        ("(the dog)", -0.2 - 0.1 - 0.15 - 0.6),
        ("the größe", -0.2 - 0.1 - 0.3 - 1.2 - 1.0),  # spelt in bytes
        ("do dog", -0.5 - 2.0 + 2 * SPELLING / LN10 - 0.9 - 0.6),
    ],
)
def test_tokens_add_up_to_the_words_probability(tmp_path, codec, text, expected):
    assert score(arpa(tmp_path, codec), codec, text) == pytest.approx(expected * LN10, abs=1e-5)


def test_without_an_unknown_word_the_rarest_stands_in(tmp_path, codec):
    model = arpa(tmp_path, codec, ARPA.replace("-2.0\t<unk>\n", "").replace("1=7", "1=6"))
    assert score(model, codec, "cat") == pytest.approx((-0.5 - 1.2 - 1.0) * LN10 + 3 * SPELLING, abs=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\end\\", "", "not a whole ARPA file"),
        ("2=4", "2=5", "words.lm:23: the header promises 5"),
        ("ngram 2=4", "ngram two", "words.lm:5: expected"),
        ("-0.6\tdog </s>", "nan\tdog </s>", "words.lm:20: expected a number"),
        ("-0.6\tdog </s>", "-0.6\tcat </s>", "words.lm:20: the word 'cat'"),
        ("the dog .", "dog the .", "first 2 words"),
    ],
)
def test_a_damaged_file_is_refused_with_its_line(tmp_path, codec, old, new, message):
    with pytest.raises(UserError, match=message):
        arpa(tmp_path, codec, ARPA.replace(old, new))


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "no such file"), (b"\n", "no text"), (b"mmap lm \xff", "binary"), (b"a\n" + b"b " * 99, "lm:2")],
)
def test_other_unusable_files_are_refused(tmp_path, codec, content, message):
    if content is not None:
        (tmp_path / "lm").write_bytes(content)
    with pytest.raises(UserError, match=message):
        open_language_model(tmp_path / "lm", codec)


@pytest.mark.parametrize("content", [ARPA, "the dog\nthe cat\n"])
def test_a_gzipped_file_is_cached_until_it_changes(tmp_path, codec, content, monkeypatch, capsys):
    monkeypatch.setattr(language_model, "WORTH_CACHING", 0)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    file = tmp_path / "lm.gz"
    file.write_bytes(gzip.compress(content.encode()))
    built, cached = (score(open_language_model(file, codec), codec, "the dog") for _ in range(2))
    assert (built, capsys.readouterr().err.count("Building")) == (cached, 1)
    file.write_bytes(gzip.compress(b"cats\n"))
    assert score(open_language_model(file, codec), codec, "the dog") < built


@pytest.mark.parametrize(("order", "size"), [(1, 30), (2, 3), (3, 400), (9, 5)])
def test_kneser_ney_equals_its_recursive_definition(order, size):
    symbols, start, end, draw = 14, 0, 1, random.Random(order)
    words, weights = range(2, symbols), [1 / rank**2 for rank in range(1, symbols - 1)]
    sentences = [(start, *draw.choices(words, weights, k=draw.randint(1, 5)), end) for _ in range(size)]
    seen = Counter(
        row[at : at + n] for row in sentences for n in range(1, order + 1) for at in range(len(row) - n + 1)
    )
    before = Counter(gram[1:] for gram in seen)
    counts = {gram: before[gram] or seen[gram] for gram in seen if gram != (start,)}

    def discounts(length):
        n = Counter(count for gram, count in counts.items() if len(gram) == length)
        if all(n[k] for k in (1, 2, 3, 4)):
            own = [k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3)]
            if min(own) > 0:
                return [0, *own]
        return USUAL_DISCOUNTS

    def distribution(context):
        lower = distribution(context[1:]) if context else np.full(symbols, 1 / symbols)
        after = np.array([counts.get((*context, symbol), 0) for symbol in range(symbols)])
        cut = np.array(discounts(len(context) + 1))[after.clip(max=3)]
        return (after - cut + cut.sum() * lower) / after.sum() if after.any() else lower

    ngrams = estimate(np.concatenate(sentences), symbols, start, order)
    for sentence in [*sentences[:3], (start, 13, 2, 2, 12, 3)]:
        history = NO_HISTORY
        for at, symbol in enumerate(sentence[:-1], 1):
            history = ngrams.follow(history, symbol)[0]
            found = np.exp([ngrams.follow(history, following)[1] for following in range(symbols)])
            assert found == pytest.approx(distribution(sentence[max(0, at - order + 1) : at]), rel=1e-5)
            assert found.sum() == pytest.approx(1, abs=1e-5)
