"""Generative models from the hub on transformers and on CTranslate2, greedy, from text to text."""

import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import ctranslate2
import torch
import transformers
from ctranslate2.converters import TransformersConverter

from unigen.drafting.writing import USUAL_NEW_TOKENS
from unigen.engines.processor import usable_cores
from unigen.hub.generators import load_network

type System = Callable[[Sequence[Any]], list[str]]


def in_transformers(name: str, prefix: str = "", **options: Any) -> Callable[[Any], list[int]]:
    """The ids that `generate` writes for one input, special ones aside."""
    config, processor = (
        transformers.AutoConfig.from_pretrained(name),
        transformers.AutoProcessor.from_pretrained(name),
    )
    network, tokenizer = load_network(name, config), getattr(processor, "tokenizer", processor)
    if not (network.generation_config.max_length or "max_new_tokens" in options):
        options["max_new_tokens"] = USUAL_NEW_TOKENS

    @torch.inference_mode()
    def write(item: Any) -> list[int]:
        if config.model_type == "whisper":
            inputs = processor(item[0], sampling_rate=item[1], return_tensors="pt")
        elif tokenizer.chat_template:
            chat = [{"role": "user", "content": item}]
            inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        else:
            inputs = tokenizer(prefix + item, return_tensors="pt")
        ids = network.generate(**inputs, num_beams=1, do_sample=False, **options)[0].tolist()
        written = ids if config.is_encoder_decoder else ids[inputs["input_ids"].shape[1] :]
        return [own for own in written if own not in tokenizer.all_special_ids]

    return write


def in_ctranslate2(name: str, prefix: str = "") -> System:
    """Int8, with the model's own settings. One input gets every core, and many get a core each."""
    tokenizer, own = (
        transformers.AutoTokenizer.from_pretrained(name),
        transformers.GenerationConfig.from_pretrained(name),
    )
    with tempfile.TemporaryDirectory() as folder:
        TransformersConverter(name).convert(folder, quantization="int8", force=True)
        alone, together = (
            ctranslate2.Translator(
                folder, compute_type="int8", inter_threads=usable_cores() // threads, intra_threads=threads
            )
            for threads in (usable_cores(), 1)
        )
    opening = (
        [tokenizer.convert_ids_to_tokens(own.forced_bos_token_id)]
        if own.forced_bos_token_id is not None
        else None
    )
    options = {
        "beam_size": 1,
        "max_input_length": 0,
        "max_decoding_length": own.max_length - 2 if own.max_length else USUAL_NEW_TOKENS,
        "min_decoding_length": (own.min_length or 2) - 1,
        "no_repeat_ngram_size": own.no_repeat_ngram_size or 0,
    }

    def system(texts: Sequence[str]) -> list[str]:
        tokens = [tokenizer.convert_ids_to_tokens(tokenizer.encode(prefix + text)) for text in texts]
        size = min(32, -(-len(texts) // usable_cores()))
        results = (alone if len(texts) == 1 else together).translate_batch(
            tokens, opening and [opening] * len(texts), max_batch_size=size, **options
        )
        ids = (tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results)
        return [tokenizer.decode(row, skip_special_tokens=True) for row in ids]

    return system
