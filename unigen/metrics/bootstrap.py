"""Paired bootstrap resampling (Koehn, 2004), with the draws and the test statistic of sacreBLEU's."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unigen.console import note
from unigen.metrics.base import CountedMetric, Metric, Scores

RESAMPLES = 1000
SEED = 12345  # sacreBLEU's
TAIL = 40  # a 95% interval leaves one resample in this many on each side

type Sourced = Callable[[Sequence[str], Sequence[Sequence[str]], Sequence[Any] | None], Scores]
"""Scores outputs against references and sources, as `Task.score` does."""

type Samples = dict[str, NDArray[np.float64]]  # each score, on every resample


class Bootstrap:
    """Scores any number of systems on the same resamples of one test set."""

    def __init__(
        self,
        references: Sequence[Sequence[str]],
        sources: Sequence[Any] | None = None,
        *,
        resamples: int = RESAMPLES,
        seed: int = SEED,
    ) -> None:
        self.references = references
        self.sources = sources
        self.resamples = resamples
        self.seed = seed

    def compare(
        self, systems: Sequence[Sequence[str]], metrics: Sequence[Metric], sourced: Sequence[Sourced] = ()
    ) -> list[Scores]:
        """Each system's scores, with `_low` and `_high` for each. Those after the first are tested against
        it, which adds `_difference` with its own `_low` and `_high`, and `_p_value`."""
        measured = [self._measure(outputs, metrics, sourced) for outputs in systems]
        baseline, baseline_samples = measured[0]
        results = []
        for place, (scores, samples) in enumerate(measured):
            result: Scores = {}
            for name, score in scores.items():
                result[name] = score
                if name in samples:
                    result |= _interval(name, samples[name])
                if place and name in samples.keys() & baseline_samples.keys():
                    observed = float(score) - float(baseline[name])
                    result |= _test(name, observed, samples[name] - baseline_samples[name])
            results.append(result)
        return results

    def _draws(self) -> Iterator[NDArray[np.int64]]:
        """The rows of each resample, drawn one resample at a time to bound the memory."""
        generator, rows = np.random.default_rng(self.seed), len(self.references[0])
        return (generator.choice(rows, size=rows) for _ in range(self.resamples))

    def _measure(
        self, outputs: Sequence[str], metrics: Sequence[Metric], sourced: Sequence[Sourced]
    ) -> tuple[Scores, Samples]:
        parts = [self._rescore(outputs, scorer) for scorer in sourced]
        for metric in metrics:
            if isinstance(metric, CountedMetric):
                parts.append(self._recount(outputs, metric))
            else:
                parts.append(self._rescore(outputs, _ignoring_sources(metric)))
        scores = {name: score for part, _ in parts for name, score in part.items()}
        return scores, {name: values for _, part in parts for name, values in part.items()}

    def _recount(self, outputs: Sequence[str], metric: CountedMetric) -> tuple[Scores, Samples]:
        tally = metric.tally(outputs, self.references)
        counts = np.array(tally.counts)
        samples = np.array([tally.score(counts[rows].sum(axis=0).tolist()) for rows in self._draws()])
        scores = {tally.name: tally.score(counts.sum(axis=0).tolist()), **tally.signatures}
        return scores, {tally.name: samples}

    def _rescore(self, outputs: Sequence[str], scorer: Sourced) -> tuple[Scores, Samples]:
        scores = scorer(outputs, self.references, self.sources)
        names = [name for name, score in scores.items() if not isinstance(score, str)]
        note(f"Computing {', '.join(names)} anew on {self.resamples} resamples; resamples= takes fewer.")
        again = [
            scorer(
                [outputs[row] for row in rows],
                [[reference[row] for row in rows] for reference in self.references],
                self.sources and [self.sources[row] for row in rows],
            )
            for rows in self._draws()
        ]
        return scores, {name: np.array([found[name] for found in again], float) for name in names}


def _ignoring_sources(metric: Metric) -> Sourced:
    return lambda outputs, references, _: metric(outputs, references)


def _interval(name: str, samples: NDArray[np.float64]) -> Scores:
    ordered, outside = np.sort(samples), len(samples) // TAIL
    return {f"{name}_low": float(ordered[outside]), f"{name}_high": float(ordered[-1 - outside])}


def _test(name: str, observed: float, differences: NDArray[np.float64]) -> Scores:
    gaps = np.abs(differences)
    # sacreBLEU counts only larger gaps, and so finds a system significantly different from itself.
    as_large = int(np.sum(gaps - gaps.mean() >= abs(observed)))
    return {
        f"{name}_difference": observed,
        **_interval(f"{name}_difference", differences),
        f"{name}_p_value": (as_large + 1) / (len(gaps) + 1),
    }
