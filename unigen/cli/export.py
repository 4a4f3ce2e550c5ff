"""`unigen export`."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from unigen.checkpoint import ASSETS, CARD, ENGINES, WEIGHTS, Checkpoint
from unigen.cli.arguments import parse
from unigen.config import as_options, build
from unigen.hub import locate
from unigen.loading import choose_decoder, load_generator
from unigen.storage import require_unused


@dataclass(frozen=True, kw_only=True, slots=True)
class ExportConfig:
    checkpoint: str
    out: str
    precision: Literal["auto", "int8", "fp32"] = "auto"
    """Build this engine as well as the default one."""
    decoder: dict[str, Any] = field(default_factory=dict)
    """Becomes the copy's default."""


def export(arguments: Sequence[str]) -> None:
    config = build(ExportConfig, parse(arguments))
    source, out = Checkpoint(locate(config.checkpoint)), Path(config.out).resolve()
    require_unused(out)
    name, decoder = choose_decoder(source, config.decoder)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".export") as scratch:
        draft = Path(scratch, out.name)
        Checkpoint.create(
            draft, source.options | {"decoder": {"name": name} | as_options(decoder.config)}, source.codecs
        )
        shutil.copyfile(source.folder / WEIGHTS, draft / WEIGHTS)
        if (source.folder / CARD).exists():
            shutil.copyfile(source.folder / CARD, draft / CARD)
        for name in (ASSETS, ENGINES):  # builds that still fit are reused
            if (source.folder / name).exists():
                shutil.copytree(source.folder / name, draft / name)
        for precision in {"auto", config.precision}:
            load_generator(draft, {"precision": precision}).prepare_everything()
        draft.replace(out)
    print(config.out)
