"""What keeps a corpus out of memory. The limits are lowered, so that a few thousand rows are a large one."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest

from unigen import plugins
from unigen.codecs import text
from unigen.codecs.framed import Gapped
from unigen.data import sequences, store
from unigen.data.documents import linked
from unigen.data.records import Record
from unigen.data.sequences import Spool
from unigen.evaluation import Row
from unigen.training import preparation

TASK = plugins.create("task", {"name": "seq2seq", "vocabulary_size": 300})


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(sequences, "IN_MEMORY", 1)
    monkeypatch.setattr(store, "MOST_SORTED", 300)
    monkeypatch.setattr(text, "MOST_LINES", 300)
    monkeypatch.setattr(preparation, "MOST_CANDIDATES", 300)


def test_a_spool_reads_as_its_list():
    spool = Spool(items := list(range(300)))
    assert list(zip(spool, reversed(spool), strict=True)) == list(zip(items, reversed(items), strict=True))
    assert (spool[-1], spool[120:140:3], len(Spool([]))) == (299, items[120:140:3], 0)


def test_marked_text_comes_back_as_it_was():
    (gapped,) = Spool([Gapped(["a b", "c"])])
    assert (type(gapped), gapped, gapped.runs) == (Gapped, "a b _ c", ["a b", "c"])


def test_a_long_document_gives_each_row_its_context():
    records = linked([[Record({"source": str(n), "target": ""}, "") for n in range(2000)]] * 2)
    for place, context in ((1280, ["1279", "1278"]), (2000, []), (2001, ["0"])):
        assert [own.text("source") for own in records[place].preceding(2)] == context


def test_an_epoch_in_shards_has_each_row_once_and_mixes_from_its_start(tmp_path):
    rows = ((f"a:{n}", {"source": np.full(1 + n % 7, n)}) for n in range(1001))
    stored = store.Store(rows, {"source": TASK.codecs()["source"]}, tmp_path)
    first, second = ([row for batch in stored.epoch(40, 0, n) for row in batch] for n in (0, 1))
    assert sorted(first) == sorted(second) == list(range(1001))
    assert set(first[:250]) != set(second[:250])
    for kinds in (Counter(row // 251 for row in first[:250]), Counter(row % 4 for row in first[:250])):
        assert len(kinds) == 4
        assert min(kinds.values()) > 40
    assert (stored.origins[1000], stored.batch([9])["source"].values.tolist()) == ("a:1000", [[9, 9, 9]])


def test_inputs_are_held_out_whole_from_a_sample_of_them():
    rows = [Row("", {"source": str(n % 2000), "target": str(n)}) for n in range(4000)]
    train, valid = preparation.hold_out(rows, TASK)
    assert len(train) + len(valid) == 4000
    assert set(Counter(row.example["source"] for row in valid).values()) == {2}


def test_preparing_holds_no_object_for_each_row(tmp_path):
    def peak(rows):
        (path := tmp_path / "a.tsv").write_text("".join(f"from {n}\tto {n}\n" for n in range(rows)))
        tracemalloc.start()
        train, _ = preparation.read_rows(TASK.splits({"train": [str(path)]}), TASK)
        preparation.ready_codecs(codecs := TASK.codecs(), train, None)
        stored = store.Store(preparation.encode_rows(train, codecs, ""), codecs, tmp_path)
        assert sum(map(len, stored.epoch(100, 0))) == len(train) > 0.9 * rows
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(50)  # imports
    assert peak(3200) - peak(800) < 2400 * 48  # less than the shortest string and a pointer to it
