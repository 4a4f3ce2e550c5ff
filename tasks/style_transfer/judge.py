"""A pretrained classifier as the judge of style."""

from collections.abc import Collection, Sequence

from unigen.errors import UserError


def classify(name: str, texts: Sequence[str], styles: Collection[str]) -> list[str | None]:
    """By a text classifier from transformers, whose labels are the styles' names in any case."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline

    from unigen.hub.fetching import fetch

    model, names = (
        fetch(AutoModelForSequenceClassification, name),
        {style.casefold(): style for style in styles},
    )
    labels = [label.casefold() for label in model.config.id2label.values()]
    if lacking := names.keys() - set(labels):
        raise UserError(f"hf:{name} has no label {min(lacking)!r}; it has {', '.join(labels)}")
    judge = pipeline("text-classification", model=model, tokenizer=fetch(AutoTokenizer, name), device="cpu")
    return [names.get(row["label"].casefold()) for row in judge(list(texts), batch_size=32, truncation=True)]
