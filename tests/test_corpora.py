"""Corpus readers on miniature copies of the publishers' layouts, and the demo corpora."""

import gzip
from itertools import combinations, pairwise
from pathlib import Path

import pytest

from unigen.data.corpus import Corpus, Split
from unigen.data.files import read_records
from unigen.errors import UserError
from unigen_data_prep.an4 import An4
from unigen_data_prep.demo import DemoPairs, DemoSpeech, DemoTranslation
from unigen_data_prep.demo.speech import RECORDINGS
from unigen_data_prep.iwslt14 import Iwslt14
from unigen_data_prep.librispeech import LibriSpeech
from unigen_data_prep.multi30k import Multi30k
from unigen_data_prep.requests import Snips
from unigen_data_prep.styles import Yelp
from unigen_data_prep.tatoeba import Tatoeba
from unigen_data_prep.wmt14 import TRAINING, Wmt14

SPLITS: tuple[Split, ...] = ("train", "valid", "test")


def write(path: Path, *lines: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    raw = "".join(line + "\n" for line in lines).encode()
    path.write_bytes(gzip.compress(raw) if path.suffix == ".gz" else raw)


def column(corpus: Corpus, split: Split, name: str) -> list[str]:
    return [record.text(name) for record in corpus.read(split) or ()]


def disjoint(groups: list[set[str]]) -> bool:
    return all(groups) and all(first.isdisjoint(second) for first, second in combinations(groups, 2))


@pytest.mark.parametrize("kind", [An4, Iwslt14, LibriSpeech, Multi30k, Tatoeba, Wmt14])
def test_a_missing_corpus_says_how_to_get_it(tmp_path: Path, kind: type[Corpus]) -> None:
    with pytest.raises(UserError) as error:
        kind(kind.Config(), tmp_path).read("train")
    for part in (kind.publisher, kind.licence, str(tmp_path), "Expected"):
        assert part in str(error.value)


def test_an4_holds_out_whole_speakers(tmp_path: Path) -> None:
    ids = [f"an4_clstk/s{speaker}/an{take}-s{speaker}-b" for speaker in range(8) for take in range(2)]
    write(tmp_path / "an4/etc/an4_train.fileids", *ids)
    write(tmp_path / "an4/etc/an4_train.transcription", *(f"<s> GO </s> ({Path(id_).name})" for id_ in ids))
    write(tmp_path / "an4/etc/an4_test.fileids", "an4test_clstk/t/an9-t-b")
    write(tmp_path / "an4/etc/an4_test.transcription", "ERASE C (an9-t-b)")
    for name in (*(f"{id_}.wav" for id_ in ids), "an4test_clstk/t/an9-t-b.flac"):
        write(tmp_path / "an4/wav" / name)
    corpus = An4(An4.Config(), tmp_path)
    speakers = [{Path(path).parent.name for path in column(corpus, split, "source")} for split in SPLITS]
    assert disjoint(speakers)
    assert list(map(len, speakers)) == [2, 6, 1]
    assert column(corpus, "train", "target") + column(corpus, "test", "target") == ["GO"] * 4 + ["ERASE C"]

    write(tmp_path / "an4/etc/an4_test.transcription", "ERASE C (another)")
    with pytest.raises(UserError, match="transcription:1: expected"):
        corpus.read("test")


def test_librispeech_finds_subsets_and_recordings(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    chapter = tmp_path / "LibriSpeech/train-clean-5/1/2"
    write(chapter / "1-2.trans.txt", "1-2-0000 IT'S HERE")
    monkeypatch.chdir(tmp_path)
    corpus = LibriSpeech(LibriSpeech.Config(), None)
    with pytest.raises(UserError, match=r"trans.txt:1: the recording .*1-2-0000"):
        corpus.read("train")
    write(chapter / "1-2-0000.lab")
    write(chapter / "1-2-0000.opus")
    (record,) = corpus.read("train") or []
    assert (record.path("source"), record.text("target")) == (chapter / "1-2-0000.opus", "IT'S HERE")
    assert corpus.read("valid") is None
    with pytest.raises(UserError, match="dev-other"):
        LibriSpeech(LibriSpeech.Config(valid_subsets=("dev-other",)), None).read("valid")


@pytest.mark.parametrize("folder", ["multi30k", "multi30k/data/task1/raw"])
def test_multi30k_reads_any_direction(tmp_path: Path, folder: str) -> None:
    write(tmp_path / folder / "val.en.gz", "A dog.")
    write(tmp_path / folder / "val.de", "Ein\tHund.")
    (record,) = Multi30k(Multi30k.Config(source="de", target="en"), tmp_path).read("valid")
    assert record.fields == {"source": "Ein\tHund.", "target": "A dog."}
    with pytest.raises(UserError, match="both 'de'"):
        Multi30k.Config(source="de")


@pytest.mark.parametrize("folder", ["iwslt14", "iwslt14.tokenized.de-en"])
def test_iwslt14_joins_subwords_and_keeps_tokens(tmp_path: Path, folder: str) -> None:
    write(tmp_path / folder / "test.de", "es ist ein re@@ gen@@ bogen .")
    write(tmp_path / folder / "test.en", "it &apos;s a rain@@ bow .")
    (record,) = Iwslt14(Iwslt14.Config(), tmp_path).read("test")
    assert record.fields == {"source": "es ist ein regenbogen .", "target": "it &apos;s a rainbow ."}
    with pytest.raises(UserError, match="one must be en and the other de"):
        Iwslt14.Config(source="en")


def test_wmt14_cleans_only_training_and_says_so(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    for stem in (*TRAINING, "dev/newstest2013"):
        write(tmp_path / f"wmt14/{stem}.en", "A\rdog.", "Yes.", "Gone.")
        write(tmp_path / f"wmt14/{stem}.de", "Ein Hund da.", "Ja, aber sicher.", "")
    corpus = Wmt14(Wmt14.Config(), tmp_path)
    assert column(corpus, "train", "target") == ["Ein Hund da."] * 3
    assert "6 of 9 pairs" in capsys.readouterr().err
    assert len(corpus.read("valid")) == 3
    assert len(Wmt14(Wmt14.Config(max_ratio=3), tmp_path).read("train")) == 6


def test_wmt14_reads_sgml_that_is_not_xml(tmp_path: Path) -> None:
    stem = tmp_path / "wmt14/test-full/newstest2014-deen"
    write(Path(f"{stem}-src.de.sgm"), "<doc>", '<seg id="1">AT&T wächst.</seg>', "</doc>")
    write(Path(f"{stem}-ref.en.sgm"), "<doc>", "<p>", '<seg id="1"> AT&T grows. </seg>')
    corpus = Wmt14(Wmt14.Config(source="de", target="en"), tmp_path)
    (record,) = corpus.read("test")
    assert record.fields == {"source": "AT&T wächst.", "target": "AT&T grows."}
    assert record.origin.endswith("src.de.sgm:2")
    write(Path(f"{stem}-ref.en.sgm"), "<doc>")
    with pytest.raises(UserError, match="has 1 segments, but"):
        corpus.read("test")


def test_tatoeba_keeps_an_english_sentence_in_one_split(tmp_path: Path) -> None:
    lines = [f"Count {n}{end}\tZähle {n}{end}\tCC-BY" for end in ".!" for n in range(600)]
    write(tmp_path / "tatoeba/deu.txt.gz", *lines)
    corpus = Tatoeba(Tatoeba.Config(), tmp_path)
    english = [column(corpus, split, "source") for split in SPLITS]
    assert sum(map(len, english)) == len(lines)
    assert disjoint([{sentence[:-1] for sentence in part} for part in english])
    reverse = Tatoeba(Tatoeba.Config(source="deu", target="eng"), tmp_path)
    assert column(reverse, "test", "target") == english[2]


@pytest.mark.parametrize(
    ("kind", "name"), [(DemoTranslation, "source"), (DemoPairs, "source"), (DemoSpeech, "target")]
)
def test_demos_hold_out_sentences_but_not_words(kind: type[Corpus], name: str) -> None:
    corpus = kind(kind.Config(), None)
    assert (kind.__doc__ or "").startswith("Synthetic")
    assert corpus.read("test") == corpus.read("test")
    assert disjoint([set(column(corpus, split, name)) for split in SPLITS])
    train, valid, test = (set(" ".join(column(corpus, split, "target")).split()) for split in SPLITS)
    assert valid | test <= train


def test_demo_pairs_have_repeats() -> None:
    targets = column(DemoPairs(DemoPairs.Config(), None), "test", "target")
    assert any(first == second for target in targets for first, second in pairwise(target.split()))
    assert any("nn" in target for target in targets)


def test_demo_speech_is_small_and_holds_out_voices() -> None:
    manifests = [
        read_records([str(RECORDINGS / f"{split}.tsv")], {"audio": (), "voice": ()}) for split in SPLITS
    ]
    assert disjoint([{record.text("voice") for record in manifest} for manifest in manifests])
    assert sum(record.path("audio").stat().st_size for part in manifests for record in part) < 2_100_000


@pytest.mark.parametrize("ending", ["", ".gz"])
def test_yelps_rewrites_may_be_gzipped(tmp_path: Path, ending: str) -> None:
    for style, (text, rewrite) in enumerate([("bad", "good"), ("good", "bad")]):
        write(tmp_path / f"yelp/sentiment.test.{style}{ending}", text, text)
        for number in range(4):
            write(tmp_path / f"yelp/multi_ref/reference{number}.{style}{ending}", rewrite, rewrite)
    rewrites = column(Yelp(Yelp.Config(), tmp_path), "test", "target_4")
    assert [text.lower() for text in rewrites] == ["good", "good", "bad", "bad"]


@pytest.mark.parametrize("ending", ["", ".gz"])
def test_a_tagged_folder_may_be_gzipped(tmp_path: Path, ending: str) -> None:
    for name, line in (("seq.in", "play jazz"), ("seq.out", "O B-genre"), ("label", "play")):
        write(tmp_path / f"snips/test/{name}{ending}", line)
    assert column(Snips(Snips.Config(), tmp_path), "test", "target") == ["[IN:play play [SL:genre jazz ] ]"]
