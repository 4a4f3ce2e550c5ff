"""Metrics against numbers worked out on paper, and against WMT22's official scores."""

from pathlib import Path

import pytest

from unigen import plugins
from unigen.data.lines import read_lines
from unigen.errors import UserError
from unigen.metrics import (
    Bleu,
    CharacterErrorRate,
    Chrf,
    EmptyOutputs,
    ExactMatch,
    Metric,
    RepeatedWords,
    WordErrorRate,
)

WMT22 = Path(__file__).parents[2] / "shared/data/wmt22"


@pytest.mark.parametrize(
    ("metric", "outputs", "references", "expected"),
    [
        (WordErrorRate(), ["a x c", "d e"], ["A b c", "d"], {"wer": 50}),
        (WordErrorRate(case_sensitive=True), ["a\tb"], ["A  b "], {"wer": 50}),
        (WordErrorRate(), ["", "x", ""], ["a b", "", ""], {"wer": 150}),
        (WordErrorRate(), [""], [""], {"wer": 0}),
        (WordErrorRate(), ["x"], [""], {"wer": 100}),
        (CharacterErrorRate(), ["ab", ""], ["A  b", "c"], {"cer": 50}),
        (ExactMatch(), ["a  b ", "c"], ["a b", "C"], {"exact_match": 50}),
        (RepeatedWords(), ["a a a b", "b", ""], ["", "", ""], {"repeated_words": 40}),
        (RepeatedWords(), [""], [""], {"repeated_words": 0}),
        (EmptyOutputs(), ["a", " ", "", "b"], ["", "", "", ""], {"empty_outputs": 50}),
        (Chrf(), ["abcdef"], ["abcdef"], {"chrf": 100}),
    ],
)
def test_small_cases(
    metric: Metric, outputs: list[str], references: list[str], expected: dict[str, float]
) -> None:
    assert metric(outputs, [references]) == pytest.approx(expected)


def test_bleu_and_its_signature() -> None:
    scores = Bleu()(["a b c d x"], [["a b c d e"]])
    assert scores["bleu"] == pytest.approx(100 * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25)
    assert str(scores["bleu_signature"]).startswith("nrefs:1|case:mixed|eff:no|tok:13a|")


@pytest.mark.parametrize(
    ("output", "reference", "wer"),
    [
        ('"Well, don’t—it is twenty-one." ', "WELL DON'T IT IS TWENTY ONE", 0),
        ("¿A well-known 3.5?", "a well-known 3.5", 0),
        ("We'll add 3.5.", "well add 35", 200 / 3),
        ("你好，世界。", "你好世界", 0),
        ("Well, yes", "Well yes.", 100),
    ],
)
def test_a_transcripts_punctuation_counts_if_the_references_have_any(
    output: str, reference: str, wer: float
) -> None:
    scores = plugins.create("task", {"name": "asr"}).score([output], [[reference]])
    assert (scores["wer"], scores["cer"] == 0) == (pytest.approx(wer), wer == 0)
    assert WordErrorRate()([output], [[reference]])["wer"] > 0


def test_several_references() -> None:
    assert ExactMatch()(["a", "b"], [["a", "x"], ["y", "b"]]) == {"exact_match": 100}
    with pytest.raises(UserError, match="one set of references"):
        WordErrorRate()(["a"], [["a"], ["b"]])


@pytest.mark.parametrize("metric", [Bleu(), Chrf(), WordErrorRate(), CharacterErrorRate(), ExactMatch()])
def test_unequal_or_empty_input_is_refused(metric: Metric) -> None:
    with pytest.raises(UserError, match="2 outputs but 1 references"):
        metric(["a", "b"], [["a"]])
    with pytest.raises(UserError, match="no outputs"):
        metric([], [[]])


@pytest.mark.skipif(not WMT22.is_dir(), reason="needs the WMT22 files")
@pytest.mark.parametrize(
    ("system", "references", "metric", "key", "official"),
    [
        ("Online-W", "A", Bleu(), "bleu", 36.5837),
        ("Online-W", "A", Chrf(), "chrf", 64.1300),
        ("Online-W", "AB", Bleu(), "bleu", 48.8621),
        ("OpenNMT", "A", Bleu(), "bleu", 35.6851),
        ("OpenNMT", "A", Chrf(), "chrf", 62.1349),
    ],
)
def test_wmt22_official_scores(
    system: str, references: str, metric: Metric, key: str, official: float
) -> None:
    def lines(name: str) -> list[str]:
        return list(read_lines(WMT22 / f"generaltest2022.en-de.{name}.de"))

    scores = metric(lines(f"hyp.{system}"), [lines(f"ref.{name}") for name in references])
    assert scores[key] == pytest.approx(official, abs=1e-4)


def test_unheard_punctuation_neither_joins_words_nor_counts_as_one():
    outputs, references = (
        ["Yes...no,maybe", "A well-known man - ran."],
        ["yes no maybe", "a well-known man ran"],
    )
    assert WordErrorRate(spoken=True)(outputs, [references])["wer"] == 0
