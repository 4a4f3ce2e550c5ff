"""The chain's best path and max-marginals against enumeration, on both kinds of array."""

import itertools

import numpy as np
import pytest
import torch

from unigen.decoders.chain import best_path, max_marginals
from unigen.engines.eager import EagerEngine


@pytest.fixture(params=["torch", "onnx"])
def engine(request):
    if request.param == "torch":
        return EagerEngine(torch.nn.Linear(1, 1))
    return pytest.importorskip("unigen.engines.onnx").OnnxEngine(None, None, "no graphs", threads=1)


@pytest.mark.parametrize("seed", range(3))
def test_paths_and_max_marginals_equal_enumeration(engine, seed):
    random, lengths = np.random.default_rng(seed), [4, 1, 0, 3]
    edges = np.where(random.random((4, 4, 3, 3)) < 0.2, -np.inf, random.normal(size=(4, 4, 3, 3)))
    arguments = engine, engine.array(edges), engine.array(lengths)
    (paths, scores), marginals = best_path(*arguments), max_marginals(*arguments)
    for row, length in enumerate(lengths):
        expected, totals = np.full((4, 3, 3), -np.inf), {}
        for path in itertools.product(range(3), repeat=length + 1):
            steps = [(position, *pair) for position, pair in enumerate(itertools.pairwise(path))]
            totals[path] = sum(edges[row][step] for step in steps)
            for step in steps:
                expected[step] = max(expected[step], totals[path])
        best = max(totals, key=totals.get)
        assert paths[row, :length].tolist() == list(best[1:])
        assert float(scores[row]) == pytest.approx(totals[best])
        np.testing.assert_allclose(engine.to_numpy(marginals[row]), expected)
