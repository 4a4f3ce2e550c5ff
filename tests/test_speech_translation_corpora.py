"""The readers of speech translation corpora, on small copies of their layouts."""

import numpy as np
import pytest
import soundfile

from unigen import plugins
from unigen.codecs.audio import AudioCodec
from unigen.errors import UserError


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())


def read(name, root, split, **options):
    return plugins.create("corpus", {"name": name, **options}, root).read(split)


def texts(records):
    return [(record.text("transcript"), record.text("target")) for record in records]


@pytest.mark.parametrize("name", ["mboshi", "mustc", "covost2"])
def test_a_missing_corpus_says_where_to_get_it(name, tmp_path):
    with pytest.raises(UserError, match="Get the corpus from"):
        read(name, tmp_path, "train")


def test_mboshi_is_untokenised_and_holds_out_whole_sentences(tmp_path):
    def utterance(stem, said, meant):
        return {f"{stem}.wav": "", f"{stem}.mb.cleaned": said, f"{stem}.fr.cleaned": meant}

    root = tmp_path / "mboshi/full_corpus_newsplit"
    write(root / "dev", utterance("a_1", "\ufeffmáa má\r\n", "l&apos; eau , qu&apos; il boit .\r\n"))
    for number in range(120):
        write(root / "train", utterance(f"speaker{number % 2}_{number}", f"wa {number // 2}", "il"))
    assert texts(read("mboshi", tmp_path, "test")) == [("máa má", "l'eau, qu'il boit.")]
    train, valid = (texts(read("mboshi", tmp_path, split)) for split in ("train", "valid"))
    assert len(train) > len(valid) > 0
    assert len(train + valid) == 120
    assert not {*train} & {*valid}
    (root / "dev/a_1.mb.cleaned").unlink()
    with pytest.raises(UserError, match=r"a_1\.mb\.cleaned"):
        read("mboshi", tmp_path, "test")


SEGMENT = "- {duration: 0.5, offset: 0.25, speaker_id: spk.1, wav: ted_1.wav}\n"


def must_c(root, second):
    folder = root / "en-fr/data/dev"
    write(
        folder / "txt", {"dev.yaml": SEGMENT + second, "dev.en": "Yes.\nNo.\n", "dev.fr": "Oui.\r\nNon.\r\n"}
    )
    write(folder / "wav", {})
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, 32_000).astype(np.float32)
    soundfile.write(folder / "wav/ted_1.flac", samples, 16_000)
    return samples


def test_must_c_reads_each_segment_of_a_long_recording(tmp_path):
    samples = must_c(tmp_path, "- wav: ted_1.wav\n  offset: 1\n  duration: 0.75\n")
    records = read("mustc", tmp_path, "valid", target="fr")
    assert texts(records) == [("Yes.", "Oui."), ("No.", "Non.")]
    for record, span in zip(records, (slice(4000, 12_000), slice(16_000, 28_000)), strict=True):
        np.testing.assert_allclose(
            AudioCodec(16_000, 1).encode(record.media("source")), samples[span], atol=1e-4
        )


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("", "has 1 segments, but .* has 2 lines"),
        ("- {offset: 1, wav: ted_1.wav}", "yaml:2: expected"),
        ("- text", "yaml:2: expected"),
        ("- {a: ]", "yaml:2: not valid YAML"),
        (SEGMENT.replace("0.5", "nan"), "yaml:2: offset and duration"),
        (SEGMENT.replace("ted_1", "ted_2"), "yaml:2: the recording"),
    ],
)
def test_must_c_names_a_faulty_segment(tmp_path, second, message):
    must_c(tmp_path, second)
    with pytest.raises(UserError, match=message):
        read("mustc", tmp_path, "valid", target="fr")


def covost(root, last=""):
    said = 'x\ta.mp3\t"Oui\t2\nx\tb.mp3\tNon\t2\nx\tc.mp3\tSi\t2\nx\td.mp3\tRien\t2\n'
    meant = 'a.mp3\t"Yes\ttrain\nb.mp3\t\\"No\\"\ttrain_covost\n\nc.mp3\tIf\tdev\nd.mp3\tNone\ttrain\n'
    tables = {
        "validated.tsv": f"client_id\tpath\tsentence\tup_votes\n{said}",
        "covost_v2.fr_en.tsv": f"\ufeffpath\ttranslation\tsplit\r\n{meant}{last}",
    }
    write(root / "covost2/fr", tables)
    write(root / "covost2/fr/clips", {"a.mp3": "-", "b.wav": "-", "c.mp3": "-", "d.mp3": ""})


def test_covost_joins_its_tables_and_reports_empty_files(tmp_path, caplog):
    covost(tmp_path)
    train = read("covost2", tmp_path, "train")
    assert texts(train) == [('"Oui', '"Yes'), ("Non", '"No"')]
    assert [record.path("source").name for record in train] == ["a.mp3", "b.wav"]
    assert "fr_en.tsv:6" in caplog.text
    assert texts(read("covost2", tmp_path, "valid")) == [("Si", "If")]


@pytest.mark.parametrize(
    ("last", "message"), [("e.mp3\tHm\ttest", "has no e.mp3"), ("a.mp3\tHm", "2 columns")]
)
def test_covost_names_a_faulty_row(tmp_path, last, message):
    covost(tmp_path, last)
    with pytest.raises(UserError, match=f"tsv:7: .*{message}"):
        read("covost2", tmp_path, "test")
