"""From a checkpoint and the user's options to a ready generator."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from os import PathLike, environ, fspath
from pathlib import Path
from shutil import which
from typing import Annotated, Any, Literal

from msgspec import Meta

from unigen import plugins
from unigen.checkpoint import Checkpoint
from unigen.composing import TEMPERATURE, TOP_P, Sampling
from unigen.config import Count, Natural, Share, build, nest
from unigen.console import note
from unigen.controls import budget_of, controls_of
from unigen.decoder import Decoder
from unigen.decoder_choice import choose_decoder, fitting_decoders
from unigen.decoders.candidates import Proposer
from unigen.decoders.reranking import Reranked, Reranker, TeacherForcing
from unigen.drafting.rules import is_from_transformers
from unigen.engine import Engine
from unigen.engines.processor import usable_cores
from unigen.errors import UserError, require_pytorch
from unigen.generator import Generator
from unigen.hub import locate
from unigen.task import Task

CANDIDATE_COUNTS = ("lengths", "samples", "beam_size")  # the options by which decoders offer more candidates
DRAFTER = "drafter"  # the folder inside a checkpoint where `accelerate` keeps one
LIMITS, NO_LIMIT = ("max_tokens", "max_seconds"), 10**9


@dataclass(frozen=True, kw_only=True, slots=True)
class LoadConfig:
    engine: Literal["auto", "torch", "onnx", "graphs", "compiled"] = "auto"
    """`auto` is ONNX Runtime on the CPU, and PyTorch on any other device. The last two need a GPU."""
    precision: Literal["auto", "fp32", "int8", "bf16"] = "auto"
    """`auto` is int8 on ONNX Runtime and fp32 on PyTorch."""
    device: str = "cpu"
    """As PyTorch names it, such as `cuda:1`."""
    threads: Count | None = None
    """By default the cores that this process may use."""
    batch_size: Count | None = None
    """Rows in a batch. By default batches are sized in tokens."""
    trace: bool = False
    """Keep the canvas after each pass."""
    timestamps: bool = False
    """Give each recognised word its time and confidence."""
    decoder: dict[str, Any] = field(default_factory=dict)
    """Another search than the checkpoint's, or changes to its options."""
    task: dict[str, Any] = field(default_factory=dict)
    """The task's limits, such as `task.max_tokens`."""
    rerank: tuple[str, ...] = ()
    """Checkpoints with a causal head, which choose among the decoder's candidates."""
    rerank_weight: Share | None = None
    """Their share of a candidate's rank, by default 1. The rest is the model's own score."""
    drafter: str | None = None
    """A checkpoint whose outputs the decoder `verify` takes as drafts."""
    max_words: Count | None = None
    """A budget for each output."""
    max_chars: Count | None = None
    """The same in characters."""
    style: str | None = None
    """Short for `task.style`."""
    samples: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    """Draw this many outputs for each input, in place of the likeliest."""
    temperature: Annotated[float, Meta(ge=0.001, le=10)] | None = None
    """Of those draws, by default 0.8."""
    top_p: Annotated[float, Meta(gt=0, le=1)] | None = None
    """Draw from the likeliest tokens that have this much probability together, by default 0.95."""
    seed: Natural | None = None
    """Of those draws, by default 0."""
    template: str | None = None
    """The output, with `_` for each gap to fill."""
    length: Count | None = None
    """The output's exact number of words."""
    attribute: Any = None
    """Labels to steer towards, such as `food:Italian`."""

    def sampling(self, task: Task) -> Sampling | None:
        if self.samples or task.is_sampled:
            return Sampling(
                self.samples, self.seed or 0, self.temperature or TEMPERATURE, self.top_p or TOP_P
            )
        if self.temperature or self.top_p or self.seed is not None:
            raise UserError("temperature=, top_p= and seed= apply only with samples=N")
        return None

    def __post_init__(self) -> None:
        if self.rerank_weight is not None and not self.rerank:
            raise UserError("rerank_weight= applies only with a rerank=CHECKPOINT")


def load_generator(
    folder: str | PathLike[str], options: Mapping[str, Any], *, has_terms: bool = False
) -> Generator:
    """If there will be terms, a recogniser's greedy search gives way to the beam, which can favour them."""
    config = build(LoadConfig, nest((key, _as_text(value)) for key, value in options.items()))
    checkpoint = Checkpoint(locate(folder).absolute())
    if checkpoint.is_bare:
        raise UserError(f"{folder} is only an encoder; train a model on it with init={folder}")
    checkpoint.adjust_task(config.task | ({"style": config.style} if config.style else {}))
    sampling = config.sampling(checkpoint.task)
    greedy = (
        checkpoint.options["decoder"]["name"] == "ctc" and checkpoint.task.kinds().get("source") == "audio"
    )
    usual = {"name": "ctc_beam"} if has_terms and greedy else {}
    name, decoder = choose_decoder(checkpoint, usual | config.decoder)
    rerankers = [_find_reranker(locate(other), checkpoint) for other in config.rerank]
    decoder.announce()
    if drafter := config.drafter or (
        name == "verify" and "drafters" not in config.decoder and next(checkpoint.folder.glob(DRAFTER), None)
    ):
        _draft_with(
            decoder,
            load_generator(drafter, {key: getattr(config, key) for key in ("engine", "threads", "device")}),
            checkpoint,
        )
    proposer = _proposer(name, decoder) if rerankers else None
    engine = _open_engine(checkpoint, decoder, config)
    if proposer:
        opened = [Reranker(forcing, _open_engine(other, forcing, config)) for other, forcing in rerankers]
        decoder = Reranked(proposer, opened, 1.0 if config.rerank_weight is None else config.rerank_weight)
    curve = checkpoint.findings.confidence
    return Generator(
        checkpoint.task,
        checkpoint.codecs,
        decoder,
        engine,
        curve,
        config.batch_size,
        config.trace,
        config.timestamps,
        budget_of(config.max_words, config.max_chars),
        sampling,
        controls_of(template=config.template, length=config.length, attribute=config.attribute),
    )


def _draft_with(decoder: Decoder, drafter: Generator, checkpoint: Checkpoint) -> None:
    from unigen.decoders.verify import Verify
    from unigen.drafting.drafters import Outside

    if not isinstance(decoder, Verify):
        raise UserError("drafter= needs decoder=verify, and a left-to-right model")
    if reason := checkpoint.task.unfit_teacher(drafter.task):
        raise UserError(f"the drafter cannot read this model's inputs: {reason}")
    decoder.outside = [Outside(checkpoint.codecs["target"].tokens(), drafter.texts)]


def _as_text(value: Any) -> Any:
    """Paths, at any depth, as the command line would give them."""
    if isinstance(value, Mapping):
        return {key: _as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return fspath(value) if isinstance(value, PathLike) else value


def _proposer(name: str, decoder: Decoder) -> Proposer:
    """The decoder, if it has several candidates to rerank."""
    if not isinstance(decoder, Proposer):
        fitting = fitting_decoders(decoder.heads)
        others = [other for other in fitting if issubclass(plugins.find("decoder", other), Proposer)]
        advice = f"try decoder={' or '.join(others)}" if others else "so do all that fit this model"
        raise UserError(f"rerank= needs several candidates, and the decoder {name!r} offers one; {advice}")
    counts = {key: getattr(decoder.config, key) for key in CANDIDATE_COUNTS if hasattr(decoder.config, key)}
    if set(counts.values()) == {1}:
        options = " or ".join(f"decoder.{key}" for key in counts)
        raise UserError(
            f"rerank= needs several candidates, and the decoder {name!r} has one; raise {options}"
        )
    return decoder


def _find_reranker(folder: Path, ranked: Checkpoint) -> tuple[Checkpoint, TeacherForcing]:
    checkpoint = Checkpoint(folder.absolute())
    heads = checkpoint.options["model"]["heads"]
    if "causal" not in heads or is_from_transformers(heads["causal"]):
        raise UserError(f"rerank={folder} has no causal head to score with; give a run of model=ar")
    # The ranked model's limits have admitted the row, which another vocabulary may only spell at more length.
    checkpoint.adjust_task({key: NO_LIMIT for key in LIMITS if key in checkpoint.options["task"]})
    for stream, verb in (("source", "reads"), ("target", "writes")):
        own, wanted = (
            side.codecs[stream].kind if stream in side.codecs else "nothing" for side in (checkpoint, ranked)
        )
        if own != wanted:
            raise UserError(
                f"rerank={folder} {verb} {own}, but the model that it should rank {verb} {wanted}"
            )
    if reason := ranked.task.unfit_teacher(checkpoint.task):
        raise UserError(f"rerank={folder} cannot read this model's inputs: {reason}")
    return checkpoint, TeacherForcing(TeacherForcing.Config(), checkpoint.codecs)


def _open_engine(checkpoint: Checkpoint, decoder: Decoder, config: LoadConfig) -> Engine:
    needs_onnx = config.engine == "onnx" or config.precision == "int8"
    needs_graphs = config.engine in ("graphs", "compiled")
    if needs_graphs and config.device.partition(":")[0] != "cuda":
        raise UserError(f"engine={config.engine} needs device=cuda, not device={config.device}")
    if config.engine == "compiled" and not (environ.get("CC") or which("gcc") or which("clang")):
        raise UserError("engine=compiled needs gcc or clang, for Triton; engine=graphs needs neither")
    needs_torch = config.engine == "torch" or config.precision == "bf16" or config.device != "cpu"
    if needs_onnx and needs_torch:
        raise UserError(
            f"engine={config.engine}, precision={config.precision} and device={config.device} do not go "
            "together: onnx runs int8 or fp32 on the CPU, and torch runs fp32 or bf16 on any device"
        )
    threads = config.threads or usable_cores()
    if not needs_torch:
        if find_spec("onnxruntime"):
            from unigen.engines.onnx_cache import open_onnx_engine

            return open_onnx_engine(checkpoint, decoder, int8=config.precision != "fp32", threads=threads)
        lack = f"ONNX Runtime is not installed (Python {sys.version_info[0]}.{sys.version_info[1]})"
        if needs_onnx:
            raise UserError(f"{lack}; install unigen under Python 3.14, or use engine=torch")
        note(f"{lack}, so PyTorch decodes; under Python 3.14 unigen's int8 engine is several times faster.")

    require_pytorch("the torch engine")
    import torch

    from unigen.engines.eager import EagerEngine, find_device

    torch.set_num_threads(threads)
    device, bf16 = find_device(config.device), config.precision == "bf16"
    model = checkpoint.model().to(device)
    if not needs_graphs:
        return EagerEngine(model, bf16=bf16)

    from unigen.engines.capture import CudaRecorder
    from unigen.engines.graphs import GraphEngine

    return GraphEngine(model, CudaRecorder(device), bf16=bf16, compiles=config.engine == "compiled")
