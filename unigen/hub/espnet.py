"""An ESPnet Conformer recogniser as a model of the task `asr`."""

import math
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from sentencepiece import SentencePieceProcessor
from torch import Tensor

from unigen import plugins
from unigen.codecs.base import Codec
from unigen.codecs.symbols import SymbolCodec
from unigen.config import Options, build
from unigen.data.kaldi import from_recipe
from unigen.errors import UserError
from unigen.hub.espnet_settings import RATE, Settings
from unigen.hub.espnet_weights import Renaming, Weights, read_weights
from unigen.model import Model
from unigen.nn.espnet_conformer import EspnetConformer
from unigen.nn.vocabulary import FORBIDDEN
from unigen.nn.weights import load_weights, weights_of

TASK: Options = {"name": "asr", "vocabulary": "borrowed"}
SPACES = {"char": "<space>", "bpe": "▁", "word": None}


@dataclass(frozen=True, kw_only=True, slots=True)
class Files:
    config: str
    """The `config.yaml` that ESPnet's training wrote."""
    weights: str
    """The model's file, such as `valid.acc.ave.pth`."""
    bpemodel: str | None = None
    """The SentencePiece model, if it is not where the configuration says."""
    stats: str | None = None
    """`feats_stats.npz`, in the place of the global statistics that the weights hold."""


@dataclass(frozen=True, slots=True)
class Imported:
    options: Options
    codecs: Mapping[str, Codec]
    model: Model
    remarks: list[str]
    """What was left out."""


def _beside(settings: Settings, named: str | None, option: str) -> Path:
    """A file that the configuration names: under the recipe's folder, or moved next to the configuration."""
    folder = settings.path.parent
    places = [from_recipe(named, folder), folder / Path(named).name] if named else []
    if found := next(filter(Path.is_file, places), None):
        return found
    raise UserError(f"{settings.path} needs {named or 'a file'}, which was not found; add {option}=FILE")


def _pieces(settings: Settings, named: str | None) -> bytes:
    if settings.run["token_type"] != "bpe":
        if named:
            raise UserError(f"bpemodel= cannot apply: the token_type is {settings.run['token_type']}")
        return b""
    path = Path(named) if named else _beside(settings, settings.run["bpemodel"], "bpemodel")
    try:
        cutter = SentencePieceProcessor.from_proto(pieces := path.read_bytes())
    except RuntimeError:
        raise UserError(f"{path} is not a SentencePiece model") from None
    known = set(cutter.IdToPiece(list(range(cutter.GetPieceSize()))))
    if foreign := [token for token in settings.tokens if token not in known and not token.startswith("<")]:
        raise UserError(f"{path} is not this model's: it has no piece {foreign[0]!r}")
    return pieces


def _read_statistics(path: Path) -> tuple[Tensor, Tensor]:
    try:
        with np.load(path) as sums:
            mean, square = sums["sum"] / sums["count"], sums["sum_square"] / sums["count"]
    except KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile:
        raise UserError(f"{path} is not a feats_stats.npz, with count, sum and sum_square") from None
    return torch.from_numpy(mean), torch.from_numpy(square - mean * mean).clamp(min=1e-20).sqrt()


def _statistics(settings: Settings, renaming: Renaming, named: str | None) -> Weights:
    if settings.run["normalize"] != "global_mvn":
        if named:
            raise UserError(f"stats= cannot apply: {settings.path} does not have normalize: global_mvn")
        return {}
    if not named and "normalize.mean" in renaming.theirs:  # ESPnet too prefers these to the file's
        found = renaming.take("normalize.mean"), renaming.take("normalize.std")
    else:
        renaming.drop("normalize.")
        path = Path(named) if named else _beside(settings, settings["normalize"]["stats_file"], "stats")
        found = _read_statistics(path)
    parts = zip(("mean", "deviation"), found, settings.normalises, strict=True)
    return {f"encoder.normalise.{name}": values for name, values, is_used in parts if is_used}


def _load(model: Model, weights: Weights, sizes: Mapping[str, int]) -> None:
    """`sizes` has the number of ids in the tensors that our vocabulary makes longer."""
    own = weights_of(model)
    for name, tensor in weights.items():
        size = next((size for prefix, size in sizes.items() if name.startswith(prefix)), None)
        if size is not None:
            if len(tensor) != size:
                raise ValueError(f"it has {len(tensor)} ids where token_list calls for {size}")
            added = torch.full_like(own[name][size:], FORBIDDEN if name.endswith("bias") else 0)
            weights[name] = torch.cat([tensor, added])
    load_weights(model, own | weights)


def _remarks(settings: Settings, renaming: Renaming) -> list[str]:
    remarks = []
    if any(name.startswith("decoder.") for name in renaming.theirs) and not settings.has_masked_decoder:
        renaming.drop("decoder.", "joint_network.")
        remarks.append(
            f"The {settings.run['decoder']} decoder is left out. Transcripts come from the CTC branch "
            "alone, and usually have more errors than those of ESPnet's joint beam search."
        )
    for name in ("cleaner", "non_linguistic_symbols"):
        if settings.run[name]:
            remarks.append(
                f"{name}: {settings.run[name]} is left out. It never changes what the model writes, "
                "but prepare transcripts yourself before you score or fine-tune on them."
            )
    return remarks


def _task(backbone: EspnetConformer.Config) -> Options:
    """Past its table of legacy positions, ESPnet's result depends on the clips that came before."""
    seconds = backbone.horizon * math.prod(stride for _, stride in backbone.subsampling) * backbone.hop / RATE
    is_limited = backbone.positions == "legacy" and seconds < plugins.configure("task", TASK).max_seconds
    return TASK | ({"max_seconds": seconds} if is_limited else {})


def convert(files: Files) -> Imported:
    settings = Settings(Path(files.config))
    options, tokens = settings.model_options(), settings.tokens
    backbone = plugins.configure("backbone", options["backbone"])
    task = _task(backbone)
    codecs = plugins.create("task", task).codecs()
    text = codecs["target"]
    assert isinstance(text, SymbolCodec)
    # <unk> and <sos/eos> stay ordinary symbols, since ESPnet may write them.
    symbols, roles = [*tokens, settings["model"]["sym_mask"]], {"blank": 0, "mask": len(tokens)}
    text.adopt(symbols, roles, SPACES[settings.run["token_type"]], _pieces(settings, files.bpemodel))

    renaming = Renaming(read_weights(Path(files.weights)))
    model = Model(build(Model.Config, options, "model."), codecs).eval()
    remarks = _remarks(settings, renaming)
    try:
        statistics = _statistics(settings, renaming, files.stats)
        renaming.encoder(backbone)
        if settings.has_masked_decoder:
            renaming.masked_decoder(options["decoder_layers"])
            renaming.ours["heads.masked.output.bias"][-1] = FORBIDDEN  # writing a mask fills nothing
        if renaming.theirs:
            raise ValueError(f"{min(renaming.theirs)} has no place in that model")
        sizes = {"heads.ctc.output": len(tokens), "heads.masked.output": len(symbols), "embed": len(symbols)}
        _load(model, renaming.ours | statistics, sizes)
    except (ValueError, RuntimeError, IndexError) as error:
        raise UserError(f"{files.weights} does not match {files.config}: {error}") from None
    decoder = {"name": "espnet_mask_ctc" if settings.has_masked_decoder else "ctc"}
    return Imported({"task": task, "model": options, "decoder": decoder, "data": {}}, codecs, model, remarks)
