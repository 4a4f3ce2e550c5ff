import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from unigen.codecs.base import Codec
from unigen.codecs.framed import Framed
from unigen.codecs.text import TextCodec
from unigen.data.files import read_named, read_unpaired
from unigen.data.lines import read_lines
from unigen.data.records import Columns, Record
from unigen.derived.styles import Styles
from unigen.errors import Undecided, UserError, unknown_name
from unigen.metrics import EmptyOutputs
from unigen.metrics.base import Metric, Scores, percent
from unigen.metrics.ngrams import CaselessBleu
from unigen.ngrams.judge import Judge, styles_in
from unigen.streams import Example
from unigen.task import Purpose, TextTask
from unigen_tasks.style_transfer.judge import classify

OWN_STYLE = "own_style"  # the key of an unpaired example's style


class StyleTransfer(TextTask):
    """The same content in another style, learnt from pairs or from text in each style."""

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config(TextTask.Config):
        style: str | None = None
        """The one to write for an input that names none."""
        classifier: str | None = None
        """Who judges the style: another checkpoint, or `hf:NAME`, a classifier with the styles as labels."""

    columns: ClassVar[Columns] = {
        "source": ("text", "sentence", "input", "src"),
        "target": ("rewrite", "output", "tgt"),
        "style": ("label", "sentiment", "target_style"),
    }
    request_columns: ClassVar[Columns | None] = {"style": ("target_style",)}
    main_metric = "overall"
    adjustable = ("style", "classifier")
    plain_source = False
    config: Config

    def codecs(self) -> Mapping[str, Codec]:
        source, target = self.text_codecs()
        if isinstance(target, TextCodec):  # so that one replacement can undo a negation
            target.whole = ("n't", "n’t")
        return {"source": source.framing(tagged=True), "target": target, "style": Styles(target)}

    @cached_property
    def styles(self) -> list[str]:
        return styles_in(self.assets)

    def read(self, paths: Sequence[str]) -> Sequence[Record] | None:
        """Unpaired text: a table with no target, or a folder with a file for each style."""
        if len(paths) == 1 and Path(paths[0]).is_dir():
            files = sorted(file for file in Path(paths[0]).iterdir() if file.suffix.lower() == ".txt")
            return [
                Record({"source": line, "style": file.stem}, f"{file}:{number}")
                for file in files
                for number, line in enumerate(read_lines(file), 1)
                if line.strip()
            ]
        if len(paths) > 1 or read_named(paths[0], {"target": self.columns["target"]}) is not None:
            return None
        styled = read_named(paths[0], {name: self.columns[name] for name in ("source", "style")})
        return styled or read_unpaired(paths, {name: self.columns[name] for name in ("source", "target")})

    def example(self, record: Record) -> Example:
        """`style` names the target's style, or that of the text itself where it has no target."""
        style = record.text("style").strip() if "style" in record.fields else ""
        if "target" in record.fields:
            return {
                "source": Framed(record.text("source"), style or self.config.style),
                "target": record.text("target"),
            }
        if not style:
            raise UserError(f"{record.origin}: a text with no target needs a style")
        return {
            "source": Framed(record.text("source"), style),
            "target": record.text("source"),
            OWN_STYLE: style,
        }

    def prepare(self, examples: Sequence[Example], purpose: Purpose) -> Iterable[Iterable[Example]]:
        """Unpaired text is reconstructed in training. To be scored or labelled it goes to the next style."""
        styles = styles_in(self.assets) or sorted({example["source"].tag for example in examples} - {None})
        for example in examples:
            if purpose != "training" and (own := example.get(OWN_STYLE)):
                if own not in styles:
                    raise unknown_name("style", own, styles)
                example = {
                    **example,
                    "source": Framed(example["source"], styles[(styles.index(own) + 1) % len(styles)]),
                }
            yield [example]

    def arrange(self, example: Example) -> Iterator[Example]:
        """A teacher's transfer of unpaired text also teaches the way back. The text is reconstructed too."""
        yield example
        if own := example.get(OWN_STYLE):
            for source in (example["target"], example["source"]):
                yield {"source": Framed(source, own), "target": str(example["source"])}

    def has_pairs(self, examples: Sequence[Example]) -> bool:
        return any(example.get(OWN_STYLE, "") != example["source"].tag for example in examples)

    def fit(self, examples: Sequence[Example], folder: Path) -> None:
        styled = [
            (example.get(OWN_STYLE) or example["source"].tag, example["target"]) for example in examples
        ]
        if any(style for style, _ in styled):
            Judge.write(folder, [(style, text) for style, text in styled if style])

    def _style(self, asked: str | None) -> str | None:
        style = asked or self.config.style
        if style is None and len(self.styles) > 1:
            raise Undecided(f"say which style to write: style= one of {', '.join(self.styles)}")
        if style and style not in self.styles:
            if not self.styles:
                raise Undecided(f"the style {style!r} cannot be chosen: the training data named none")
            error = unknown_name("style", str(style), self.styles)
            raise error if asked else Undecided(str(error))
        return style or next(iter(self.styles), None)

    def choices(self) -> dict[str, Sequence[str]]:
        return {"style": self.styles} if self.styles else {}

    def request(self, item: Any) -> Example:
        """`item` is the text, or a mapping of `source` and `style`."""
        asked = getattr(item, "tag", None)
        if isinstance(item, Mapping) and item.keys() == {"source", "style"}:
            item, asked = item["source"], str(item["style"] or "").strip()
        return {"source": Framed(item, self._style(asked)) if isinstance(item, str) else item}

    def metrics(self) -> Sequence[Metric]:
        return [CaselessBleu(), EmptyOutputs()]

    def score(
        self,
        outputs: Sequence[str],
        references: Sequence[Sequence[str]],
        sources: Sequence[Any] | None = None,
    ) -> Scores:
        """`overall` is the geometric mean of accuracy and BLEU: copying wins one, a constant the other."""
        scores, chosen = super().score(outputs, references), self.config.classifier or ""
        if sources:
            scores |= CaselessBleu("self_bleu")(outputs, [list(map(str, sources))])
        wanted = [getattr(source, "tag", None) or self.config.style for source in sources or outputs]
        folder = Path(chosen, "assets") if chosen and not chosen.startswith("hf:") else self.assets
        if chosen and not (all(wanted) and (chosen.startswith("hf:") or styles_in(folder))):
            raise UserError(
                "task.classifier needs task.style=NAME, and hf:NAME or a checkpoint that has styles"
            )
        judge = Judge(folder) if folder and styles_in(folder) and all(wanted) else None
        if judge:
            scores["perplexity"] = judge.perplexity(outputs, list(map(str, wanted)))
        if chosen.startswith("hf:"):
            found = classify(chosen.removeprefix("hf:"), outputs, set(map(str, wanted)))
        elif judge and len(judge.models) > 1:
            found = list(map(judge.style_of, outputs))
        else:
            return scores | {"overall": scores["bleu"]}
        accuracy = percent(sum(own == style for own, style in zip(found, wanted, strict=True)), len(outputs))
        return {"style_accuracy": accuracy, **scores, "overall": math.sqrt(accuracy * float(scores["bleu"]))}
