"""Watching a decoder run, to learn what a compiled engine must know."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from torch import Tensor, nn

from unigen.data.batching import collate
from unigen.decoder import Decoder
from unigen.engine import Stage
from unigen.engines.eager import EagerEngine
from unigen.model import Model

PROBE_TOKENS = (19, 13, 11)


class _Recorder(EagerEngine):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.calls: dict[Stage, list[Tensor]] = {}

    def run(self, stage: Stage, *inputs: Tensor) -> Sequence[Tensor]:
        self.calls[stage] = [tensor.contiguous().clone() for tensor in inputs]
        return super().run(stage, *inputs)


def stage_inputs(model: Model, decoder: Decoder, streams: Sequence[str]) -> dict[Stage, list[Tensor]]:
    """Each stage's last inputs in the decoder's rehearsal on made-up rows of these streams."""
    rows = [{name: decoder.codecs[name].probe(tokens) for name in streams} for tokens in PROBE_TOKENS]
    recorder = _Recorder(model)
    decoder.rehearse(recorder, collate(rows, range(len(rows)), decoder.codecs).map(recorder.array))
    return recorder.calls


@contextmanager
def _watching(model: Model, observe: Callable[[str, Tensor], None]) -> Iterator[None]:
    def hook(name: str, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        observe(name, inputs[0])

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if isinstance(module, nn.Linear):
                hooks.enter_context(module.register_forward_pre_hook(partial(hook, name)))
        yield


@contextmanager
def input_sizes(model: Model) -> Iterator[dict[str, Tensor]]:
    """Collect, for every linear layer that runs inside the block, each input's greatest root mean square."""
    sizes: dict[str, Tensor] = {}

    def observe(name: str, inputs: Tensor) -> None:
        own = inputs.reshape(-1, inputs.shape[-1]).square().mean(dim=0).sqrt()
        sizes[name] = own.maximum(sizes.get(name, own))

    with _watching(model, observe):
        yield sizes


@contextmanager
def input_ranges(model: Model) -> Iterator[dict[str, list[float]]]:
    """Collect the least and greatest input of every linear layer that runs inside the block."""
    ranges: dict[str, list[float]] = {}

    def observe(name: str, inputs: Tensor) -> None:
        low, high = ranges.get(name, (0.0, 0.0))
        least, greatest = inputs.aminmax()
        ranges[name] = [min(low, float(least)), max(high, float(greatest))]

    with _watching(model, observe):
        yield ranges
