"""`unigen import`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unigen import plugins
from unigen.checkpoint import Checkpoint, Findings
from unigen.cli.arguments import parse
from unigen.cli.inputs import read_inputs
from unigen.config import build
from unigen.console import note
from unigen.data.records import PAIR
from unigen.data.splits import Splits
from unigen.decoder_choice import create_decoder
from unigen.engines.eager import EagerEngine
from unigen.engines.rehearsal import input_ranges, stage_inputs
from unigen.errors import UserError
from unigen.generator import Generator
from unigen.hub.espnet import Files, Imported, convert
from unigen.nn.weights import weights_of
from unigen.storage import drafting, require_unused

CALIBRATION_CLIPS = 48
GAINS = (1.0, 0.3, 0.05)  # of the synthetic speech, since the user's level is not known


@dataclass(frozen=True, kw_only=True, slots=True)
class ImportConfig(Files):
    out: str
    """The folder to write, which must be new or empty."""
    calibration: str | None = None
    """Recordings that set the int8 scales, as for `generate input=`. By default, the demo corpus."""


def _spread[Item](items: Sequence[Item]) -> Sequence[Item]:
    count = min(len(items), CALIBRATION_CLIPS)
    return [items[number * len(items) // count] for number in range(count)]


def _demo_speech(generator: Generator) -> list[tuple[str, Any]]:
    codec, clips = generator.codecs["source"], []
    for number, record in enumerate(_spread(Splits({"name": "demo_asr"}, PAIR).read("train") or [])):
        samples = GAINS[number % len(GAINS)] * codec.encode(record.media("source"))
        clips.append((record.origin, codec.decode(samples)))
    return clips


def _ranges(imported: Imported, calibration: str | None) -> dict[str, list[float]]:
    """The range of each linear layer's input, on clips taken one at a time so that no padding counts."""
    options, model = imported.options, imported.model
    task = plugins.create("task", options["task"])
    decoder = create_decoder(options["decoder"], options["model"]["heads"], imported.codecs)
    generator = Generator(task, imported.codecs, decoder, EagerEngine(model), batch_size=1)
    clips = _spread(list(read_inputs(calibration, generator))) if calibration else _demo_speech(generator)
    with input_ranges(model) as ranges:
        outputs = generator.generate([clip for _, clip in clips], keep_going=True)
    for (origin, _), output in zip(clips, outputs, strict=True):
        if output.error:
            raise UserError(f"{origin}: {output.error}")
    if not ranges:
        raise UserError(f"calibration={calibration} holds no sound")
    with input_ranges(model) as rehearsed:  # for layers that these clips never reached
        stage_inputs(model, decoder, task.inputs)
    return rehearsed | ranges


def import_model(arguments: Sequence[str]) -> None:
    if arguments[:1] != ["espnet"]:
        raise UserError("write: unigen import espnet config=FILE weights=FILE out=DIR")
    config = build(ImportConfig, parse(arguments[1:]))
    out = Path(config.out).resolve()
    require_unused(out)
    imported = convert(config)
    findings = Findings(ranges=_ranges(imported, config.calibration))
    remarks = imported.remarks
    if not config.calibration:
        remarks = [*remarks, "The int8 scales come from synthetic speech; calibration= takes your own."]
    with drafting(out) as draft:
        checkpoint = Checkpoint.create(draft, imported.options, imported.codecs)
        checkpoint.publish(weights_of(imported.model), findings)
        origin = f"Imported from ESPnet's {Path(config.weights).name}, whose licence applies."
        checkpoint.write_card("\n\n".join([f"# {out.name}", origin, *remarks]) + "\n")
    for remark in remarks:
        note(remark)
    print(config.out)
