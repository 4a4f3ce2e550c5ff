"""Every preset on every task that it fits. `pytest -m ""` runs the exhaustive ones too."""

import pytest

from unigen import conformance, plugins
from unigen.training.plan import fitting_models

QUICK_ON_SPEECH = {"ar", "cmlm", "dag", "mask_ctc", "paraformer", "sc_ctc"}  # on text, every preset
ONE_OF_EACH_FAMILY = {("mt", "ar"), ("mt", "glat_ctc"), ("seq2seq", "cmlm"), ("asr", "mask_ctc")}

for task in plugins.names("task"):
    for model in fitting_models(plugins.create("task", {"name": task})):
        for checks, always in (
            (conformance.QuickChecks, task == "mt" or (task == "asr" and model in QUICK_ON_SPEECH)),
            (conformance.LearningChecks, (task, model) in ONE_OF_EACH_FAMILY),
        ):
            name = f"Test{checks.__name__}_{task}_{model}"
            marks = [] if always else [pytest.mark.exhaustive]
            globals()[name] = type(name, (checks,), {"task": task, "model": model, "pytestmark": marks})
