"""A file as people save it gives the clean file's records, or a message that names the cause."""

import csv
import gzip
import io
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unigen import plugins
from unigen.cli.control_tables import read_controls
from unigen.data.files import read_records
from unigen.data.lines import MAX_LINE_BYTES, read_aligned, read_lines
from unigen.data.records import Columns, Record
from unigen.errors import UserError
from unigen.evaluation import rows_of

COLUMNS: Columns = {"source": ("audio", "path"), "target": ("text", "transcript")}
CLEAN = [("A dog runs.", "Ein Hund läuft."), ("NA", "007"), ("null", "1.50")]
ROWS = "A dog runs.|Ein Hund läuft.\nNA|007\nnull|1.50\n"


def write(path: Path, content: str | bytes) -> str:
    raw = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(raw) if path.suffix == ".gz" else raw)
    return str(path)


def pairs(*paths: str, chosen: Sequence[str] = ()) -> list[tuple[str, str]]:
    return [(row.text("source"), row.text("target")) for row in read_records(paths, COLUMNS, chosen)]


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_only_a_newline_ends_a_line(tmp_path: Path, name: str) -> None:
    path = write(tmp_path / name, "\ufeffa\u2028b\x85c\fd\re\r\n\nlast")
    assert list(read_lines(path)) == ["a\u2028b\x85c\fd\re", "", "last"]


def test_standard_input_is_read_lazily(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"good\n\xff\n")))
    lines = read_lines("-")
    assert next(lines) == "good"
    with pytest.raises(UserError, match="<stdin>:2: not valid UTF-8"):
        next(lines)


def test_the_line_limit_is_exact(tmp_path: Path) -> None:
    lines = read_lines(write(tmp_path / "a", "x" * MAX_LINE_BYTES + "\r\n" + "x" * (MAX_LINE_BYTES + 1)))
    assert len(next(lines)) == MAX_LINE_BYTES
    with pytest.raises(UserError, match="a:2: the line is over the limit"):
        next(lines)


def test_unreadable_files_are_named(tmp_path: Path) -> None:
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"text\n" * 100)[:-10])
    for name, cause in [
        ("absent", "no such file"),
        ("cut.gz", "not a complete gzip"),
        ("", "cannot be read"),
    ]:
        with pytest.raises(UserError, match=f"{name}: {cause}"):
            list(read_lines(tmp_path / name))


def test_unequal_files_are_refused_with_both_counts(tmp_path: Path) -> None:
    with pytest.raises(UserError, match=r"a\.en has 3 and .*a\.de has 2"):
        read_aligned([write(tmp_path / "a.en", "1\n2\n3\n"), write(tmp_path / "a.de", "1\n2\n")])


def test_aligned_files_keep_empty_lines_tabs_and_header_words(tmp_path: Path) -> None:
    paths = write(tmp_path / "a.en", 'source\n\n"a\tb\n'), write(tmp_path / "a.de.gz", "target\n\nc\n")
    assert pairs(*paths) == [("source", "target"), ("", ""), ('"a\tb', "c")]
    assert [row.text("text") for row in read_records(paths[:1], {"text": ()})] == ["source", "", '"a\tb']


@pytest.mark.parametrize(("name", "delimiter"), [("a.tsv", "\t"), ("a.csv", ","), ("a.csv.gz", ";")])
@pytest.mark.parametrize(
    "content",
    [
        ROWS,
        "source|target\n" + ROWS,
        " Audio |TEXT\n" + ROWS,
        "en|de\n" + ROWS,
        "\ufeffsource|target\r\n" + ROWS.replace("\n", "\r\n"),
        "My corpus\n\nsource|target\n" + ROWS,
        "My corpus|\n|\nsource|target\n" + ROWS,
        "My corpus|\n\nen|de\n" + ROWS,
        "\n" + ROWS.replace("\n", "\n|\n\n"),
        ROWS.replace("\n", "||\n"),
        "id|target|source\n1|Ein Hund läuft.|A dog runs.\n2|007|NA\n3|1.50|null",
        '"source"|"target"\n"A dog runs."|"Ein Hund läuft."\n"NA"|"007"\n"null"|1.50\n',
    ],
)
def test_saved_forms_give_the_clean_table(tmp_path: Path, name: str, delimiter: str, content: str) -> None:
    assert pairs(write(tmp_path / name, content.replace("|", delimiter))) == CLEAN


@pytest.mark.parametrize(
    "rows",
    [
        [('"Stop', "Halt"), ("he said", "sagte er"), ('now"', "jetzt")],
        [('"Stop," he said.', '"Halt", sagte er.'), ("Go.", "Los.")],
        [('"Stop."', '"Halt."'), ("Go.", "Los.")],
    ],
)
def test_quotation_marks_in_a_plain_tsv_are_text(tmp_path: Path, rows: list[tuple[str, str]]) -> None:
    assert pairs(write(tmp_path / "a.tsv", "".join(f"{a}\t{b}\n" for a, b in rows))) == rows


def test_a_wholly_quoted_column_is_unquoted(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    path = write(tmp_path / "a.tsv", 'source\ttarget\n"a, b"\tYes, "c".\n"d"\t"e"\n')
    assert pairs(path) == [("a, b", 'Yes, "c".'), ("d", '"e"')]
    assert "column 1 is wholly in quotation marks" in caplog.text


CELLS = st.text(alphabet='aä0 ,;"\t\n\u2028', min_size=1, max_size=6).filter(str.strip)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(rows=st.lists(st.tuples(CELLS, CELLS), max_size=4), delimiter=st.sampled_from(",;"))
def test_whatever_a_csv_writer_wrote_is_read_back(
    tmp_path_factory: pytest.TempPathFactory, rows: list[tuple[str, str]], delimiter: str
) -> None:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("source", "target"), *rows])
    assert pairs(write(tmp_path_factory.getbasetemp() / "written.csv", text.getvalue())) == rows


@pytest.mark.parametrize("cell", ['say "hi"', "a\tb", "a\nb"])
def test_a_spreadsheets_tsv_is_unquoted(tmp_path: Path, cell: str) -> None:
    text, rows = io.StringIO(), [(cell, "x y"), ("c d", "e f")]
    csv.writer(text, delimiter="\t").writerows(rows)
    assert pairs(write(tmp_path / "a.tsv", text.getvalue())) == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "a\tb\nc\td\te\n", "a.tsv:2: .* columns is 3, but line 1 has 2"),
        ("a.tsv", "a\tb\n\nc\n", "a.tsv:3: .* columns is 1"),
        ("a.tsv", "My corpus\na\tb\n", "a.tsv:1: .*title"),
        ("a.tsv", "a\tb\nsource\ttarget\n", "a.tsv:1: .*line 2 looks like the header"),
        ("a.tsv", "source\ttarget\na\tb\nsource\ttarget\n", "a.tsv:3: the header of line 1 is repeated"),
        ("a.tsv", 'a\tb\n"c, d"\te\n', "a.tsv:2: the quotation marks"),
        ("a.tsv", "a\tb\rc\td\r", "a.tsv:1: .*carriage return"),
        ("a.tsv", "a\tb\n".encode("utf-16"), "a.tsv:1: not valid UTF-8"),
        ("a.csv", 'a,b\n"c,d\ne,f\n', "a.csv:2: not valid CSV"),
        (
            "a.csv",
            "Corpus\nSatz;Wort\na, b;c\nd, e;f\n",
            "a.csv:1: .*title above a semicolon.*'Satz', 'Wort'",
        ),
        ("a.csv", "a,b;c\nd;e,f\n", "commas and semicolons"),
        ("a.csv", "id,en,de\n1,a,b\n", "a.csv:1: no column is called 'source'.*data.columns"),
        ("a.csv", "source,target,target\na,b,c\n", "two columns are called 'target'"),
        ("a.json", '[["a", "b"]\n["c", "d"]]', "a.json:1: not valid JSON"),
        ("a.json", '[["a", "b"],\n["c", "d"]', "a.json:2: not valid JSON"),
        ("a.json", '[["a", "b"],\n]', "a.json:2: not valid JSON"),
        ("a.en", "One, two.\nThree, four.\n", "a file for each"),
        ("a.xlsx", b"PK", "save the sheet as CSV"),
        ("a.jsonl", '{"source": "a", "target": "b"}\n{"source"\n', "a.jsonl:2: not valid JSON"),
        ("a.jsonl", '{"source": "a", "target": "b"}\n{"source": "c"}\n', "a.jsonl:2: no key 'target'"),
        ("a.jsonl", '{"source": "a", "target": ["b"]}', "a.jsonl:1: 'target' must be text"),
        ("a.jsonl", '{"source": "a", "target": "\\ud83d"}', "a.jsonl:1: .*half a character"),
        (
            "a.json",
            '[\n{"source": "a", "target": "b"},\n{"source": "c", "target": null}]',
            "a.json:3: .*null",
        ),
    ],
)
def test_a_fault_is_named(tmp_path: Path, name: str, content: str | bytes, message: str) -> None:
    with pytest.raises(UserError, match=message):
        pairs(write(tmp_path / name, content))


def test_skipped_and_doubtful_lines_are_reported(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    pairs(write(tmp_path / "a.csv", "My corpus\nsource,target\na,b\n"))
    assert "a.csv:1: skipped as a title" in caplog.text
    assert len(pairs(write(tmp_path / "b.csv", "noisy,clean\na b,c d\n"))) == 2
    assert "data.columns=[noisy,clean]" in caplog.text


def test_a_csv_typed_with_spaces(tmp_path: Path) -> None:
    assert pairs(write(tmp_path / "a.csv", 'source, target\nYes, "Ja, bitte"\n')) == [("Yes", "Ja, bitte")]


def test_columns_are_chosen_by_name(tmp_path: Path) -> None:
    path = write(tmp_path / "a.csv", "Title\nid;DE;en\n1;Hund;dog\n")
    assert pairs(path, chosen=["en", "de"]) == [("dog", "Hund")]
    three = read_records([path], {"a": (), "b": (), "c": ()}, ["en", "id", "de"])
    assert three[0].fields == {"a": "dog", "b": "1", "c": "Hund"}
    with pytest.raises(UserError, match="one name for each of source, target"):
        pairs(path, chosen=["en"])
    with pytest.raises(UserError, match="names 'fr', but the columns are 'en', 'de'"):
        pairs(write(tmp_path / "b.csv", "en,de\na,b\n"), chosen=["en", "fr"])


def test_records_know_their_line_and_folder(tmp_path: Path) -> None:
    path = write(tmp_path / "a.csv", 'audio,text\n\na.wav,"x\ny"\nclips/b.wav,z\n')
    records = read_records([path], COLUMNS)
    assert [record.origin for record in records] == [f"{path}:3", f"{path}:5"]
    assert records[1].media("source") == tmp_path / "clips/b.wav"
    with pytest.raises(UserError, match="a:1: 'source' must be the path of a file"):
        Record({"source": ""}, "a:1").path("source")


def test_json_forms_agree(tmp_path: Path) -> None:
    objects = [{"Text": target, "id": 1, "source": source} for source, target in CLEAN]
    lines = "\n\n".join(map(json.dumps, objects)).replace('"1.50"', "1.50")
    assert pairs(write(tmp_path / "a.jsonl.gz", lines)) == CLEAN
    assert pairs(write(tmp_path / "lines.json", lines)) == CLEAN
    assert pairs(write(tmp_path / "array.json", json.dumps(objects, indent=1))) == CLEAN
    assert pairs(write(tmp_path / "arrays.json", json.dumps(CLEAN))) == CLEAN
    nested = write(tmp_path / "nested.jsonl", '{"translation": {"de": "Hund", "en": "dog"}}')
    assert pairs(nested, chosen=["en", "de"]) == [("dog", "Hund")]


def test_a_json_array_is_read_across_pieces_and_limits_its_rows(tmp_path: Path) -> None:
    rows = [(f"{number}" + "ä" * 99_999, "b") for number in range(30)]
    assert pairs(write(tmp_path / "a.json", json.dumps(rows, ensure_ascii=False))) == rows
    for size in (MAX_LINE_BYTES, 5 * MAX_LINE_BYTES):
        with pytest.raises(UserError, match=r"a.json.gz:2: the row is over the limit"):
            pairs(write(tmp_path / "a.json.gz", f'[["a", "b"],\n["{"x" * size}", "b"]]'))


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (2, 0, 1)])
def test_a_conversation_may_be_a_bare_list(tmp_path: Path, order: tuple[int, ...]) -> None:
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    rows = [messages, {"messages": messages}, ["Hi", "Hello", "Bye"]]
    path = write(tmp_path / "a.jsonl", "\n".join(json.dumps(rows[at]) for at in order))
    task = plugins.create("task", {"name": "dialogue"})
    examples = [row.example for row in rows_of(task.splits({"test": [path]}).read("test"), task)]
    found = sorted((example["source"], example["target"]) for example in examples)
    assert found == [("Hello", "Bye"), *[("Hi", "Hello")] * 3]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv.gz", "Title\nOutput;Reference\n007;007\nNA;x\n;y\n", []),
        ("a.tsv", "id\tmine\tgold\n1\t007\t007\n2\tNA\tx\n3\t\ty\n", ["hyp_column=mine", "ref_column=gold"]),
        (
            "a.json",
            json.dumps(
                [{"output": a, "a": "z", "b": b} for a, b in (("007", "007"), ("NA", "x"), ("", "y"))]
            ),
            ["ref_column=[a,b]"],
        ),
    ],
)
def test_score_reads_columns(
    tmp_path: Path, command: Any, name: str, content: str, options: list[str]
) -> None:
    path = write(tmp_path / name, content)
    _, out, _ = command("score", "task=seq2seq", f"hyp={path}", f"ref={path}", *options, "format=json")
    assert json.loads(out)["exact_match"] == pytest.approx(100 / 3, abs=0.01)


@pytest.mark.parametrize("title", ["", "Corpus\n", "Corpus;\n", "Corpus, May\n"])
def test_a_misspelt_column_is_shown_the_header(tmp_path: Path, title: str) -> None:
    path = write(tmp_path / "a.csv", f"{title}Satz;Wort\nYes, sir;Ja\n")
    with pytest.raises(UserError, match="column names 'Sazt', but the columns are 'Satz', 'Wort'"):
        read_controls(path, {"source": ()}, {}, column="Sazt")


def test_generate_reads_columns(tmp_path: Path) -> None:
    def inputs(name: str, content: str, column: str | None = None) -> Any:
        rows = read_controls(write(tmp_path / name, content), {"source": ()}, {"draft": ()}, column=column)
        return rows and [(record.text("source"), controls) for record, controls in rows]

    assert inputs("a.csv", 'Title\nSOURCE,target\n"a, b",c\n') == [("a, b", {})]
    assert inputs("a.jsonl", '{"id": 1, "source": "007"}') == [("007", {})]
    assert inputs("a.csv", "source;en;draft\nweb;a;b\n", "en") == [("a", {"draft": "b"})]
    assert inputs("a.jsonl", '{"en": "a"}\n{"en": "b", "draft": "c"}', "en") == [
        ("a", {}),
        ("b", {"draft": "c"}),
    ]
    assert inputs("a.csv", "Yes, please.\n") is None
    with pytest.raises(UserError, match=r"a.jsonl:1: not valid JSON"):
        inputs("a.jsonl", '// exported today\n{"source": "a"}')


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.tsv", [b"a b\tc", b"\xff\tc", b"d", b"a b\tc", b"e\tf\tg"]),
        ("a.csv", [b"a b,c", b"\xff,c", b'"d"e,f', b"a b,c", b"e,f,g"]),
        ("a.jsonl", [b'["a b", "c"]', b"\xff", b"{", b'["a b", "c"]', b'["e"]']),
    ],
)
def test_check_lists_every_bad_line(tmp_path: Path, command: Any, name: str, lines: list[bytes]) -> None:
    path = write(tmp_path / name, b"\n".join(lines))
    status, out, _ = command("check", "task=seq2seq", f"data.train={path}", "format=json")
    problems = {own["problem"]: own["rows"] for own in json.loads(out)["problems"]}
    assert [row.split(": ")[0] for row in problems["unreadable"]] == [f"{path}:{n}" for n in (2, 3, 5)]
    assert (status, problems["duplicate"]) == (1, [f"{path}:4 repeats {path}:1"])
    with pytest.raises(UserError, match=f"{name}:2: not valid UTF-8"):
        pairs(path)


@pytest.fixture
def datasets(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Any:
    """The library, offline and with a cache of its own."""
    module = pytest.importorskip("datasets")
    monkeypatch.setattr(module.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(module.config, "HF_HUB_OFFLINE", True)
    return module


def test_parquet_gives_audio_undecoded(tmp_path: Path, datasets: Any) -> None:
    audio = [{"bytes": b"RIFF", "path": "a.wav"}, {"bytes": None, "path": "b.wav"}]
    table = datasets.Dataset.from_dict({"audio": audio, "text": ["NA", "007"]})
    table.cast_column("audio", datasets.Audio()).to_parquet(tmp_path / "a.parquet", batch_size=2)
    path = str((tmp_path / "a.parquet").rename(tmp_path / "模型 [1].parquet"))
    records = read_records([path], COLUMNS)
    assert [record.media("source") for record in records] == [b"RIFF", tmp_path / "b.wav"]
    assert (records[-1].text("target"), records[-1].origin) == ("007", f"{path}:2")
    assert records[:1] == [records[0]]
    with pytest.raises(UserError, match="cannot be read as Parquet"):
        pairs(write(tmp_path / "bad.parquet", "a,b\n"))


def test_a_hub_data_set_with_nested_languages(tmp_path: Path, datasets: Any) -> None:
    folder = tmp_path / "corpus"
    table = datasets.Dataset.from_list([{"translation": {"de": de, "en": en}} for en, de in CLEAN])
    table.to_parquet(folder / "de-en/train.parquet")
    card = "---\nconfigs:\n- config_name: de-en\n  data_files: de-en/train.parquet\n---\n"
    write(folder / "README.md", card)
    assert pairs(f"hf:{folder}:de-en@train", chosen=["en", "de"]) == CLEAN
    assert pairs(f"hf:{folder}@train[1:]", chosen=["en", "de"]) == CLEAN[1:]
    with pytest.raises(UserError, match=r"data\.columns=\[de,en\]"):
        pairs(f"hf:{folder}@train")
    with pytest.raises(UserError, match=r"cannot be loaded: .*dev"):
        pairs(f"hf:{folder}@dev")
    with pytest.raises(UserError, match="@SPLIT"):
        pairs(f"hf:{folder}")


def test_importing_the_readers_loads_no_heavy_library() -> None:
    code = (
        "import sys, unigen.data.files, unigen.metrics, unigen_data_prep.demo;"
        "assert not {'torch', 'datasets', 'sacrebleu', 'jiwer', 'soundfile'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
