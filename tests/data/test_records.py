import csv
import gzip
import io
import json
import zipfile

import pyarrow.parquet
import pytest

from nli_layers.data import files, records
from nli_layers.data.pairs import PAIR_COLUMNS
from nli_layers.data.records import read_records
from nli_layers.errors import InputError

HEADER = ["premise", "hypothesis", "label"]
ROWS = [
    ['"Stop," she said; twice.', "n/a", "neutral"],
    ["Two\nlines in a café", "12", "entailment"],
    ["A dog runs.", "It’s asleep.", "contradiction"],
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
JSON_LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in OBJECTS)


def table(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def parquet(objects, metadata=None):
    data = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(objects, metadata=metadata), data)
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, columns=PAIR_COLUMNS, **options):
        path = tmp_path / "rows.TXT"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_records(path, columns, **options))

    return read


NAMES = {"info": {"features": {"label": {"names": ["neutral", "entailment", "contradiction"]}}}}
FORMS = {
    "json_lines": JSON_LINES,
    "json_lines_from_notepad": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "json_number": JSON_LINES.replace('"12"', "12"),
    "json_array": json.dumps(OBJECTS, indent=2),
    "csv": table(),
    "old_mac_lines": table(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "semicolons": "sep=;\n" + table(delimiter=";"),
    "excel_unicode_text": table(delimiter="\t").encode("utf-16"),
    "excel_csv_utf8": table().encode("utf-8-sig"),
    "excel_csv_western": table().encode("cp1252"),
    "title_and_empty_rows": table([["My pairs", "", ""], [], HEADER, ROWS[0], [""] * 3, *ROWS[1:]]),
    "index_column": table([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
    "typed_header": table([[" Sentence 1", "HYPOTHESIS ", "Gold Label", ""], *ROWS]),
    "joined_files": table([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "gzip": gzip.compress(JSON_LINES.encode()),
    "zip": zipped({"a/rows.CSV": table(), "__MACOSX/a/._rows.csv": "x", "README.txt": "x"}),
    "parquet": parquet(OBJECTS),
    "parquet_with_names": parquet(
        [row | {"label": n} for n, row in enumerate(OBJECTS)], {"huggingface": json.dumps(NAMES)}
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(read, form):
    assert [record.fields for record in read(FORMS[form])] == OBJECTS


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
def test_chinese_is_read_in_the_encodings_that_excel_saves(read, encoding):
    [record] = read("前提,假设\n一个男人在弹吉他。,有人在演奏音乐。\n".encode(encoding))
    assert record.fields == {"premise": "一个男人在弹吉他。", "hypothesis": "有人在演奏音乐。"}


@pytest.mark.parametrize("text", ["me two😜", "Gali?\xadlee", "°C ±½ ×÷", "\x1b[0m\x07é"])
def test_utf8_is_never_taken_for_another_encoding(read, text):
    assert read(f"premise,hypothesis\n{text},a")[0].fields["premise"] == text


def test_a_named_encoding_is_used(read):
    [record] = read("premise,hypothesis\nДа,Нет\n".encode("cp1251"), encoding="cp1251")
    assert record.fields["premise"] == "Да"


def test_unquoted_tsv_keeps_its_quotes(read):
    found = read('premise\thypothesis\n"Open sign\tA\n"Hi," he says\tB\n')
    assert [record.fields["premise"] for record in found] == ['"Open sign', '"Hi," he says']


def test_glue_rows_end_in_the_gold_label_however_many_annotators_they_have(read):
    found = read("sentence1\tsentence2\tlabel1\tgold_label\na\tb\tx\tyes\nc\td\tx\tx\tx\tno\n")
    assert [record.fields["label"] for record in found] == ["yes", "no"]


def test_a_named_column_wins_over_the_usual_one(read):
    columns = PAIR_COLUMNS.renamed({"premise": "Hypothesis", "hypothesis": "claim", "id": None})
    [record] = read('{"premise": "a", "hypothesis": "b", "claim": "c", "id": 7}', columns)
    assert (record.fields, record.id) == ({"premise": "b", "hypothesis": "c"}, 7)


def test_an_archive_gives_the_file_for_the_split(read, tmp_path):
    members = {
        f"x_{s}.jsonl": json.dumps({"premise": s, "hypothesis": ""}) for s in ("train", "dev")
    }
    archive = zipped(members | {"x_dev.txt": "the same rows as a table"})
    assert read(archive, split="dev")[0].fields["premise"] == "dev"
    assert [files.has_split(tmp_path / "rows.TXT", s) for s in ("dev", "test")] == [True, False]
    with pytest.raises(InputError, match="which file holds the test rows"):
        read(archive, split="test")


@pytest.mark.parametrize(
    ("content", "line", "fault"),
    [
        (table() + "cut,off", 6, "2 fields, the header has 3; it may be cut off"),
        (table() + "a,b, and c,neutral", 6, "a cell may need quotes"),
        (table() + 'a,b,"neu', 6, "quote is unclosed"),
        (JSON_LINES + '{"premise": "a', 4, "not valid JSON"),
        (JSON_LINES + '{"premise": "a"}', 4, "no hypothesis column"),
        (JSON_LINES + '{"premise": ["a"], "hypothesis": "b"}', 4, "is a list, not text"),
        (JSON_LINES + "[" * 100_000, 4, "nested too deeply"),
        (JSON_LINES + json.dumps(OBJECTS[0] | {"label": "x" * 1_000_001}), 4, "1,000,000"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_row_has_its_line_and_cause(read, content, line, fault):
    *good, bad = read(content)
    assert [record.fields for record in good] == OBJECTS
    assert bad.place.endswith(f"rows.TXT, line {line}") and fault in bad.fault


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("```json\n" + JSON_LINES, "text that stands before the JSON"),
        ("title\nfirst,hypothesis\na,b\n", "line 2: no premise column.*--premise_column"),
        ("premise,Premise,hypothesis\na,b,c\n", "two columns"),
        ('[\n{"premise": "a",', "line 2: not valid JSON"),
        (FORMS["gzip"][:-20], "cut off"),
        (FORMS["parquet"][:-20], "not a whole Parquet file"),
        (zipped({"[Content_Types].xml": ""}), "Save the sheet as CSV"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_an_archive_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(records.files, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="more than 100 bytes"):
        read(FORMS["gzip"])
