"""A left-to-right model from transformers as a checkpoint of the task `seq2seq` or `asr`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from unigen import plugins
from unigen.checkpoint import Checkpoint, Findings
from unigen.codecs.base import Codec
from unigen.codecs.hub_text import Form, HubText
from unigen.config import Options, as_options, build, without
from unigen.console import note
from unigen.drafting.rules import Rules
from unigen.drafting.writing import USUAL_NEW_TOKENS
from unigen.errors import UserError
from unigen.hub import tokenizers
from unigen.hub.fetching import fetch, fetch_network, require_weights, structure
from unigen.model import Model
from unigen.nn.hub_attention import linearised
from unigen.nn.weights import weights_of

LOADERS: dict[str, Any] = (
    dict.fromkeys(("t5", "bart", "marian"), transformers.AutoModelForSeq2SeqLM)
    | {"whisper": transformers.AutoModelForSpeechSeq2Seq}
    | dict.fromkeys(("gpt2", "llama", "mistral", "qwen2", "qwen3"), transformers.AutoModelForCausalLM)
)
COPIED = ("max_length", "max_new_tokens", "min_length", "min_new_tokens", "no_repeat_ngram_size")
UNFOLLOWED = {  # each with the value that asks for nothing
    "num_beams": 1,
    "do_sample": False,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1.0,
    "typical_p": 1.0,
    "guidance_scale": 1.0,
    "min_p": None,
    **dict.fromkeys(("exponential_decay_length_penalty", "sequence_bias", "stop_strings", "penalty_alpha")),
}
LONGEST = 2**16  # tokens, for a model with relative positions


def _rules(config: Any, given: Any) -> Rules:
    """`given` is the model's `generation_config`."""
    own = {key: value for key, value in given.to_dict().items() if value is not None}
    ends, banned = own.get("eos_token_id", config.eos_token_id), own.get("bad_words_ids", [])
    unfollowed = [f"{key}={own[key]}" for key, usual in UNFOLLOWED.items() if own.get(key, usual) != usual]
    keys = ("decoder_start_token_id", "forced_bos_token_id") if config.is_encoder_decoder else ()
    opening = [own[key] for key in keys if key in own]
    limits = ("max_target_positions", "sliding_window", "max_position_embeddings")
    rules = {key: own[key] for key in (*COPIED, "repetition_penalty") if key in own} | {
        "ends": ends if isinstance(ends, list) else [ends],
        "opening": opening,
        "room": min(getattr(config, key, None) or LONGEST for key in limits),
        "forces_end": "forced_eos_token_id" in own,
        "top_k": own.get("top_k", 50),
        "suppressed": [*own.get("suppress_tokens", ()), *(word[0] for word in banned if len(word) == 1)],
        "suppressed_first": own.get("begin_suppress_tokens", ()),
        "unfollowed": unfollowed + ["bad_words_ids"] * any(len(word) > 1 for word in banned),
    }
    if config.model_type == "whisper":
        if "no_timestamps_token_id" not in own:
            raise UserError(
                "this Whisper model's generation_config.json is too old: it has no timestamp token"
            )
        languages = {code.strip("<|>"): token for code, token in own.get("lang_to_id", {}).items()}
        forced = {token for _, token in own.get("forced_decoder_ids", ())}
        jobs = own.get("task_to_id", {}) if languages else {}
        job = (
            [jobs[own.get("task", "translate" if jobs["translate"] in forced else "transcribe")]]
            if jobs
            else []
        )
        language = own.get("language") or next(
            (code for code in languages if languages[code] in forced), None
        )
        if language and languages:
            rules["language"] = TO_LANGUAGE_CODE.get(language.lower(), language.strip("<|>"))
        untimed = own["no_timestamps_token_id"]
        rules |= {"languages": languages, "opening": [opening[0], *job, untimed], "first_time": untimed + 1}
    return build(Rules, rules)


def _model_options(network: Any, rules: Rules) -> Options:
    config = network.config
    head = {
        "name": "transformers" if config.is_encoder_decoder else "transformers_lm",
        "settings": without(structure(config.to_dict()), "_name_or_path", "task_specific_params"),
        "rules": as_options(rules),
        "tied": network.get_output_embeddings().weight is network.get_decoder().get_input_embeddings().weight,
        "scale": config.hidden_size**-0.5 if getattr(config, "scale_decoder_outputs", False) else 1.0,
    }
    encoder = "whisper" if config.model_type == "whisper" else "transformers_text"
    backbone = {"name": encoder, "settings": head["settings"]} if config.is_encoder_decoder else {}
    return {
        "name": config.model_type,
        "heads": {"causal": head},
        "width": config.hidden_size,
        "attention_heads": config.num_attention_heads
        if config.hidden_size % config.num_attention_heads == 0
        else 1,
        "feed_forward": 2 * config.hidden_size,  # like the depth, for a student's decoder
        "decoder_layers": 1,
        "backbone": backbone,
    }


def _load(model: Model, network: Any) -> None:
    head = model.heads["causal"]
    head.network.load_state_dict(linearised(network.get_decoder()).state_dict())
    head.output.weight.data.copy_(network.get_output_embeddings().weight)
    if head.output.bias is not None:
        head.output.bias.data.copy_(network.final_logits_bias[0])
    if model.encoder is not None:
        model.encoder.get_submodule("network").load_state_dict(network.get_encoder().state_dict())


def load_network(name: str, config: Any) -> Any:
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type")
    if rope in ("dynamic", "longrope") or getattr(config, "quantization_config", None):
        raise UserError(f"hf:{name} is quantised, or rescales its positions as it runs; unigen does neither")
    network, missing = fetch_network(LOADERS[config.model_type], name)
    require_weights(name, missing)
    return network


def convert(name: str, config: Any, folder: Path) -> None:
    tokenizer, network = fetch(transformers.AutoTokenizer, name), load_network(name, config)
    rules, hears = _rules(config, network.generation_config), config.model_type == "whisper"
    task: Options = {"name": "seq2seq", "vocabulary": "transformers", "max_tokens": min(rules.room, 4096)}
    if hears:
        seconds = config.max_source_positions / 50
        task |= {"name": "asr", "max_seconds": seconds, "window_seconds": seconds}
    elif (prefix := getattr(config, "prefix", None) or "").strip():  # BART has a space, which generate omits
        task["prefix"] = prefix
    jobs = (getattr(config, "task_specific_params", None) or {}).values()
    if prefixes := [repr(own["prefix"]) for own in jobs if own.get("prefix")]:
        note(f"It needs one of these as task.prefix=: {', '.join(prefixes)}")

    codecs = plugins.create("task", task).codecs()
    pad = rules.ends[0] if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    for stream, codec in codecs.items():
        if isinstance(codec, HubText):
            writes = stream == "target"
            layer = network.get_output_embeddings() if writes else network.get_input_embeddings()
            continues = not (config.is_encoder_decoder or tokenizer.chat_template)
            room = rules.room - (not config.is_encoder_decoder)  # an output needs a position too
            form = Form(len(layer.weight), pad, rules.ends[0], room, " " * hears, is_output=writes)
            tokenizers.adopt(codec, name, tokenizer, form._replace(trims=writes and not continues))
    options = _model_options(network, rules)
    _load(model := Model(build(Model.Config, options), codecs), network)
    stored = {"task": task, "model": options, "decoder": {"name": "verify"}, "data": {}}
    Checkpoint.create(folder, stored, codecs).publish(weights_of(model), Findings())


def own_outputs(name: str, codecs: Mapping[str, Codec], texts: Sequence[str]) -> list[str]:
    """What transformers writes with an encoder-decoder model's own settings, such as a beam."""
    network = load_network(name, fetch(transformers.AutoConfig, name))
    own = network.generation_config
    limit = {} if own.max_length or own.max_new_tokens else {"max_new_tokens": USUAL_NEW_TOKENS}
    rows = (torch.from_numpy(codecs["source"].encode(text))[None] for text in texts)
    written = (network.generate(row, attention_mask=torch.ones_like(row), **limit)[0] for row in rows)
    return [codecs["target"].decode(ids.numpy()) for ids in written]
