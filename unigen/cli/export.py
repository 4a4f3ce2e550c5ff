"""`unigen export`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any, Literal

from unigen.checkpoint import ASSETS, ENGINES, Checkpoint, share
from unigen.cli.arguments import parse
from unigen.config import Options, as_options, build
from unigen.console import note
from unigen.decoder_choice import choose_decoder
from unigen.engines.runtime import INSTRUCTIONS, REQUIREMENTS, RUNTIME, libraries, write_runtime
from unigen.errors import UserError, require_pytorch
from unigen.hub import locate
from unigen.loading import DRAFTER, load_generator
from unigen.storage import drafting, require_unused
from unigen.stored.outside import INSIDE, divide, in_use, is_public, leaves

CARRIED = {"decoder": "lm", "task": "vocoder"}
"""The options whose files decoding reads."""


@dataclass(frozen=True, kw_only=True, slots=True)
class ExportConfig:
    checkpoint: str
    """A checkpoint's folder, or `hf:NAME`."""
    out: str
    """The folder to write, which must be new or empty."""
    precision: Literal["auto", "int8", "fp32"] = "auto"
    """Build this engine as well as the default one."""
    decoder: dict[str, Any] = field(default_factory=dict)
    """Becomes the copy's default."""


def _carried(options: Options, assets: Path) -> Options:
    """Copy in the files that decoding reads, and name the copies."""
    outside = divide(options, is_public)[1]
    for section, key in CARRIED.items():
        if name := outside.get(section, {}).get(key):
            path = Path(name.removeprefix("hf:")).resolve()
            if not path.exists():
                raise UserError(f"{section}.{key}={name} does not exist, so it cannot be exported")
            copy = assets / (key + "".join(path.suffixes))
            assets.mkdir(parents=True, exist_ok=True)
            if not copy.is_dir():
                path.copy(copy)
            note(f"The export holds a copy of {path}.")
            options = options | {section: options[section] | {key: INSIDE + copy.name}}
    return options


def _copy(source: Checkpoint, options: Options, folder: Path) -> Checkpoint:
    source.copy_assets(folder)
    shared, apart = divide(_carried(options, folder / ASSETS), is_public)
    if lost := in_use(key for key, _ in leaves(apart)):
        note(f"The export goes without {lost}, which lies outside the checkpoint.")
    if (source.folder / DRAFTER).exists():
        note("The export goes without the drafting checkpoint, so it may be slower.")
    copy = Checkpoint.create(folder, shared, source.codecs)
    copy.publish(source.weights(), source.findings)
    return copy


def export(arguments: Sequence[str]) -> None:
    config = build(ExportConfig, parse(arguments))
    require_pytorch("unigen export")
    source, out = Checkpoint(locate(config.checkpoint)), Path(config.out).resolve()
    require_unused(out)
    name, decoder = choose_decoder(source, config.decoder)
    source.verify()
    with drafting(out) as draft:
        copy = _copy(source, source.options | {"decoder": {"name": name} | as_options(decoder.config)}, draft)
        text = (source.read_card() or copy.read_card() or "").replace(INSTRUCTIONS, "")
        if is_portable := find_spec("onnxruntime") is not None:
            from unigen.engines.onnx_cache import make_portable

            make_portable(copy, source)
            write_runtime(copy)
            share(draft, ENGINES, REQUIREMENTS, RUNTIME)
        copy.write_card(text + INSTRUCTIONS * is_portable)
        for precision, has_terms in product({"auto", config.precision}, (False, True)):
            load_generator(draft, {"precision": precision}, has_terms=has_terms).prepare_everything()
        if not is_portable or "torch" in libraries(copy):
            note(f"The export needs PyTorch, for {'its vocoder' if is_portable else 'want of ONNX Runtime'}.")
    print(config.out)
