"""COCO's captions."""

import json
from collections import defaultdict
from collections.abc import Sequence

from unigen.data.corpus import Corpus, Split
from unigen.data.lines import read_text
from unigen.data.records import Record, reference_names
from unigen.errors import UserError


class Coco(Corpus):
    """COCO 2017: photographs with five captions each. Its val set is the test split."""

    task = "captioning"
    publisher = "https://cocodataset.org"
    licence = "captions CC BY 4.0; each photograph has its own"

    def read(self, split: Split) -> Sequence[Record] | None:
        if split == "valid":
            return None
        name = "train2017" if split == "train" else "val2017"
        expected = "coco/{train,val}2017/*.jpg and coco/annotations/captions_{train,val}2017.json"
        path = self.find(f"coco/annotations/captions_{name}.json", expected=expected)
        try:
            content, captions = json.loads(read_text(path)), defaultdict(list)
            for own in content["annotations"]:
                captions[own["image_id"]].append(own["caption"])
            rows = [(image["file_name"], captions[image["id"]]) for image in content["images"]]
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is not in COCO's layout: {error!r}") from None
        return [
            Record(
                {"source": file, **dict(zip(reference_names(len(texts)), texts, strict=True))},
                f"{path}:{file}",
                path.parents[1] / name,
            )
            for file, texts in rows
            if texts
        ]
