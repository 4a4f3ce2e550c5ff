"""Timing drafters side by side, and keeping the fastest mix."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from unigen.config import Options
from unigen.decoders.verify import Verify
from unigen.generator import Generator
from unigen.streams import Example
from unigen.timing import latencies

OUTSIDE = "checkpoint"  # the name of `drafter=`
PROBE, LEAST_GAIN = 8, 1.03  # guesses a pass, to measure their cost; what a drafter must gain to stay


def variant(generator: Generator, drafters: Sequence[str], **options: Any) -> Generator:
    """The same engine with other drafters."""
    own = generator.decoder
    assert isinstance(own, Verify)
    named = tuple(name for name in drafters if name != OUTSIDE)
    decoder = own.sibling(Verify, replace(own.config, drafters=named, **options))
    decoder.outside = own.outside if OUTSIDE in drafters else ()
    generator.engine.prepare(decoder)
    return replace(generator, decoder=decoder)


def race(generators: Mapping[str, Generator], requests: Sequence[Example]) -> dict[str, Options]:
    """Mean milliseconds and passes for one input at a time, and the outputs."""
    outputs: dict[str, list[Any]] = {name: [] for name in generators}
    systems = {
        name: lambda own, name=name: outputs[name].extend(generators[name].stream(own)) for name in generators
    }
    times = latencies(systems, requests, warm_up=1, turn=1)
    return {
        name: {
            "ms": times[name]["mean_ms"],
            "passes": fmean(row.passes for row in own[1:]),
            "texts": [row.text for row in own[1:]],
        }
        for name, own in outputs.items()
    }


def free_positions(generator: Generator, requests: Sequence[Example]) -> float:
    """What a pass costs here before its first position, in positions."""
    probes = {"0": variant(generator, ()), "some": variant(generator, ["jacobi"], adapts=False, length=PROBE)}
    plain, wide = (own["ms"] / own["passes"] for own in race(probes, requests).values())
    return round(min(64.0, max(1.0, PROBE * plain / max(wide - plain, 1e-9) - 1)), 1)


def fastest(
    generator: Generator, drafters: Sequence[str], requests: Sequence[Example], free: float
) -> tuple[Sequence[str], list[Options]]:
    """Each drafter runs alone. Then those that gained join, the best first, and the fastest mix wins."""
    mixes: dict[str, Sequence[str]] = {"none": (), **{name: [name] for name in drafters}}

    def gains(chosen: Sequence[str]) -> dict[str, Options]:
        results = race(
            {name: variant(generator, mixes[name], free_positions=free) for name in chosen}, requests
        )
        return {name: own | {"gain": results["none"]["ms"] / own["ms"]} for name, own in results.items()}

    results = gains(list(mixes))
    useful = sorted(
        (name for name in drafters if results[name]["gain"] > LEAST_GAIN),
        key=lambda name: -results[name]["gain"],
    )
    joined = {"+".join(useful[:size]): useful[:size] for size in range(2, len(useful) + 1)}
    mixes |= joined
    if joined:
        results |= gains(["none", useful[0], *joined])
    best = max(["none", *useful[:1], *joined], key=lambda name: results[name]["gain"])
    return mixes[best], [
        {"drafters": name} | {key: own[key] for key in ("passes", "gain")} for name, own in results.items()
    ]
