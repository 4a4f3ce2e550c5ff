"""Vocabulary shortlists, against masking the whole output layer."""

from collections import Counter
from functools import cached_property

import numpy as np
import pytest
import torch
from tiny import CODECS, SOURCES, random_model, search

import unigen
from unigen.data.batching import collate
from unigen.data.store import Store
from unigen.decoder_choice import create_decoder
from unigen.decoders.ctc import GreedyCtc
from unigen.decoders.shortlist import FILE, MOST_TRANSLATIONS, Lexicon, filler
from unigen.engines.eager import EagerEngine
from unigen.errors import UserError
from unigen.nn.vocabulary import FORBIDDEN, Embedding, OutputLayer, best_listed
from unigen.training import lexicon
from unigen.training.lexicon import count_lexicon

CODEC = CODECS["target"]
HEADS = {"greedy": ("causal", {"spare": 4}), "ctc": ("ctc", {"ratio": 2, "extra": 1})}
TEXTS = ["call emma", "meet bill at ten on the first of may", "ten", "call bill at two"]


def stored(pairs, folder):
    rows = (("", {"source": np.array(source), "target": np.array(target)}) for source, target in pairs)
    return Store(rows, CODECS, folder)


def test_translations_are_ranked_by_dice(tmp_path, monkeypatch):
    monkeypatch.setattr(lexicon, "PAIRS_AT_ONCE", 7)
    monkeypatch.setattr(lexicon, "WORDS_AT_ONCE", 2)
    random = np.random.default_rng(0)
    pairs = [[random.integers(1, 7, random.integers(1, 5)).tolist() for _ in range(2)] for _ in range(30)]
    sources, targets = (Counter(token for pair in pairs for token in {*pair[side]}) for side in (0, 1))
    found = count_lexicon(stored(pairs, tmp_path))
    assert found.ranking.tolist() == sorted(range(CODEC.size), key=lambda word: -targets[word])
    for token in range(CODEC.size):
        both = Counter(word for source, target in pairs if token in source for word in {*target})
        best = sorted(both, key=lambda word: (-both[word] / (sources[token] + targets[word]), word))
        assert found.translations[token].tolist() == best + [filler(CODEC)] * (MOST_TRANSLATIONS - len(best))


@pytest.mark.parametrize("common", [64, 1056])
def test_the_best_listed_word_is_the_best_of_the_masked_logits(common):
    torch.manual_seed(0)
    layer, states, order = (
        OutputLayer(Embedding(2048, 16), [0]),
        20 * torch.randn(3, 9, 16),
        torch.randperm(2047),
    )
    shared, own = 1 + order[:common], 1 + order[common:][:900].view(3, 300)
    own[1, 100:] = 0
    allowed = torch.zeros(3, 2048, dtype=torch.bool).index_fill(1, shared, True).scatter(1, own, True)
    probabilities, ids = layer(states).where(allowed[:, None], FORBIDDEN).softmax(dim=2).max(dim=2)
    found = best_listed(layer, states, shared, own)
    assert found[0].equal(ids)
    assert {*torch.isin(ids, shared).flatten().tolist()} == {True, False}
    torch.testing.assert_close(found[1], probabilities, rtol=1e-4 if common == 64 else 0.1, atol=0)


@pytest.mark.parametrize("name", HEADS)
@pytest.mark.parametrize("translations", [0, 1])
def test_a_search_equals_one_with_each_rows_other_words_forbidden(name, translations, tmp_path):
    head, options = HEADS[name]
    count_lexicon(stored([([1], [2]), ([2], [2]), ([3], [1])], tmp_path)).save(tmp_path)
    narrowed = 0
    for seed in range(4):
        model = random_model({head: options}, seed)
        section = {"name": name, "shortlist": 2, "translations": translations}
        decoder, engine = create_decoder(section, model.config.heads, CODECS), EagerEngine(model)
        decoder.assets, plain = tmp_path, search(model, name=name)[0]
        rows = [{"source": np.array(row)} for row in SOURCES]
        found = decoder.search(engine, collate(rows, range(len(rows)), CODECS).map(engine.array))
        target, output = found.streams["target"], model.heads[head].output
        whole = output.bias.clone()
        for row, source in enumerate(SOURCES):
            allowed = {*source, *({1: 2, 2: 2, 3: 1}[token] for token in source if translations)}
            output.bias = whole.clone()
            output.bias[sorted({1, 2, 3} - allowed)] = FORBIDDEN
            (expected,), masked = search(model, [source], name=name)
            assert target.values[row, : target.lengths[row]].tolist() == expected
            assert found.scores[row].item() == pytest.approx(masked.scores.item(), rel=1e-3)
            narrowed += expected != plain[row]
    assert narrowed


@pytest.fixture(scope="module", params=["ar", "ctc"])
def run(request, train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shortlist")
    (folder / "in").write_text("\n".join(TEXTS))
    (folder / "out").write_text("\n".join(TEXTS).title())
    data = [f"data.{split}=[{folder / 'in'},{folder / 'out'}]" for split in ("train", "valid")]
    small = "model.width=32", "model.feed_forward=32", "model.encoder_layers=0", "model.decoder_layers=1"
    schedule = "train.max_steps=20", "train.warmup_steps=2", "train.rate=0.02", "decoder.shortlist=8"
    return train(folder / "run", "task=seq2seq", f"model={request.param}", *data, *small, *schedule)


def texts(generator):
    return [output.text for output in generator.generate(TEXTS)]


def test_a_full_list_gives_the_plain_result(run):
    full, plain = (unigen.load(run, engine="torch", decoder={"shortlist": size}) for size in (10**6, None))
    assert texts(full) == texts(plain) != [""] * len(TEXTS)


@pytest.mark.parametrize("run", ["ar", pytest.param("ctc", marks=pytest.mark.exhaustive)], indirect=True)
def test_int8_keeps_to_the_list_whatever_the_batch(run):
    pytest.importorskip("onnxruntime")
    batched, alone = (unigen.load(run, batch_size=size).generate(TEXTS) for size in (4, 1))
    assert [own.text for own in batched] == [own.text for own in alone]
    assert [own.confidence for own in batched] == pytest.approx([own.confidence for own in alone])
    assert batched[0].text.startswith("Call")
    assert texts(unigen.load(run, decoder={"translations": 0})) != [own.text for own in batched]


def three_ways(model, common, states, own):
    output = model.heads["ctc"].output
    return output(states), output(states, common), output(states, own)


class Logits(GreedyCtc):
    @cached_property
    def stages(self):
        return (self.shortlists.stage(three_ways),)

    def rehearse(self, engine, batch):
        engine.run(self.stages[0], torch.ones(3, 4, 32), self.shortlists.own(engine, batch["source"]))


@pytest.mark.parametrize("run", ["ctc"], indirect=True)
def test_gathered_int8_logits_are_those_of_the_whole_layer(run):
    pytest.importorskip("onnxruntime")
    generator, random = unigen.load(run), np.random.default_rng(0)
    decoder = generator.decoder.sibling(Logits, generator.decoder.config)
    generator.engine.prepare(decoder)
    states, own = random.normal(size=(2, 5, 32)).astype(np.float32), random.integers(280, size=(2, 70))
    whole, shared, further = generator.engine.run(decoder.stages[0], states, own)
    np.testing.assert_allclose(shared, whole[..., decoder.shortlists.common], rtol=1e-6)
    np.testing.assert_allclose(further, np.take_along_axis(whole, own[:, None], axis=2), rtol=1e-6)


def test_a_missing_or_foreign_table_is_refused(tmp_path):
    with pytest.raises(UserError, match="this checkpoint has none"):
        Lexicon.load(tmp_path, CODEC, CODEC)
    Lexicon(np.arange(CODEC.size), np.full((CODEC.size, MOST_TRANSLATIONS), CODEC.size)).save(tmp_path)
    with pytest.raises(UserError, match="this checkpoint's vocabulary"):
        Lexicon.load(tmp_path, CODEC, CODEC)
    (tmp_path / FILE).write_bytes(b"table")
    with pytest.raises(UserError, match="is damaged"):
        Lexicon.load(tmp_path, CODEC, CODEC)


def test_a_recogniser_has_no_shortlist(command, tmp_path):
    status, _, error = command("train", "task=asr", "model=ctc", "decoder.shortlist=50", f"out={tmp_path}")
    assert (status, "a model that reads text" in error) == (2, True)
