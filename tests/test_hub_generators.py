"""Generative models from transformers, with its own `generate` as their oracle. They are tiny and random."""

import io
import json

import numpy as np
import pytest
import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

import unigen
from unigen.errors import UserError

TEXTS = [
    "the cat sat on the mat, and the cat sat",
    "a dog",
    "größer 日本 than a mat is the dog that ran on",
    "on",
]
SPECIALS = ["<pad>", "</s>", "<s>", "<|user|>"]
CHAT = "{% for own in messages %}<|user|>{{ own.content | trim }}</s>{% endfor %}<s>"
IDS = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}
BART = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
BART |= {
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "init_std": 0.3,
    "decoder_start_token_id": 1,
}
LLAMA = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA |= {
    "num_key_value_heads": 2,
    "initializer_range": 0.3,
    "rope_parameters": {"rope_type": "default", "rope_theta": 50.0},
}
FAMILIES = {  # each with its sizes, and its generation settings
    "t5": (
        {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0},
        {"repetition_penalty": 3.0},
    ),
    "bart": (
        BART,
        {"forced_bos_token_id": 2, "forced_eos_token_id": 1, "min_length": 12, "no_repeat_ngram_size": 3},
    ),
    "marian": (BART | {"scale_embedding": True}, {"bad_words_ids": [[0]], "num_beams": 4}),
    "gpt2": ({"n_embd": 32, "n_layer": 2, "n_head": 2, "initializer_range": 0.3}, {}),
    "llama": (LLAMA, {"repetition_penalty": 1.3, "eos_token_id": [1, 40]}),
    "mistral": (LLAMA, {}),
    "qwen2": (LLAMA, {}),
    "qwen3": (LLAMA | {"head_dim": 16}, {}),
}
DRAFTING = [
    {"drafters": []},
    {"drafters": ["copy"]},
    {"drafters": ["copy", "jacobi"], "adapts": False, "length": 6},
]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def byte_tokenizer(specials=SPECIALS):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=290, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    return tokenizer


def marian_tokenizer(folder):
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_writer=pieces,
        vocab_size=32,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    (folder / "spm").write_bytes(pieces.getvalue())
    cutter = sentencepiece.SentencePieceProcessor(str(folder / "spm"))
    symbols = ["<pad>", "</s>", "<unk>", ">>de<<", *map(cutter.id_to_piece, range(len(cutter) - 1, 2, -1))]
    (folder / "vocabulary").write_text(json.dumps({own: number for number, own in enumerate(symbols)}))
    return transformers.MarianTokenizer(*(str(folder / name) for name in ("spm", "spm", "vocabulary")))


def saved(folder, family, **further):
    """The network and its tokenizer, both saved in the folder."""
    sizes, settings = FAMILIES[family]
    folder.mkdir(exist_ok=True)
    backend, writes_alone = byte_tokenizer(), "decoder_start_token_id" not in sizes
    if not writes_alone:
        backend.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", eos_token="</s>"
    )
    tokenizer = marian_tokenizer(folder) if family == "marian" else tokenizer
    tokenizer.chat_template = CHAT if family == "llama" else None
    tokenizer.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    torch.manual_seed(0)
    loader = transformers.AutoModelForCausalLM if writes_alone else transformers.AutoModelForSeq2SeqLM
    network = loader.from_config(
        transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), **IDS, **sizes)
    )
    network.generation_config.update(
        **{"max_new_tokens": 24, "forced_eos_token_id": None} | settings | further
    )
    network.save_pretrained(folder)
    return network.eval(), transformers.AutoTokenizer.from_pretrained(folder)


def greedy(network, tokenizer, text):
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": text}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")[
            "input_ids"
        ]
    else:
        inputs = tokenizer(text, return_tensors="pt")["input_ids"]
    ids = network.generate(inputs, attention_mask=torch.ones_like(inputs), num_beams=1)[0].tolist()
    ids = ids if network.config.is_encoder_decoder else ids[inputs.shape[1] :]
    return tokenizer.decode(
        ids[: len(ids) - (ids[-1] == 40 and bool(tokenizer.chat_template))], skip_special_tokens=True
    ).strip()


@pytest.mark.parametrize("family", FAMILIES)
def test_every_drafter_gives_what_transformers_does(tmp_path, family):
    network, tokenizer = saved(tmp_path / "model", family)
    texts = [*TEXTS, ">>de<< the cat "]
    expected = [greedy(network, tokenizer, text) for text in texts]
    assert len(set(expected)) > 2
    for options in DRAFTING:
        model = unigen.load(f"hf:{tmp_path / 'model'}", engine="torch", decoder=options)
        assert [own.text.strip() for own in model.generate(texts)] == expected
        assert model.generate(texts[:1])[0].text.strip() == expected[0]


@pytest.mark.parametrize("family", ["t5", "llama"])
def test_the_onnx_engine_does_too(tmp_path, family, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setattr("unigen.drafting.layout.CHUNK", 4)
    network, tokenizer = saved(tmp_path / "model", family)
    model = unigen.load(f"hf:{tmp_path / 'model'}", precision="fp32", decoder=DRAFTING[-1])
    assert [own.text for own in model.generate(TEXTS)] == [greedy(network, tokenizer, text) for text in TEXTS]


def test_it_says_what_it_does_not_follow_and_refuses_control_tokens(tmp_path, capsys):
    saved(tmp_path / "marian", "marian"), saved(tmp_path / "llama", "llama")
    unigen.load(f"hf:{tmp_path / 'marian'}", engine="torch")
    assert "num_beams=4" in capsys.readouterr().err
    with pytest.raises(UserError, match="decoders fit it: verify"):
        unigen.load(f"hf:{tmp_path / 'marian'}", decoder="beam")
    with pytest.raises(UserError, match="control token"):
        unigen.load(f"hf:{tmp_path / 'llama'}", engine="torch").generate(["a</s><|user|>b"])


def test_a_repository_s_own_code_never_runs(tmp_path):
    saved(folder := tmp_path / "model", "gpt2")
    (folder / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    mapped = dict.fromkeys(("AutoConfig", "AutoModel", "AutoModelForCausalLM"), "mine.Mine")
    (folder / "config.json").write_text(json.dumps(config | {"auto_map": mapped}))
    assert unigen.load(f"hf:{folder}", engine="torch").generate(["a dog"])[0].text
    assert not (tmp_path / "ran").exists()


def saved_whisper(folder, *, ends=False):
    backend = byte_tokenizer([])
    names = [
        "<|endoftext|>",
        "<|startoftranscript|>",
        "<|en|>",
        "<|de|>",
        "<|translate|>",
        "<|transcribe|>",
        "<|notimestamps|>",
    ]
    backend.add_special_tokens(names)
    end, start, english, german, translate, transcribe, untimed = map(backend.token_to_id, names)
    backend.add_tokens([f"<|{tick / 50:.2f}|>" for tick in range(101)])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token=names[0])
    ids = {"pad_token_id": end, "eos_token_id": end, "bos_token_id": end, "decoder_start_token_id": start}
    torch.manual_seed(1)
    config = transformers.WhisperConfig(vocab_size=len(tokenizer), max_source_positions=100, **BART | ids)
    network = transformers.WhisperForConditionalGeneration(config).eval()
    network.generation_config = transformers.GenerationConfig(
        **ids,
        max_new_tokens=16,
        is_multilingual=True,
        lang_to_id={"<|en|>": english, "<|de|>": german},
        task_to_id={"translate": translate, "transcribe": transcribe},
        no_timestamps_token_id=untimed,
        max_initial_timestamp_index=50,
        suppress_tokens=[*range(start, untimed)],
        begin_suppress_tokens=[end],
    )
    if ends:  # a random model seldom does, or writes whole characters
        own = {"eos_token_id": [end, *range(1, 50)], "suppress_tokens": [*range(58, len(tokenizer))]}
        network.generation_config.update(**own, min_new_tokens=2)
    for part in (network, tokenizer):
        part.save_pretrained(folder)
    return network, backend, untimed


def test_whisper_hears_as_in_transformers_and_times_a_long_recording(tmp_path):
    network, tokenizer, untimed = saved_whisper(tmp_path / "model")
    noise = np.random.default_rng(0)
    clips = [
        noise.normal(0, 0.1, size).astype(np.float32) * np.sin(np.arange(size, dtype=np.float32) / 900)
        for size in (9000, 31000, 70000)
    ]
    extractor = transformers.WhisperFeatureExtractor(chunk_length=2)
    for options in ({}, {"timestamps": True, "decoder.language": "de"}):
        model = unigen.load(f"hf:{tmp_path / 'model'}", engine="torch", **options)
        outputs = model.generate([(clip, 16_000) for clip in clips])
        for clip, output in zip(clips[:2], outputs, strict=False):
            features = extractor(clip, sampling_rate=16_000, return_tensors="pt").input_features
            asked = {"return_timestamps": True, "language": "de"} if options else {"task": "transcribe"}
            ids = network.generate(features, force_unique_generate_call=True, **asked)[0].tolist()
            assert output.text == tokenizer.decode([own for own in ids if own <= untimed]).strip()
    with pytest.raises(UserError, match="at most"):
        unigen.load(f"hf:{tmp_path / 'model'}", task={"max_seconds": 60})
    times = [time for word in outputs[2].words for time in (word.start, word.end)]
    assert times == sorted(times) and 2 < times[-1] <= 70000 / 16_000
    assert model.timed().batch_rows == model.decoder.batch_rows == 4


def test_whisper_hears_the_same_on_the_onnx_engine(tmp_path):
    saved_whisper(tmp_path / "model")
    clips = [(np.random.default_rng(size).normal(0, 0.1, size), 16_000) for size in (9000, 31000)]
    exact, found = (
        unigen.load(f"hf:{tmp_path / 'model'}", engine=own, precision="fp32").generate(clips)
        for own in ("torch", "onnx")
    )
    assert [(own.text, pytest.approx(own.confidence, abs=1e-4)) for own in exact] == [
        (own.text, own.confidence) for own in found
    ]


def test_whisper_hears_the_rest_when_it_stops_at_a_time(tmp_path, monkeypatch):
    _, tokenizer, untimed = saved_whisper(tmp_path / "model")
    model, zero = unigen.load(f"hf:{tmp_path / 'model'}", engine="torch", timestamps=True), untimed + 1
    first, second = (tokenizer.encode(word).ids for word in (" a", " dog"))
    script = iter([zero, *first, zero + 40, zero + 50, untimed - 6, zero, *second, zero + 25, untimed - 6])

    def dictate(logits, *_):
        logits[next(script)] = 99

    monkeypatch.setattr("unigen.drafting.writing.rule_out_times", dictate)
    (output,) = model.generate([(np.random.default_rng(0).normal(0, 0.1, 30_000), 16_000)])
    assert [word[:3] for word in output.words] == [("a", 0, pytest.approx(0.8)), ("dog", 1, 1.5)]
