"""From a checkpoint and the user's options to a ready generator."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from unigen import plugins
from unigen.checkpoint import Checkpoint
from unigen.codecs.base import Codec
from unigen.config import Count, Options, build, nest
from unigen.console import note
from unigen.decoder import Decoder
from unigen.engine import Engine
from unigen.engines.processor import usable_cores
from unigen.errors import UserError
from unigen.generator import Generator


@dataclass(frozen=True, kw_only=True, slots=True)
class LoadConfig:
    engine: Literal["auto", "torch", "onnx"] = "auto"
    """`auto` is ONNX Runtime on the CPU, and PyTorch on any other device."""
    precision: Literal["auto", "fp32", "int8", "bf16"] = "auto"
    """`auto` is int8 on ONNX Runtime and fp32 on PyTorch."""
    device: str = "cpu"
    threads: Count | None = None
    batch_size: Count | None = None
    trace: bool = False
    decoder: dict[str, Any] = field(default_factory=dict)
    task: dict[str, Any] = field(default_factory=dict)
    """The task's limits, such as `task.max_tokens`."""


def load_generator(folder: str | PathLike[str], options: Mapping[str, Any]) -> Generator:
    config = build(LoadConfig, nest(options.items()))
    checkpoint = Checkpoint(Path(folder).absolute())
    checkpoint.adjust_task(config.task)
    _, decoder = choose_decoder(checkpoint, config.decoder)
    engine = _open_engine(checkpoint, decoder, config)
    curve = checkpoint.findings.confidence
    return Generator(
        checkpoint.task, checkpoint.codecs, decoder, engine, curve, config.batch_size, config.trace
    )


def choose_decoder(checkpoint: Checkpoint, asked: Options) -> tuple[str, Decoder]:
    """The checkpoint's own decoder with these options changed, or another one; and its name."""
    own = checkpoint.options["decoder"]
    section = own | asked if asked.get("name", own["name"]) == own["name"] else asked
    return section["name"], create_decoder(section, checkpoint.options["model"]["heads"], checkpoint.codecs)


def fitting_decoders(heads: Collection[str]) -> list[str]:
    return [name for name in plugins.names("decoder") if {*plugins.find("decoder", name).needs} <= {*heads}]


def create_decoder(section: Options, heads: Mapping[str, Options], codecs: Mapping[str, Codec]) -> Decoder:
    if "name" not in section:
        raise UserError(f"choose a decoder=; these fit the model: {', '.join(fitting_decoders(heads))}")
    if lacking := set(plugins.find("decoder", section["name"]).needs).difference(heads):
        raise UserError(
            f"the decoder {section['name']!r} needs a {' and a '.join(sorted(lacking))} head, which the "
            f"model lacks; these decoders fit it: {', '.join(fitting_decoders(heads))}"
        )
    decoder: Decoder = plugins.create("decoder", section, codecs)
    decoder.heads = heads
    decoder.check()
    return decoder


def _open_engine(checkpoint: Checkpoint, decoder: Decoder, config: LoadConfig) -> Engine:
    needs_onnx = config.engine == "onnx" or config.precision == "int8"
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

    import torch

    from unigen.engines.eager import EagerEngine, find_device

    torch.set_num_threads(threads)
    return EagerEngine(checkpoint.model().to(find_device(config.device)), bf16=config.precision == "bf16")
