"""Compiling a decoder's stages to ONNX graphs."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx_ir
import torch
from onnx.parser import parse_function
from onnxscript import opset23
from onnxscript.function_libs.torch_lib.ops.core import aten_div_mode
from torch import Tensor, nn

from unigen.checkpoint import Checkpoint
from unigen.decoder import Decoder
from unigen.engine import Stage
from unigen.engines.onnx_modules import FRAME_SCALED, STEP_SCALED, STEPPING, fuse
from unigen.engines.onnx_rewrites import rewrite
from unigen.engines.onnx_shortlist import gather_outputs
from unigen.engines.rehearsal import input_sizes, stage_inputs
from unigen.errors import UserError
from unigen.model import Model
from unigen.nn.backbone import Borrowed
from unigen.storage import replacing
from unigen.stored import checksums

OPSET = 23
LARGEST_WEIGHTS = 2**31 - 2**25  # bytes; protobuf's limit, less room for the nodes


def _divide(self: Any, other: Any, rounding_mode: str | None = None) -> Any:
    """ONNX's integer division already truncates; the stock translation goes through floats."""
    if rounding_mode == "trunc" and self.dtype.is_integer():
        return opset23.Div(self, other)
    return aten_div_mode(self, other, rounding_mode)


def _free_axes(tensor: Tensor) -> dict[int, Any]:
    """All but the width of (batch, time, width) floats, which ONNX Runtime needs to infer other shapes."""
    has_width = tensor.is_floating_point() and tensor.ndim > 2
    return dict.fromkeys(range(tensor.ndim - has_width), torch.export.Dim.AUTO)


class _Staged(nn.Module):
    def __init__(self, model: Model, stage: Stage) -> None:
        super().__init__()
        self.model = model
        self.stage = stage

    def forward(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        return self.stage(self.model, *inputs)


def export_stages(
    checkpoint: Checkpoint, decoder: Decoder, files: Mapping[Stage, Path], bits: int | None
) -> set[str]:
    """Write each stage to its file, and return the names of the modules whose code shaped the graphs."""
    model = checkpoint.model().requires_grad_(False)
    with input_sizes(model) as sizes:
        examples = stage_inputs(model, decoder, checkpoint.task.inputs)
    parts = {base for part in model.modules() for base in type(part).__mro__}
    borrowed = {name: part for name, part in model.named_modules() if isinstance(part, Borrowed)}
    outliers = tuple(f"{name}." for name, part in borrowed.items() if part.has_outliers)
    unscaled = {name: None for name in sizes if name.startswith(outliers)}
    # A made-up sound or picture says too little of a real one's sizes.
    if checkpoint.task.kinds().get("source") != "tokens":
        sizes = {name: own for name, own in sizes.items() if name.startswith(STEPPING)}
    fuse(model, checkpoint.findings.ranges | unscaled, sizes, bits)
    gather_outputs(model, decoder)
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    for stage, path in files.items():
        if stage not in examples:
            raise RuntimeError(f"{type(decoder).__name__}.rehearse never ran its stage {stage.__name__}")
        inputs = examples[stage]
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Staged(model, stage).eval(),
                (inputs,),
                dynamic_shapes=([_free_axes(tensor) for tensor in inputs],),
                opset_version=OPSET,
                custom_translation_table={torch.ops.aten.div.Tensor_mode: _divide},
                verbose=False,
            )
        assert program is not None
        rewrite(program.model)
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with the paths of this machine
        for source in (FRAME_SCALED, STEP_SCALED) if "unigen" in program.model.opset_imports else ():
            function = onnx_ir.serde.deserialize_function(parse_function(source))
            program.model.functions[function.identifier()] = function
            program.model.opset_imports.update(function.opset_imports)
        weights = (own.const_value for own in program.model.graph.initializers.values())
        if sum(own.nbytes for own in weights if own is not None) > LARGEST_WEIGHTS:
            raise UserError("this model is too large for one ONNX graph of 2 GB; use engine=torch")
        program.model.producer_name = f"unigen, checksum: sha256-{checksums.BLANK}"  # the file's first text
        with replacing(path) as draft:
            onnx_ir.save(program.model, draft, format="protobuf")  # PyTorch would split a large one
            checksums.seal(draft, path.parent.name + path.name)
    return {code.__module__ for code in (*parts, *files)}
