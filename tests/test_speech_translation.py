"""Orthros and Fast-MD against their oracles, on tiny random networks; and the task's data."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
import torch
from tiny import CODECS, SOURCES, Letters, encode, random_model, search

from unigen import plugins
from unigen.cli.arguments import parse
from unigen.codecs.audio import AudioCodec
from unigen.config import build
from unigen.data.batching import collate
from unigen.data.splits import Splits
from unigen.decoder_choice import create_decoder
from unigen.engines.eager import EagerEngine
from unigen.errors import UserError
from unigen.model import Lesson, Model
from unigen.nn.noise import Noise
from unigen.training.plan import plan_run
from unigen_data_prep.demo.speech import RECORDINGS
from unigen_data_prep.demo.speech_translation import translate

ORTHROS = {
    "masked": {},
    "length": {"ratio": 1.0},
    "ctc": {"ratio": 2.0, "extra": 1},
    "causal": {"layers": 1, "spare": 4},
}
SEARCHES = [("orthros_cmlm", "mask_predict", "lengths"), ("orthros_ctc", "ctc_beam", "beam_size")]
SPEECH = {"source": AudioCodec(16_000, 60), "target": Letters(), "transcript": Letters()}
SAID = {"stream": "transcript"}
FAST_MD = {"transcript": SAID, "intermediates": SAID, "causal": {"spare": 4}}


def stepwise(head, memory, tokens):
    """A cached step for each token: the log-probabilities of the tokens and of the end."""
    context, past, logits = head.read(memory), (), []
    for place, token in enumerate([Letters.start, *tokens]):
        visible = torch.ones(1, 1, place + 1, dtype=torch.bool)
        own, past = head.extend(torch.tensor([[token]]), torch.tensor([[place]]), visible, context, past)
        logits.append(head.output(own)[0, 0].log_softmax(dim=0))
    return [float(own[token]) for own, token in zip(logits, [*tokens, Letters.end], strict=True)]


def proposals(model, **section):
    engine = EagerEngine(model)
    batch = collate([{"source": np.array(row)} for row in SOURCES], range(len(SOURCES)), CODECS)
    found = create_decoder(section, model.config.heads, CODECS).propose(engine, batch.map(engine.array))
    return as_lists(found.streams["target"]), found


def as_lists(stream):
    return [ids[:length].tolist() for ids, length in zip(stream.values, stream.lengths, strict=True)]


@pytest.mark.parametrize(("orthros", "plain", "count"), SEARCHES)
class TestOrthros:
    def test_one_candidate_is_the_parallel_output(self, orthros, plain, count):
        model = random_model(ORTHROS, 0)
        (ours, found), (theirs, alone) = (search(model, name=name, **{count: 1}) for name in (orthros, plain))
        assert ours == theirs
        assert found.passes.tolist() == (alone.passes + 1).tolist()

    def test_without_rescoring_the_search_keeps_its_own_choice(self, orthros, plain, count):
        model = random_model(ORTHROS, 1)
        own = search(model, name=plain, **{count: 4})[0]
        assert search(model, name=orthros, rescoring=0.0, **{count: 4})[0] == own

    @pytest.mark.parametrize(("seed", "weight"), [(0, 1.0), (1, 1.0), (2, 0.6)])
    def test_ranks_equal_stepwise_scores(self, orthros, plain, count, seed, weight):
        model = random_model(ORTHROS, seed)
        candidates, theirs = proposals(model, name=plain, **{count: 4})
        means = [
            np.mean(stepwise(model.heads["causal"], encode(model, SOURCES[slot // 4]), tokens))
            for slot, tokens in enumerate(candidates)
        ]
        expected = np.exp(means) ** weight * theirs.scores.numpy() ** (1 - weight)
        section = {"name": orthros, "rescoring": weight, count: 4}
        assert proposals(model, **section)[1].scores.tolist() == pytest.approx(expected, rel=1e-4)
        winners = expected.reshape(-1, 4).argmax(axis=1) + 4 * np.arange(len(SOURCES))
        assert search(model, **section)[0] == [candidates[slot] for slot in winners]

    def test_the_encoder_and_the_rescorer_run_once(self, orthros, plain, count):
        model, calls = random_model(ORTHROS, 0), []
        for name in ("encoder", "heads.causal.stack"):
            model.get_submodule(name).register_forward_hook(lambda *_, name=name: calls.append(name))
        search(model, name=orthros, **{count: 4})
        assert calls == ["encoder", "heads.causal.stack"]
        assert len(model.heads["causal"].stack.layers) == 1


def test_repeats_are_merged_before_rescoring():
    model = random_model(ORTHROS, 0)
    plain = proposals(model, name="orthros_cmlm")[0]
    merged, found = proposals(model, name="orthros_cmlm", merge_repeats=True)
    assert plain != merged == [[token for token, _ in groupby(tokens)] for tokens in plain]
    last = stepwise(model.heads["causal"], encode(model, SOURCES[-1]), merged[-1])
    assert float(found.scores[-1]) == pytest.approx(np.exp(np.mean(last)), rel=1e-4)


def test_the_consensus_is_kept_whatever_the_rescorer_says():
    model = random_model(ORTHROS, 0)
    agreed = search(model, name="mask_predict", lengths=5, consensus=True)[0]
    assert search(model, name="orthros_cmlm", consensus=True)[0] == agreed
    assert search(model, name="orthros_cmlm")[0] != agreed


def test_an_empty_slot_never_wins():
    model = random_model(ORTHROS, 0)
    scores = proposals(model, name="orthros_ctc", symbols=1)[1].scores.reshape(len(SOURCES), -1)
    assert (scores[:, 1:] < 0).all()
    assert search(model, name="orthros_ctc", symbols=1)[0] == search(model, name="ctc")[0]


def speech_model(heads, encoder="conformer"):
    torch.manual_seed(0)
    sizes = {"width": 16, "feed_forward": 16, "encoder_layers": 1, "encoder": encoder}
    return Model(build(Model.Config, {"name": "tiny", "heads": heads, **sizes}), SPEECH).eval()


def speech_batch(transcripts, numbers=None):
    rows = [
        {
            "source": np.random.default_rng(number).normal(0, 0.1, 6000 + 2000 * number).astype(np.float32),
            "target": np.array([1, 2, 3][: number + 1]),
            "transcript": np.array(transcript, np.int64),
        }
        for number, transcript in enumerate(transcripts)
    ]
    numbers = range(len(rows)) if numbers is None else numbers
    return collate([rows[number] for number in numbers], numbers, SPEECH).map(torch.from_numpy)


def losses(model, batch):
    found = model(batch, Lesson(0.0, Noise(0, 0, batch.rows)))
    return {name: loss.total.item() for name, loss in found.items()}


def heard(model, batch):
    return model.encoder(batch["source"].values, batch["source"].lengths, None)


def test_the_recognition_loss_is_ctc_on_the_rows_that_have_a_transcript():
    model, transcripts = speech_model(FAST_MD), [[1, 1, 2], [], [3]]
    some = speech_batch(transcripts, [0, 2])
    memory, spoken = heard(model, some), some["transcript"]
    logs = model.heads["transcript"].output(memory.states).log_softmax(dim=2).transpose(0, 1)
    expected = torch.nn.functional.ctc_loss(
        logs, spoken.values, memory.lengths, spoken.lengths, Letters.blank, reduction="sum"
    )
    found = losses(model, speech_batch(transcripts))
    assert found["transcript"] == pytest.approx(expected.item(), rel=1e-4)
    assert found["intermediates"] == pytest.approx(losses(model, some)["intermediates"], rel=1e-4)
    assert found["causal"] > losses(model, some)["causal"]


def test_several_masks_average_the_plain_loss():
    model, batch = speech_model({"masked": {"name": "multi_mask", "masks": 3}}), speech_batch([[]] * 3)
    plain, lesson = speech_model({"masked": {}}), Lesson(0.0, Noise(0, 0, batch.rows))
    each = [plain(batch, lesson)["masked"].total.item() for _ in range(3)]
    assert len(set(each)) > 1
    assert losses(model, batch)["masked"] == pytest.approx(np.mean(each), rel=1e-5)


def test_the_text_task_reads_the_transcript_where_there_is_one():
    model = speech_model({"transcript": SAID, "masked": {"name": "multi_mask", "text_weight": 0.5}})
    blank, first, second = (losses(model, speech_batch([own]))["masked"] for own in ([], [1, 2], [3, 3]))
    model.heads["masked"].text_encoder = None
    assert blank == pytest.approx(losses(model, speech_batch([[1, 2]]))["masked"])
    assert blank < first != second


@pytest.mark.parametrize("encoder", ["conformer", "transformer"])
@torch.no_grad()
def test_fast_md_reads_the_speech_and_the_states_of_a_stepwise_decoder_on_the_ctc_transcript(encoder):
    model, batch = speech_model(FAST_MD, encoder), speech_batch([[]] * 3)
    recogniser, head = model.heads["transcript"], model.heads["intermediates"]
    recogniser.embedding.weight[Letters.blank] = 0  # or a random network may write nothing else
    whole = model.encode(batch["source"].values, batch["source"].lengths)
    for row in range(3):
        speech = recogniser.annotate(heard(model, speech_batch([[]] * 3, [row])))
        path = recogniser.output(speech.states)[0].argmax(dim=1).unique_consecutive()
        tokens = [Letters.start, *path[path != Letters.blank].tolist()]
        assert len(tokens) > 1
        context, past, states = head.read(speech), (), []
        for place, token in enumerate(tokens):
            vector, visible = head.embedding(torch.tensor([[token]])), torch.ones(1, 1, place + 1).bool()
            state, past = head.stack(vector, torch.tensor([[place]]), visible, context, past)
            states.append(state)
        places = torch.arange(len(tokens))[None]
        encoded = head.encoder(torch.cat(states, dim=1), places, (places >= 0)[None])[0]
        expected = torch.cat([speech.states, encoded], dim=1)[0]
        torch.testing.assert_close(whole.states[row, : whole.lengths[row]], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("sampling", "drafted"), [(0.0, [2]), (0.25, [0, 2]), (2.0, [0, 1, 2])])
def test_ctc_sampling_takes_the_drafts_that_are_near_enough(sampling, drafted):
    head = speech_model(FAST_MD).heads["intermediates"]
    head.config = replace(head.config, sampling=sampling)
    real, drafts = [[1, 2, 3, 1], [2, 2], []], [[1, 2, 1], [3, 1, 1, 3], [3]]
    streams = (speech_batch(own)["transcript"] for own in (real, drafts))
    sampled = head.sampled(*streams)
    assert as_lists(sampled) == [(drafts if row in drafted else real)[row] for row in range(3)]


@pytest.mark.parametrize("model", ["ar", "cmlm", "ctc", "orthros_ctc"])
def test_every_model_gets_the_same_recognition_loss(model):
    heads = plan_run(parse(["task=speech_translation", f"model={model}"])).model.heads
    assert (next(iter(heads)), heads["transcript"]["weight"]) == ("transcript", 0.5)


@pytest.mark.parametrize("task", ["asr", "mt"])
@pytest.mark.parametrize("model", ["orthros_cmlm", "orthros_ctc", "fast_md"])
def test_a_task_without_a_transcript_stream_refuses_these_models(task, model):
    with pytest.raises(UserError, match="the stream 'transcript', which the task does not have"):
        plan_run(parse([f"task={task}", f"model={model}"]))


def test_the_demo_reorders_words():
    assert translate("open door two nine") == "die Tür öffnen Nummer zwei neun"
    assert translate("stop go left one one") == "anhalten nach links gehen Nummer eins eins"


@pytest.mark.parametrize(
    ("name", "content", "transcript"),
    [
        ("a.tsv", "audio\ttranslation\na.wav\tja\n", ""),
        ("a.tsv", "a.wav\tja\n", ""),
        ("a.tsv", "audio\ttranslation\tspeaker\na.wav\tja\tm1\n", ""),
        ("a.csv", "\ufeffPath,Sentence,Translation\r\na.wav,yes,ja\r\n", "yes"),
        ("a.jsonl", '{"audio": "a.wav", "target": "ja", "transcript": null}', ""),
        ("a.jsonl", '{"transcript": "yes", "audio": "a.wav", "target": "ja"}', "yes"),
    ],
)
def test_a_table_may_have_transcripts(tmp_path, name, content, transcript):
    (tmp_path / name).write_bytes(content.encode())
    task = plugins.create("task", {"name": "speech_translation"})
    (record,) = Splits({"train": [str(tmp_path / name)]}, task.columns).read("train")
    assert task.example(record) == {"source": tmp_path / "a.wav", "target": "ja", "transcript": transcript}


def test_data_without_transcripts_trains_unless_the_model_goes_through_them(train, tmp_path):
    (tmp_path / "audio").write_text("".join(f"{RECORDINGS}/train/00{n}.opus\n" for n in range(6)))
    (tmp_path / "de").write_text("eins zwei\ndrei\n" * 3)
    options = ["task=speech_translation", f"data.train=[{tmp_path}/audio,{tmp_path}/de]", "train.max_steps=2"]
    options += ["model.width=16", "model.encoder_layers=1", "model.decoder_layers=1", "threads=1"]
    assert "idle: true" in (train(tmp_path / "orthros", *options) / "config.yaml").read_text()
    with pytest.raises(UserError, match="the data has none"):
        train(tmp_path / "fast_md", *options, "model=fast_md")
