"""Every preset on every task that it fits. `pytest -m ""` runs the exhaustive ones too."""

from types import MappingProxyType

import pytest

from unigen import conformance, plugins
from unigen.training.plan import fitting_models

QUICK_ON_SPEECH = {"ar", "cmlm", "dag", "mask_ctc", "paraformer", "sc_ctc"}  # on text, every preset
ONE_OF_EACH_FAMILY = {
    ("mt", "ar"),
    ("mt", "glat_ctc"),
    ("seq2seq", "cmlm"),
    ("asr", "mask_ctc"),
    ("gec", "edit_tagger"),
    ("semantic_parsing", "span_pointer"),
}
QUICK_ON_OTHER_TASKS = {
    "summarization": {"naus"},
    "gec": {"edit_tagger", "ttt"},
    "style_transfer": {"nast", "style_cmlm"},
    "dialogue": {"cg_nar"},
    "semantic_parsing": {"pointer", "span_pointer", "slot_refine", "glat_ctc"},
    "qa": {"cmlm", "span_pointer"},
    "captioning": {"cmlm"},
    "text_diffusion": {"mdlm", "d3pm", "block_diffusion", "diffusion_lm"},
    "multi": {"ctc"},
    "asr": QUICK_ON_SPEECH,
}
FEWER_PASSES = {
    "d3pm": {"decoder.iterations": 3},
    "diffusion_lm": {"decoder.iterations": 3},
    "diffuseq": {"decoder.iterations": 2, "decoder.samples": 3},
}


@pytest.mark.usefixtures("few_rows")
class QuickChecks(conformance.QuickChecks):
    options = MappingProxyType({"train.batch_tokens": 150})


class TestQuickChecksCopying(QuickChecks):
    task, model = "summarization", "cmlm"
    options = QuickChecks.options | {"model.heads.masked.name": "copying"}


for task in plugins.names("task"):
    for model in fitting_models(plugins.create("task", {"name": task})):
        for checks, always in (
            (QuickChecks, task == "mt" or model in QUICK_ON_OTHER_TASKS.get(task, ())),
            (conformance.LearningChecks, (task, model) in ONE_OF_EACH_FAMILY),
        ):
            name = f"Test{checks.__name__}_{task}_{model}"
            marks = [] if always else [pytest.mark.exhaustive]
            options = checks.options | FEWER_PASSES.get(model, {}) if checks is QuickChecks else {}
            fields = {"task": task, "model": model, "options": options, "pytestmark": marks}
            globals()[name] = type(name, (checks,), fields)
