"""Files in SQuAD's layout: articles of paragraphs, each with its questions."""

import json
from pathlib import Path

from unigen.data.lines import read_text
from unigen.data.records import Record
from unigen.errors import UserError


def read_articles(path: Path) -> list[list[Record]]:
    """Each article's questions. One with no answer has an empty list."""
    try:
        return [
            [
                Record(
                    {
                        "source": part["context"],
                        "question": own["question"],
                        "answer": [one["text"] for one in own["answers"]],
                    },
                    f"{path}:{own['id']}",
                )
                for part in article["paragraphs"]
                for own in part["qas"]
            ]
            for article in json.loads(read_text(path))["data"]
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is not in SQuAD's layout: {error!r}") from None
