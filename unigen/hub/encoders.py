"""A text or vision encoder from transformers as a checkpoint with no heads, for `init=`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor

from unigen.checkpoint import Checkpoint, Findings
from unigen.codecs.base import Codec
from unigen.codecs.image import ImageCodec
from unigen.codecs.pretrained import PretrainedText
from unigen.config import Options
from unigen.errors import UserError
from unigen.hub.fetching import fetch, fetch_network, require_weights, structure
from unigen.nn.masked_lm import PREDICTOR

TEXT = ("bert", "distilbert", "roberta", "xlm-roberta")
VISION = ("vit", "dinov2")
PARTS = ("query", "key", "value", "output", "attention_norm", "widen", "narrow", "norm")
BERT_PARTS = (
    *(f"attention.self.{part}" for part in ("query", "key", "value")),
    *("attention.output.dense", "attention.output.LayerNorm"),
    *("intermediate.dense", "output.dense", "output.LayerNorm"),
)
DISTILBERT_PARTS = (
    *(f"attention.{part}_lin" for part in ("q", "k", "v", "out")),
    *("sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
)
PREDICTORS = {  # a masked language model's linear layer and norm, after the stack
    "bert": ("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm"),
    "distilbert": ("vocab_transform", "vocab_layer_norm"),
} | dict.fromkeys(("roberta", "xlm-roberta"), ("lm_head.dense", "lm_head.layer_norm"))


def _network(name: str, loader: Any = transformers.AutoModel) -> tuple[Any, bool]:
    """The network, and whether it has the weights of its head too."""
    network, missing = fetch_network(loader, name)
    body = "" if network.base_model is network else f"{network.base_model_prefix}."
    missing = [key for key in missing if "pooler" not in key]
    require_weights(name, (key for key in missing if key.startswith(body)))
    return network.requires_grad_(False), not missing


def _predictor(whole: Any) -> dict[str, Tensor]:
    parts = zip(("transform.0", "transform.2"), PREDICTORS[whole.config.model_type], strict=True)
    weights = {
        f"{own}.{kind}": weight
        for own, path in parts
        for kind, weight in whole.get_submodule(path).named_parameters()
    }
    return weights | {"bias": whole.get_output_embeddings().bias}


def _store(
    folder: Path, task: Options, config: Any, backbone: Options, source: Codec, weights: Mapping[str, Tensor]
) -> None:
    sizes = {"width": config.hidden_size, "attention_heads": config.num_attention_heads}
    model = {
        "name": "encoder",
        "heads": {},
        **sizes,
        "feed_forward": 2 * config.hidden_size,
        "backbone": backbone,
    }
    stored = {"task": task, "model": model, "decoder": {}, "data": {}}
    named = {f"encoder.{name}": weight.contiguous() for name, weight in weights.items()}
    Checkpoint.create(folder, stored, {"source": source}).publish(named, Findings())


def _layer_weights(network: Any) -> dict[str, Tensor]:
    is_distilled, weights = network.config.model_type == "distilbert", dict[str, Tensor]()
    for number, layer in enumerate((network.transformer if is_distilled else network.encoder).layer):
        for kind in ("weight", "bias"):
            paths = zip(PARTS, DISTILBERT_PARTS if is_distilled else BERT_PARTS, strict=True)
            own = {part: layer.get_parameter(f"{path}.{kind}") for part, path in paths}
            own["project"] = torch.cat([own.pop(part) for part in PARTS[:3]])
            weights |= {f"stack.layers.{number}.{part}.{kind}": weight for part, weight in own.items()}
    return weights


def convert_text(name: str, config: Any, folder: Path) -> None:
    activation = getattr(config, "hidden_act", None) or config.activation
    if activation != "gelu" or getattr(config, "position_embedding_type", "absolute") != "absolute":
        raise UserError(f"hf:{name} departs from BERT's layers, which have GELU and absolute positions")
    tokenizer = fetch(transformers.AutoTokenizer, name)
    whole, has_head = _network(name, transformers.AutoModelForMaskedLM)
    network, predicts = whole.base_model, has_head and config.tie_word_embeddings
    front = network.embeddings
    positions = front.position_embeddings.weight[
        config.pad_token_id + 1 if "roberta" in config.model_type else 0 :
    ]
    if hasattr(front, "token_type_embeddings"):
        positions = positions + front.token_type_embeddings.weight[0]
    weights = _layer_weights(network) | {
        "pieces": front.word_embeddings.weight,
        "stack.positions.table": positions,
        **{f"stack.entry.{kind}": weight for kind, weight in front.LayerNorm.named_parameters()},
    }
    ids = {"pad": tokenizer.pad_token_id, "unknown": tokenizer.unk_token_id, "mask": tokenizer.mask_token_id}
    sizes = {"pieces": len(weights["pieces"]), "positions": len(positions)}
    codec = PretrainedText(len(positions))
    codec.adopt(tokenizer.backend_tokenizer.to_str(), ids | {"end": tokenizer.sep_token_id} | sizes)
    settings = {
        "width": config.hidden_size,
        "attention_heads": config.num_attention_heads,
        "feed_forward": len(weights["stack.layers.0.widen.bias"]),
        "layers": config.num_hidden_layers,
        "positions": len(positions),
        "epsilon": front.LayerNorm.eps,
        "opening": tokenizer.cls_token_id,
        "predicts_masks": predicts,
    }
    task = {"name": "seq2seq", "vocabulary": "borrowed"}
    _store(folder, task, config, {"name": "bert", "settings": settings}, codec, weights)
    if predicts:
        save_file(_predictor(whole), folder / PREDICTOR)


def convert_vision(name: str, config: Any, folder: Path) -> None:
    network = _network(name)[0]
    processor = fetch(transformers.AutoImageProcessor, name, backend="pil")
    backbone = {
        "name": "transformers_vision",
        "settings": structure(config.to_diff_dict()),
        "mean": list(processor.image_mean),
        "deviation": list(processor.image_std),
    }
    weights = {f"network.{key}": own for key, own in network.state_dict().items() if "pooler" not in key}
    _store(folder, {"name": "captioning"}, config, backbone, ImageCodec(224, 1), weights)
