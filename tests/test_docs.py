"""The manual against the code: its commands, links, limits and generated pages."""

import re
import runpy
import shlex
from contextlib import suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import pytest

from unigen import loading, plugins
from unigen.checkpoint import Checkpoint, Findings
from unigen.cli import evaluate, export, importing
from unigen.cli.arguments import parse
from unigen.cli.usage import COMMANDS
from unigen.config import as_list, field_names
from unigen.serving.limits import Limits
from unigen.storage import write_text
from unigen.stored import options as stored
from unigen.training.folder import PLAN
from unigen.training.plan import plan_run
from unigen.training.run import Run

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
REFERENCE = runpy.run_path(str(ROOT / "docs/write_reference.py"))
COMMAND = rf"unigen ((?:{'|'.join(COMMANDS)})\b[^\n`]*)"
ELSEWHERE = ("docs/tutorial.md", "docs/plugins.md")  # their own tests write the plugins, and run them
FOR_REAL = ("README.md",)
TINY = ["train.max_steps=2", "train.validations=1"]
SIZES = ["model.width=16", "model.encoder_layers=1", "model.decoder_layers=1"]
RUNS = {
    "asr": "task=asr",
    "lev": "task=mt model=levenshtein",
    "teacher": "task=mt model=ar",
    "de": "task=mt model=cmlm",
    "reviews": "task=text_diffusion",
}
"""The runs that pages take as given. Any other is of the preset that it is named after, or else `ar`."""
FILE_KEYS = ("input", "hyp", "ref", "source", "draft", "decoder.lm", "data.train", "data.valid", "data.test")


def commands_of(page):
    blocks = "".join(re.findall(r"(?s)```sh\n(.*?)```", PAGES[page])).replace("\\\n", " ")
    blocks = blocks.replace("train ...", "train recipe=wmt14_ar")  # as clusters.md has just shown
    return [shlex.split(line) for line in re.findall(COMMAND, re.sub(r"(?m)(^| )#.*", "", blocks))]


class Reached(Exception):
    """The options were accepted, and real work would now begin."""


def _reach(*_, **__):
    raise Reached


def _on_paper(folder, options):
    """A checkpoint with options and no weights."""
    stored.write(Path(folder), stored.Stored(options, None))
    write_text(folder / PLAN, "")
    return Path(folder)


def _pretrained(name):
    if name.startswith("owner/"):
        return _on_paper(f"hub/{name}", plan_run(parse(["task=mt"])).options)
    if "wav2vec2" in name:
        return _on_paper(f"hub/{name}", plan_run(parse(["task=asr", "model=ctc"])).options)
    if "t5" in name or "whisper" in name:
        task = {"name": "asr" if "whisper" in name else "seq2seq", "vocabulary": "transformers"}
        task |= {"max_seconds": 30} if "whisper" in name else {}
        head = {"name": "transformers", "settings": {}, "rules": {"ends": [1], "first_time": 9}}
        model = {"name": "t5", "heads": {"causal": head}, "backbone": {"name": "transformers_text"}}
        model |= {"width": 512, "backbone": model["backbone"] | {"settings": {"num_layers": 6}}}
        return _on_paper(
            f"hub/{name}", {"task": task, "model": model, "decoder": {"name": "verify"}, "data": {}}
        )
    task = {"name": "captioning"} if "dino" in name else {"name": "seq2seq", "vocabulary": "borrowed"}
    model = {
        "name": "encoder",
        "heads": {},
        "backbone": {"name": "transformers_vision" if "dino" in name else "bert"},
    }
    return _on_paper(f"hub/{name}", {"task": task, "model": model, "decoder": {}, "data": {}})


@pytest.fixture
def rehearsal(tmp_path, monkeypatch):
    """Nothing is downloaded or built, and a checkpoint may lack its weights and vocabularies."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unigen.hub._fetched", _pretrained)
    monkeypatch.setattr(loading, "find_spec", lambda name: None)  # PyTorch decodes, with nothing to build
    for name, blank in (("codecs", lambda own: own.task.codecs()), ("findings", lambda own: Findings())):
        real = vars(Checkpoint)[name]

        def choose(own, real=real, blank=blank):
            return real.__get__(own) if (own.folder / "codecs").exists() else blank(own)

        monkeypatch.setattr(Checkpoint, name, property(choose))
    return monkeypatch


def _dry(patch):
    def train(run, *_):
        _on_paper(run.folder, run.plan.options)

    patch.setattr(Run, "train", train)
    patch.setattr(evaluate, "read_test_rows", lambda *_: [])
    for module, name in ((loading, "_open_engine"), (export, "drafting"), (importing, "convert")):
        patch.setattr(module, name, _reach)


def _content(suffix):
    row = {".tsv": "row N\tZeile N", ".csv": "row N,Zeile N,Reihe N", ".jsonl": '{"output": "Zeile N"}'}
    lines = (row.get(suffix, "row N").replace("N", str(number)) + "\n" for number in range(30))
    return "English,German,German2\n" * (suffix == ".csv") + "".join(lines)


def _provide(options):
    """Make the files and runs that a command takes as given."""
    for key, value in options.items():
        for name in as_list(value):
            path = Path(name)
            if path.exists() or name == "-" or name.startswith(("hf:", "recipe:")):
                continue
            if key in ("hyp", "ref") and options.get("task") == "tts":
                path.write_text(f"{ROOT}/data_prep/demo/one_voice/test/000.opus\n")
            elif key in FILE_KEYS:
                path = path if path.suffix else path / "a.wav"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(_content(path.suffix))
            elif key in ("checkpoint", "init", "teacher", "backward_teacher", "rerank"):
                model = path.name if path.name in plugins.presets("model") else "ar"
                _on_paper(
                    path, plan_run(parse(RUNS.get(path.name, f"task=mt model={model}").split())).options
                )


@pytest.mark.parametrize("page", sorted(filter(commands_of, PAGES.keys() - ELSEWHERE)))
@pytest.mark.usefixtures("few_rows")
def test_a_pages_commands_run(page, rehearsal, command):
    for words in commands_of(page):
        options = dict(word.split("=", 1) for word in words if "=" in word)
        _provide(options)
        is_real = page in FOR_REAL and not any("asr" in word or "hf:" in word for word in words)
        with rehearsal.context() as patch, suppress(Reached):
            if not is_real:
                _dry(patch)
                patch.setattr("unigen.cli.check.Inspection", _reach)
            elif words[0] in ("train", "distill"):
                words += TINY + SIZES * (words[0] == "train")
            status, _, err = command(*words)
            assert status == 0, f"unigen {shlex.join(words)}\n{err}"


@pytest.mark.parametrize("page", sorted(PAGES))
def test_a_page_names_only_options_and_pages_that_exist(page):
    for line in re.findall(f"`{COMMAND}`", PAGES[page]):
        known = {name for schema in REFERENCE["SCHEMAS"][line.split()[0]] for name in field_names(schema)}
        assert set(re.findall(r"(?<![\w.])(\w+)[\w.]*=", line)) <= {*known, "plugins"}, line
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in {re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in titles}, (
                target,
                anchor,
            )


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_names_only_options_that_exist(name):
    known = {own for schema in REFERENCE["SCHEMAS"][name] for own in field_names(schema)}
    assert set(re.findall(r"(?<![\w.])(\w+)[\w.]*=", COMMANDS[name].usage)) <= known


def test_the_generated_pages_are_current():
    for path, text in REFERENCE["pages"]().items():
        assert path.read_text() == text, "run: python docs/write_reference.py"


def test_the_index_has_every_page_and_task():
    index = PAGES["docs/README.md"]
    assert {f"docs/{name}" for name in re.findall(r"\((\S+\.md)\)", index)} == PAGES.keys() - {
        "README.md",
        "docs/README.md",
    }
    assert sorted(re.findall(r"(?m)^\| `(\w+)` \| \[", index)) == plugins.names("task")


def test_the_limits_are_those_of_the_code():
    rows = re.findall(r"(?m)\| ([\d,]+) \| `(\S+)`(?: of `(\w+)`)? \|$", PAGES["docs/limits.md"])
    assert len(rows) == PAGES["docs/limits.md"].count("\n| ") - 1
    for value, name, owner in rows:
        config = Limits if owner == "serve" else partial(plugins.configure, "task", {"name": owner})
        own = getattr(config(), name.removeprefix("task.")) if owner else resolve_name(name)
        assert own == int(value.replace(",", "")), name
