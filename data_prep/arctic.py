"""A voice of CMU ARCTIC."""

import re
from dataclasses import dataclass

from unigen.data.corpus import Corpus, Split
from unigen.data.records import Record
from unigen.errors import UserError
from unigen_data_prep.lines import filled_lines
from unigen_data_prep.recordings import Recordings
from unigen_data_prep.splits import stable_hash

_PROMPT = re.compile(r'\s*\(\s*(?P<id>\S+)\s+"(?P<text>.*)"\s*\)\s*')
_TEST, _VALID = 60, 40  # sentences


class Arctic(Corpus):
    """CMU ARCTIC: an hour of English sentences by one speaker, with phone labels."""

    task = "tts"
    publisher = "http://festvox.org/cmu_arctic/"
    licence = "for any purpose, keeping the notice (Carnegie Mellon University)"

    @dataclass(frozen=True, kw_only=True, slots=True)
    class Config:
        voice: str = "slt"
        """The speaker, as in the folder `cmu_us_slt_arctic`."""

    def read(self, split: Split) -> list[Record]:
        name = f"cmu_us_{self.config.voice}_arctic"
        prompts = self.find(
            f"{name}/etc/txt.done.data", expected=f"{name}/etc/txt.done.data and {name}/wav/ID.*"
        )
        folder, recordings = self.root / name, Recordings()
        records = {}
        for origin, line in filled_lines(prompts):
            if not (prompt := _PROMPT.fullmatch(line)):
                raise UserError(f"{origin}: expected '( ID \"Text.\" )', but found {line!r:.80}")
            if prompt["id"] in records:
                raise UserError(f"{origin}: {prompt['id']} is listed twice")
            audio = recordings.find(folder / "wav", prompt["id"], origin)
            labels = (folder / "lab" / f"{prompt['id']}.lab").absolute()
            fields = {"source": prompt["text"].replace('\\"', '"'), "target": str(audio)}
            records[prompt["id"]] = Record(
                fields | ({"alignment": str(labels)} if labels.exists() else {}), origin
            )
        # ARCTIC has no splits of its own.
        order = sorted(records, key=stable_hash)
        parts = {
            "test": order[:_TEST],
            "valid": order[_TEST : _TEST + _VALID],
            "train": order[_TEST + _VALID :],
        }
        return [records[name] for name in sorted(parts[split])]
