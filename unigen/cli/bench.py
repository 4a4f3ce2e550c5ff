"""`unigen bench`."""

from collections.abc import Sequence
from dataclasses import dataclass

from unigen.cli.arguments import Format, parse_with_loading, report
from unigen.cli.inputs import read_inputs
from unigen.console import note
from unigen.engines.processor import processor_name, usable_cores
from unigen.errors import UserError
from unigen.loading import load_generator
from unigen.timing import latencies, throughputs


@dataclass(frozen=True, kw_only=True, slots=True)
class BenchConfig:
    checkpoint: tuple[str, ...]
    input: str
    format: Format = "text"


def bench(arguments: Sequence[str]) -> None:
    config, loading = parse_with_loading(BenchConfig, arguments)
    generators = {folder: load_generator(folder, loading) for folder in config.checkpoint}
    if not generators:
        raise UserError("checkpoint= needs at least one folder")
    inputs = [item for _, item in read_inputs(config.input, generators[config.checkpoint[0]])]
    if bad := [item for item in inputs if isinstance(item, UserError)]:
        raise bad[0]
    if not inputs:
        raise UserError(f"{config.input} holds no inputs")
    note(f"inputs: {len(inputs)}; threads: {loading.get('threads', usable_cores())}; {processor_name()}")
    systems = {folder: generator.generate for folder, generator in generators.items()}
    batched, alone = throughputs(systems, inputs), latencies(systems, inputs)
    rows = [
        {"checkpoint": folder, "engine": generator.engine.description}
        | alone[folder]
        | {"inputs_per_second": batched[folder]}
        for folder, generator in generators.items()
    ]
    report(rows, config.format)
