"""The GPU engine without a GPU: its padding, its cache of graphs, and what would wait for the host."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from tiny import CODECS, SOURCES, random_model

import unigen
from unigen.data.batching import collate
from unigen.decoder_choice import create_decoder
from unigen.decoders.ctc import decode
from unigen.engines import graphs
from unigen.engines.buckets import PADDINGS, bucket
from unigen.engines.capture import HostWaits, Recording
from unigen.engines.eager import EagerEngine
from unigen.engines.graphs import SIGHTINGS, GraphEngine
from unigen.errors import UserError
from unigen.lattices import chain, ctc, dag, edit, matching, monotonic
from unigen.nn.backbone import Borrowed

RELEASED = Path(__file__).with_name("released")
CANVAS = {"ratio": 2, "extra": 1}
HEADS = {"causal": {"spare": 1}, "ctc": CANVAS, "dag": CANVAS, "masked": {}, "length": {"ratio": 1.3}}
GROUPS = {"causal": {"spare": 1, "group": 2}}
SEARCHES = [
    *((name, HEADS) for name in ("ctc", "dag_lookahead", "dag_viterbi", "mask_predict", "mask_ctc")),
    *((name, heads) for name in ("greedy", "beam") for heads in (HEADS, GROUPS)),
]
ROWS = [*SOURCES, [1, 2, 3] * 6]  # five, and one that is longer than the first bucket


def record(function):
    """Like a CUDA graph, it reads and writes the same memory at each replay."""
    outputs = [own.clone() for own in function()]

    def replay():
        for own, result in zip(outputs, function(), strict=True):
            own.copy_(result)

    return Recording(replay, outputs)


def batch_of(rows):
    return collate([{"source": np.array(row)} for row in rows], range(len(rows)), CODECS).map(torch.asarray)


def decoded(engine, name, rows):
    found = create_decoder({"name": name}, engine.model.config.heads, CODECS).search(engine, batch_of(rows))
    target = found.streams["target"]
    tokens = [ids[:length].tolist() for ids, length in zip(target.values, target.lengths, strict=True)]
    return tokens, found.passes.tolist(), found.scores


def double(model, values):
    return (2 * values,)


@pytest.fixture
def engine():
    return GraphEngine(torch.nn.Linear(1, 1), record)


def test_buckets_are_few_and_waste_little():
    sizes = {size: bucket(size) for size in range(1, 1025)}
    assert sorted(set(sizes.values())) == [1, 2, 4, 8, 16, 32, 64, 96, 128, 192, 256, 384, 512, 768, 1024]
    assert all(size <= padded < size * (1.5 if size > 64 else 2) for size, padded in sizes.items())


@pytest.mark.parametrize(("name", "heads"), SEARCHES)
def test_padded_graphs_decode_as_plain_stages_do(name, heads, monkeypatch, capsys):
    monkeypatch.setattr(graphs, "SIGHTINGS", 1)
    model = random_model(heads, seed=2)
    engine = GraphEngine(model, record)
    for rows in (ROWS, ROWS[::-1], ROWS[1:2]):
        torch.testing.assert_close(decoded(engine, name, rows), decoded(EagerEngine(model), name, rows))
    assert {stage for stage, *_ in engine.graphs} <= PADDINGS.keys()
    assert engine.graphs
    assert not capsys.readouterr().err


def test_padded_speech_is_heard_alike():
    plain = unigen.load(RELEASED / "speech", engine="torch")
    padded = replace(plain, engine=GraphEngine(plain.engine.model, record))
    clips = [(np.sin(np.arange(size) ** 2 / 2e4), 16_000) for size in (8300, 7001, 9000)]
    for expected, found in zip(plain.generate(clips), padded.generate(clips), strict=True):
        assert (found.text, found.passes) == (expected.text, expected.passes)
        assert found.confidence == pytest.approx(expected.confidence, abs=1e-4)


def test_sentences_of_many_lengths_share_a_graph_unless_the_network_is_borrowed():
    model = random_model({"ctc": CANVAS}, seed=0)

    def shapes():
        engine = GraphEngine(model, record)
        for length in [*range(1, 17), *[5] * SIGHTINGS]:
            decoded(engine, "ctc", [[1] * length])
        return [(stage, tuple(shape)) for stage, (shape, _), _ in engine.graphs]

    assert shapes() == [(decode, (1, 16))]
    model.lent = Borrowed()
    assert shapes() == [(decode, (1, 5))]


def test_only_a_recurring_shape_is_captured_and_results_outlive_replays(engine):
    results = []
    for number in range(SIGHTINGS + 2):
        assert len(engine.graphs) == (number >= SIGHTINGS)
        given = torch.tensor([number])
        results.append((given, *engine.run(double, given)))
    assert [(int(given), int(result)) for given, result in results] == [
        (n, 2 * n) for n in range(len(results))
    ]


@pytest.mark.parametrize(
    ("limit", "value", "kept"),
    [("MOST_GRAPHS", 2, [1, 3]), ("MOST_BYTES", 32, [1, 3]), ("LARGEST_BYTES", 16, [2, 1])],
)
def test_the_cache_is_bounded_and_keeps_what_was_used_last(engine, monkeypatch, limit, value, kept):
    monkeypatch.setattr(graphs, limit, value)
    for size in (1, 2, 1, 3):
        for _ in range(SIGHTINGS):
            engine.run(double, torch.ones(size))
    assert [len(graph.inputs[0]) for graph in engine.graphs.values()] == kept


@pytest.mark.parametrize(
    ("compute", "operator"),
    [
        (lambda values: values * int(values.max()), "_local_scalar_dense"),
        (lambda values: values[values > 0], "index"),
        (lambda values: values.nonzero(), "nonzero"),
        (lambda values: values + torch.tensor([1.0]), "lift_fresh"),
    ],
)
def test_a_stage_that_waits_for_the_host_is_named_once_and_runs_plainly(engine, compute, operator, capsys):
    def stage(model, values):
        return (compute(values),)

    for values in torch.arange(-4.0, 2 * SIGHTINGS).view(-1, 2):
        assert torch.equal(engine.run(stage, values)[0], compute(values))
    assert not engine.graphs
    assert capsys.readouterr().err.count(operator) == 1


def test_no_pass_needs_anything_of_the_host():
    """On the meta device no value can be read, and a tensor from the host stands out."""
    model = random_model(HEADS, seed=0)
    meta, seen = EagerEngine(deepcopy(model).to("meta")), set()

    class Shadowed(EagerEngine):
        def run(self, stage, *inputs):
            if stage not in seen:
                seen.add(stage)
                moved = [own.to("meta") for own in inputs]
                with HostWaits() as waits:
                    meta_outputs = stage(meta.model, *moved)
                assert not waits.found
                assert all(own.is_meta for own in meta_outputs)
            return super().run(stage, *inputs)

    for name, heads in SEARCHES:
        if heads is HEADS:
            decoded(Shadowed(model), name, SOURCES)
    assert len(seen) == 10


def test_dynamic_programmes_stay_on_the_device():
    scores, links = torch.empty(2, 3, 3, device="meta"), torch.empty(2, 3, 3, device="meta")
    lengths, path = (torch.empty(shape, dtype=torch.long, device="meta") for shape in ((2,), (2, 3)))
    with HostWaits() as waits:
        chain.log_partition(scores, links[:, None].expand(2, 2, 3, 3), lengths)
        ctc.forced_log_sum(scores, lengths, path[:, :2], lengths, path)
        monotonic.best_durations(scores, lengths, lengths)
        dag.log_sum(scores, links, lengths, lengths)
        dag.viterbi(scores, links, lengths, lengths)
        edit.align(path, lengths, path, lengths)
        matching.monotonic_cost(scores, scores[..., 0], lengths, lengths, 1.0)
        matching.fill_gaps(scores, path)
        assert not waits.found
        scores[torch.arange(2)]
    assert waits.found == {"index"}


@pytest.mark.parametrize("name", ["graphs", "compiled"])
def test_these_engines_are_refused_on_the_cpu(name):
    with pytest.raises(UserError, match=f"engine={name} needs device=cuda"):
        unigen.load(RELEASED / "text", engine=name)


def test_compiling_is_refused_without_a_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(UserError, match="needs gcc or clang"):
        unigen.load(RELEASED / "text", engine="compiled", device="cuda")
