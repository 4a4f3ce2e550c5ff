from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from unigen.codecs.base import Codec
from unigen.codecs.constraints import CONTROLS, Controls
from unigen.codecs.outline import GAP, PROMISES
from unigen.codecs.pretrained import Shortlist
from unigen.config import field_names
from unigen.data.records import Columns, Record
from unigen.derived.attributes import Attributes, labels_in
from unigen.errors import UserError, unknown_name
from unigen.metrics.base import Metric, Scores, percent
from unigen.metrics.ngrams import Distinct, SelfBleu
from unigen.streams import Example
from unigen.task import TRIAL, Purpose, TextTask
from unigen.text.words import is_unspaced, word_texts
from unigen_tasks.origins import blaming
from unigen_tasks.text_diffusion import judges


class TextDiffusion(TextTask):
    """Plain text, learnt with no source: sample it, fill its gaps, and steer it."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(TextTask.Config):
        language_model: str = "hf:openai-community/gpt2"
        """Who measures the samples' perplexity, or `none`."""

        def __post_init__(self) -> None:
            if self.language_model != "none" and not self.language_model.startswith("hf:"):
                raise UserError(f"task.language_model takes hf:NAME or none, not {self.language_model!r}")

    columns: ClassVar[Columns] = {
        "target": ("text", "sentence", "line", "review", "content"),
        "attributes": ("attribute", "label", "labels", "style", "sentiment"),
    }
    request_columns: ClassVar[Columns | None] = {}
    inputs = ()
    main_metric = "perplexity_bound"
    lower_is_better = is_sampled = True
    adjustable = ("language_model",)
    plain_source = False
    config: Config

    def codecs(self) -> Mapping[str, Codec]:
        target = self.text_codecs()[1]
        if isinstance(target, Shortlist):
            target.alone = True
        return {"target": target, "attributes": Attributes()}

    def example(self, record: Record) -> Example:
        with blaming(record.origin):
            labels = labels_in(record.fields.get("attributes"))
        return {"target": record.text("target"), "attributes": labels}

    def prepare(self, examples: Sequence[Example], purpose: Purpose) -> Iterable[Iterable[Example]]:
        """A blank line is no text."""
        return ([example] if example["target"].strip() else [] for example in examples)

    def fit(self, examples: Sequence[Example], folder: Path) -> None:
        judges.remember([example["target"] for example in examples], folder)
        judges.AttributeJudge.write(examples, folder)

    def choices(self) -> dict[str, Sequence[str]]:
        labels = judges.AttributeJudge(self.assets).labels.names
        return {"attribute": labels} if labels else {}

    def request(self, item: Any) -> Example:
        """An input is a template. One with no gap is a beginning to go on from."""
        if isinstance(item, Mapping):
            if stranger := [str(key) for key in item if key != "source"]:
                hint = "; it is an option of `load`" * (
                    stranger[0] in ("seed", "temperature", "top_p", "samples")
                )
                raise UserError(f"{unknown_name('control', stranger[0], field_names(Controls))}{hint}")
            return {}
        if not isinstance(item, str):
            raise UserError(f"expected text, not {type(item).__name__}")
        if not item.strip() or GAP.fullmatch(item.strip()):
            return {"source": item}
        beginning = item.rstrip()
        template = item if GAP.search(item) else beginning + ("_" if is_unspaced(beginning[-1]) else " _")
        return {"source": item, CONTROLS: Controls(template=template)}

    def trials(self, examples: Sequence[Example]) -> Iterable[Controls]:
        """For each text its length, its two ends as a template, its two longest words, and an attribute."""
        judge = judges.AttributeJudge(self.assets)
        for number, example in enumerate(examples):
            words = [word for word in example["target"].split() if "_" not in word]
            terms = sorted(dict.fromkeys(filter(str.isalpha, word_texts(" ".join(words)))), key=len)[-2:]
            known = [label for label in example["attributes"] if judge.knows(label)]
            yield from [Controls(length=len(words))] if words else ()
            yield from [Controls(template=" ".join([*words[:2], "_", *words[2:][-2:]]))]
            yield from [Controls(terms=tuple(terms))] if terms else ()
            yield from [Controls(attribute=(known[number % len(known)],))] if known else ()

    def metrics(self) -> Sequence[Metric]:
        return [Distinct(), SelfBleu()]

    def score(
        self,
        outputs: Sequence[str],
        references: Sequence[Sequence[str]],
        sources: Sequence[Any] | None = None,
    ) -> Scores:
        return self.assess([{"target": text} for text in outputs], [], quick=False)

    def assess(self, written: Sequence[Example], examples: Sequence[Example], *, quick: bool) -> Scores:
        texts = [row["target"] for row in written if TRIAL not in row]
        scores: Scores = {}
        if not quick and self.config.language_model != "none":
            scores["perplexity"] = judges.perplexity(self.config.language_model, texts)
        scores |= super().score(texts, [texts])
        if self.assets:
            scores["copied"] = percent(judges.count_copied(texts, self.assets), len(texts))
        return scores | self.successes([row for row in written if CONTROLS in row])

    def successes(self, rows: Sequence[Example]) -> Scores:
        """Read from the final text alone."""
        judge = judges.AttributeJudge(self.assets)
        checks = PROMISES | {"attribute": lambda text, labels: all(judge.holds(text, own) for own in labels)}
        scores: Scores = {}
        for name, check in checks.items():
            asked = [(row["target"], own) for row in rows if (own := getattr(row[CONTROLS], name))]
            if asked:
                scores[f"{name}_success"] = percent(sum(check(*pair) for pair in asked), len(asked))
        return scores
