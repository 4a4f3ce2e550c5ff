"""`unigen score` on several systems, against sacreBLEU's paired test; and the papers' tokenised BLEU."""

import json
import random

import pytest
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from unigen.metrics import Bleu, CharacterErrorRate, Chrf, RepeatedWords, TokenisedBleu, WordErrorRate
from unigen.metrics.bootstrap import Bootstrap
from unigen_tasks.mt import Translation

RANDOM = random.Random(0)
WORDS = ["dog", "cat", "runs", "sleeps", "the", "a", "red", "small"]
REFERENCE = [" ".join(RANDOM.choices(WORDS, k=RANDOM.randint(5, 12))) for _ in range(41)]


def damaged(rate):
    return [
        " ".join(RANDOM.choice(WORDS) if RANDOM.random() < rate else word for word in line.split())
        for line in REFERENCE
    ]


FIRST, CLOSE, BETTER = damaged(0.3), damaged(0.3), damaged(0.05)


def write(path, lines):
    path.write_text("".join(line + "\n" for line in lines))
    return path


def test_intervals_and_p_values_are_sacrebleus():
    systems = {"first": FIRST, "close": CLOSE, "better": BETTER}
    metrics = {"bleu": BLEU(references=[REFERENCE]), "chrf": CHRF(references=[REFERENCE])}
    _, theirs = PairedTest(list(systems.items()), metrics, None, test_type="bs", n_samples=200)()
    ours = Bootstrap([REFERENCE], resamples=200).compare(list(systems.values()), [Bleu(), Chrf()])
    for name, their_name in (("bleu", "BLEU"), ("chrf", "chrF2")):
        for found, expected in zip(ours, theirs[their_name], strict=True):
            assert found[name] == pytest.approx(expected.score)
            assert (found[f"{name}_high"] - found[f"{name}_low"]) / 2 == pytest.approx(expected.ci, abs=1e-3)
            assert found.get(f"{name}_p_value") == expected.p_value
    assert ours[2]["bleu_p_value"] < 0.01 < 0.05 < ours[1]["bleu_p_value"]
    assert ours[1]["bleu_difference_low"] < 0 < ours[2]["bleu_difference_low"]


def test_a_system_does_not_differ_from_itself():
    _, again = Bootstrap([REFERENCE], resamples=40).compare([FIRST, FIRST], [Bleu()])
    assert (again["bleu_p_value"], again["bleu_difference_low"], again["bleu_difference_high"]) == (1, 0, 0)


@pytest.mark.parametrize("metric", [WordErrorRate(), CharacterErrorRate(), RepeatedWords()])
def test_counting_equals_scoring_each_resample(metric):
    bootstrap = Bootstrap([REFERENCE], resamples=40)
    plain = bootstrap.compare([FIRST, CLOSE], [lambda outputs, references: metric(outputs, references)])
    assert bootstrap.compare([FIRST, CLOSE], [metric]) == plain


def test_a_tasks_own_scoring_gets_resampled_sources(command, tmp_path, monkeypatch):
    def copied(self, outputs, references, sources=None):
        return {"copied": 100 * sum(a == b for a, b in zip(outputs, sources, strict=True)) / len(outputs)}

    monkeypatch.setattr(Translation, "score", copied)
    first, ref = write(tmp_path / "first", FIRST), write(tmp_path / "ref", REFERENCE)
    arguments = f"hyp=[{first},{ref}]", f"ref={ref}", f"source={first}", "resamples=40", "format=json"
    copier, other = json.loads(command("score", "task=mt", *arguments)[1])
    assert copier["copied_low"] == 100
    assert other["copied_high"] < 50


def test_paths_may_hold_brackets_and_commas(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lines in {"[a,b]": FIRST, "beam=4,lm.txt": BETTER, "ref": REFERENCE}.items():
        write(tmp_path / name, lines)
    alone = json.loads(command("score", "task=mt", "hyp=[a,b]", "ref=ref", "format=json")[1])
    assert list(alone) == ["bleu", "bleu_signature", "chrf", "repeated_words", "empty_outputs"]
    both = "score", "task=mt", "hyp=[[a,b],beam=4,lm.txt]", "ref=ref", "resamples=40"
    first, better = json.loads(command(*both, "format=json")[1])
    assert (first["hyp"], better["hyp"]) == ("[a,b]", "beam=4,lm.txt")
    assert alone.items() <= first.items()
    assert f"p = {better['bleu_p_value']:.3g}" in command(*both)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["hyp=[ref,short]"], "same number of lines"),
        (["hyp=[ref,absent]"], "absent: no such file"),
        (["hyp=[]"], "hyp=FILE"),
        (["hyp=ref", "seed=1"], "only to a comparison"),
        (["hyp=[ref,ref]", "resamples=5"], "too few"),
        (["hyp=ref", "tokenised_bleu=wmt41"], "did you mean 'wmt14'"),
    ],
)
def test_mistakes_are_named(command, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "ref", REFERENCE), write(tmp_path / "short", REFERENCE[1:])
    status, out, error = command("score", "task=mt", "ref=ref", *arguments)
    assert (status, out) == (2, "")
    assert message in error


def test_tokenised_bleu_splits_compounds_under_its_own_key(command, tmp_path):
    hyp = write(tmp_path / "hyp", ["Der US-Präsident kommt heute."])
    ref = write(tmp_path / "ref", ["Der US-Präsident kommt morgen."])
    arguments = "score", "task=mt", f"hyp={hyp}", f"ref={ref}", "format=json"
    plain, split, whole = (
        json.loads(command(*arguments, *extra)[1])
        for extra in ([], ["tokenised_bleu=wmt14"], ["tokenised_bleu=de"])
    )
    assert plain.items() < split.items()
    assert split["tokenised_bleu"] == pytest.approx(100 * (6 / 7 * 4 / 6 * 3 / 5 * 2 / 4) ** 0.25)
    assert "compounds:split" in split["tokenised_bleu_signature"]
    assert whole["tokenised_bleu"] == 0  # no 4-gram, and no smoothing


@pytest.mark.parametrize("output", ["It's a dog, I think.", "it &apos;s a dog , i think ."])
def test_iwslt14_bleu_takes_raw_and_tokenised_text(output):
    scores = TokenisedBleu.named("iwslt14")([output], [["it &apos;s a dog , i think ."]])
    assert scores["tokenised_bleu"] == pytest.approx(100)
    assert "ref:as-given" in scores["tokenised_bleu_signature"]
