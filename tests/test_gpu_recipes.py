"""The recipes with the papers' settings."""

import pytest

from unigen.cli.arguments import parse
from unigen.training.plan import plan_run


@pytest.mark.parametrize("model", ["glat_ctc", "dag", "cmlm"])
@pytest.mark.parametrize(("corpus", "feed_forward"), [("iwslt14", 1024), ("wmt14", 2048)])
def test_a_student_has_its_teachers_size_and_its_own_search(corpus, feed_forward, model):
    plan = plan_run(parse([f"recipe={corpus}_{model}", "data.root=corpora"]))
    assert (plan.model.name, plan.model.width, plan.model.feed_forward) == (model, 512, feed_forward)
    assert plan.options["decoder"]["name"] != "beam"
    assert plan_run(plan.earlier["teacher"]).options["decoder"]["name"] == "beam"
    train = plan.config.train
    assert train.rate_at(train.warmup_steps, train.warmup_steps / train.max_steps) == train.rate


def test_librispeech_reads_only_the_100_hours():
    plan = plan_run(parse(["recipe=librispeech100_mask_ctc", "data.root=corpora"]))
    assert plan.splits.corpus.config.train_subsets == ("train-clean-100",)
