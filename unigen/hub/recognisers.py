"""A CTC recogniser from transformers as a checkpoint of the task `asr`."""

from pathlib import Path
from typing import Any

import transformers

from unigen import plugins
from unigen.checkpoint import Checkpoint, Findings
from unigen.codecs.audio import AudioCodec
from unigen.codecs.symbols import SymbolCodec
from unigen.config import Options, as_options, build, without
from unigen.errors import UserError
from unigen.hub.fetching import fetch, fetch_network, require_weights, structure
from unigen.model import Model
from unigen.nn.pretrained import PretrainedSpeech
from unigen.nn.weights import weights_of

FAMILY = ("wav2vec2", "hubert", "wavlm", "data2vec-audio", "unispeech", "unispeech-sat")
UNSUPPORTED = ("add_adapter", "conv_pos_batch_norm")
TASK = {"name": "asr", "vocabulary": "borrowed", "max_seconds": 30.0}  # they learnt from nothing much longer


def _open(name: str, config: Any) -> tuple[Any, Any, Any]:
    """The model, its tokenizer and its feature extractor. The weights come last, being the largest."""
    if not any(own.endswith("ForCTC") for own in config.architectures or ()):
        raise UserError(f"hf:{name} has no CTC layer; choose one that was fine-tuned for speech recognition")
    for option in UNSUPPORTED:
        if getattr(config, option, False):
            raise UserError(f"hf:{name} sets {option}, which unigen does not run")
    tokenizer = fetch(transformers.AutoTokenizer, name)
    if not isinstance(tokenizer, transformers.Wav2Vec2CTCTokenizer):
        raise UserError(f"hf:{name} writes with {type(tokenizer).__name__}, not Wav2Vec2CTCTokenizer")
    extractor = fetch(transformers.AutoFeatureExtractor, name)
    network, missing = fetch_network(transformers.AutoModelForCTC, name)
    require_weights(name, (key for key in missing if not key.endswith("masked_spec_embed")))
    return network, tokenizer, extractor


def _adopt(codec: SymbolCodec, tokenizer: Any, config: Any) -> None:
    symbols = tokenizer.convert_ids_to_tokens(list(range(config.vocab_size)))
    ids = {
        "blank": tokenizer.pad_token_id,
        "unknown": tokenizer.unk_token_id,
        "start": tokenizer.bos_token_id,
        "end": tokenizer.eos_token_id,
    }
    roles = {role: own for role, own in ids.items() if own is not None and own < len(symbols)}
    if tokenizer.do_lower_case:
        symbols = [symbol.lower() for symbol in symbols]
    codec.adopt(symbols, roles, tokenizer.word_delimiter_token)


def _model_options(config: Any, extractor: Any) -> Options:
    settings = structure(config.to_diff_dict())
    backbone = PretrainedSpeech.Config(settings=settings, standardise=extractor.do_normalize)
    return {
        "name": "ctc",
        "heads": {"ctc": {"ratio": 1.0, "extra": 0}},
        "width": config.hidden_size,
        "attention_heads": config.num_attention_heads,
        "feed_forward": 2 * config.hidden_size,  # of any decoder that fine-tuning adds
        "decoder_layers": 1,
        "backbone": {"name": "transformers_speech"} | as_options(backbone),
    }


def convert(name: str, config: Any, folder: Path) -> None:
    network, tokenizer, extractor = _open(name, config)
    codecs = plugins.create("task", TASK).codecs()
    audio, text = codecs["source"], codecs["target"]
    assert isinstance(audio, AudioCodec) and isinstance(text, SymbolCodec)
    if extractor.sampling_rate != audio.rate:
        raise UserError(
            f"hf:{name} hears {extractor.sampling_rate} Hz; unigen's recognisers hear {audio.rate}"
        )
    _adopt(text, tokenizer, network.config)

    options = _model_options(network.config, extractor)
    # The loaded layers take an empty encoder's place, which saves drawing as many random weights.
    model = Model(build(Model.Config, without(options, "backbone") | {"encoder_layers": 0}), codecs)
    model.encoder = PretrainedSpeech(
        plugins.configure("backbone", options["backbone"]), audio, network.base_model
    )
    model.heads["ctc"].output.adopt(network.lm_head.weight, network.lm_head.bias)
    stored = {"task": TASK, "model": options, "decoder": {"name": "ctc"}, "data": {}}
    Checkpoint.create(folder, stored, codecs).publish(weights_of(model), Findings())
