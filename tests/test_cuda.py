"""On a GPU, every preset and loss computes what it does on the CPU."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch

import unigen
from unigen import plugins
from unigen.config import nest
from unigen.conformance.subject import Trained
from unigen.decoder_choice import fitting_decoders
from unigen.engines.graphs import SIGHTINGS
from unigen.training.gradient import accumulate
from unigen.training.options import usual_encoder
from unigen.training.plan import fitting_models
from unigen.training.run import Paused, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

BRIEF = {"train.max_steps": 12, "train.warmup_steps": 3, "train.validations": 1, "device": "cuda"}
LOSSES = {
    "nat": ("axe", "oaxe", "ngram_oaxe", "bon", "eisl"),
    "ctc": ("nmla", "coco", "ddrs"),
    "dag": ("fuzzy",),
}
RUNS = [
    {"task": task, "model": model}
    for task in ("mt", "asr", "text_diffusion")
    for model in fitting_models(plugins.create("task", {"name": task}))
    if not usual_encoder(model)
] + [{"task": "mt", "model": model, "loss": loss} for model, losses in LOSSES.items() for loss in losses]


@pytest.fixture(scope="module", params=RUNS, ids=lambda run: "-".join(run.values()))
def run(request, tmp_path_factory):
    """Trained on the GPU in its default precision, with a pause on the way."""
    out = {"out": str(tmp_path_factory.mktemp("cuda")), "threads": 1}
    with pytest.raises(Paused):
        train(nest((request.param | BRIEF | out | {"train.stop_after": 5}).items()))
    return Trained(train(out | {"resume": True, "device": "cuda"}).folder)


@pytest.fixture(autouse=True)
def whole_floats():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def same_gradient(run):
    def gradient(device):
        model = run.checkpoint.model().to(device)
        model.training = True  # augmentation and corruption, but the layers keep dropout off
        accumulate(model, [run.batch(range(9))], seed=1, step=2, progress=0.6)
        return torch.cat([own.grad.flatten().cpu() for own in model.parameters() if own.grad is not None])

    expected = gradient("cpu")
    assert (gradient("cuda") - expected).norm() < 2e-3 * expected.norm()


def summary(outputs):
    return [(row.text, row.passes) for row in outputs]


def test_a_run_trains_and_decodes_as_on_the_cpu(run, capsys):
    same_gradient(run)
    inputs = run.inputs[:6]
    for decoder in fitting_decoders(run.checkpoint.options["model"]["heads"]):
        load = partial(unigen.load, run.folder, decoder=decoder, engine="torch", threads=1)
        graphs = load(device="cuda", engine="graphs")
        takes_terms = "terms" in graphs.decoder.honours and graphs.task.takes_budget
        asked = ({"terms": ["haus"]} if takes_terms else {}) | ({} if run.kind else {"attribute": "pizza"})
        for controls in [{}, asked] if asked else [{}]:
            expected = summary(load().generate(inputs, **controls))
            assert summary(load(device="cuda").generate(inputs, **controls)) == expected
            for _ in range(SIGHTINGS):  # other rows in the same shapes, so a stale buffer would show
                graphs.generate(inputs[::-1], **controls)
            fresh = replace(load(), engine=graphs.engine)  # a decoder may learn from what it has written
            assert summary(fresh.generate(inputs, **controls)) == expected
        assert graphs.engine.graphs
        assert "without a graph" not in capsys.readouterr().err
        rounded = load(device="cuda", precision="bf16").generate(inputs)
        assert all(row.passes and 0 <= row.confidence <= 1 for row in rounded)


@pytest.mark.parametrize(("engine", "precision"), [("graphs", "bf16"), ("compiled", "fp32")])
@pytest.mark.parametrize("kind", ["text", "speech"])
def test_a_graph_replays_what_its_stage_computed(kind, engine, precision):
    folder = Path(__file__).parent / "released" / kind
    inputs = Trained(folder).inputs[:4]
    generator = unigen.load(folder, device="cuda", engine=engine, precision=precision, batch_size=1)
    first, *_, last = (generator.generate(inputs) for _ in range(SIGHTINGS + 1))
    assert generator.engine.graphs
    assert summary(last) == summary(first)
    if precision == "fp32":
        assert summary(last) == summary(unigen.load(folder, engine="torch").generate(inputs))
