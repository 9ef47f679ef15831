import csv
import gzip
import io
import json
import logging
import sys
import types
import zipfile
from pathlib import Path

import hypothesis
import openpyxl
import pandas
import pyarrow.parquet
import pytest
from hypothesis import strategies

from nli_layers.data import files
from nli_layers.data.records import read_records
from nli_layers.errors import InputError
from nli_layers.tasks.pairs.reading import PAIR_COLUMNS, TEXT_COLUMNS
from nli_layers.tasks.summaries.reading import CHAT_COLUMNS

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


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append([int(cell) if str(cell).isdecimal() else cell for cell in row])
    book.save(data)
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, columns=PAIR_COLUMNS, name="rows.TXT", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_records(path, columns, **options))

    return read


NAMES = {"info": {"features": {"label": {"names": ["neutral", "entailment", "contradiction"]}}}}
FORMS = {
    "json_lines": JSON_LINES,
    "json_lines_from_notepad": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "json_number": JSON_LINES.replace('"12"', "12"),
    "json_array": json.dumps(OBJECTS, indent=2),
    "json_wrapped": json.dumps({"version": [{"a": 1}], "data": OBJECTS}, indent=2),
    "json_wrapped_on_one_line": json.dumps({"data": OBJECTS}),
    "json_wrapped_with_a_row_to_a_line": '{"data": [\n'
    + ",\n".join(map(json.dumps, OBJECTS))
    + "]}",
    "json_by_split": json.dumps({"train": OBJECTS[:1], "test": OBJECTS}),
    "json_from_pandas": pandas.DataFrame(OBJECTS).to_json(),
    "json_with_columns_in_other_orders": json.dumps(
        {
            name: dict(sorted(enumerate(cells), reverse=name != "premise"))
            for name, *cells in zip(HEADER, *ROWS, strict=True)
        }
    ),
    **{
        f"json_from_pandas_by_{orient}": pandas.DataFrame(OBJECTS).to_json(orient=orient)
        for orient in ("index", "split", "table")
    },
    "fever": table([["evidence", "claim", "label"], *ROWS]),
    "fact_checking": table([["context", "document", "claim", "label"], *(["", *x] for x in ROWS)]),
    "qnli": table([["sentence", "question", "label"], *ROWS]),
    "qqp": table([["question1", "question2", "is_duplicate"], *ROWS]),
    "workbook": workbook(notes=[["Read me"]], pairs=[["My pairs"], [], HEADER, *ROWS]),
    "workbook_by_split": workbook(Train=[HEADER, ROWS[0]], Test=[HEADER, *ROWS]),
    "workbook_in_a_zip": zipped({"rows.xlsx": workbook(pairs=[HEADER, *ROWS])}),
    "sick": table([["sentence_A", "sentence_B", "entailment_judgment"], *ROWS], delimiter="\t"),
    "wanli": table([["premise", "hypothesis", "gold"], *ROWS]),
    "anli": table([["context", "hypothesis", "label"], *ROWS]),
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


def test_evidence_may_be_a_list_of_texts(read):
    rows = [{"claim": "c", "evidence": ["a", "b"]}, {"claim": "c", "evidence": [[1, "Page"]]}]
    texts, ids = read(json.dumps(rows))
    assert (
        texts.fields == {"premise": "a\nb", "hypothesis": "c"} and "other than texts" in ids.fault
    )


def test_a_premise_that_only_looks_like_a_list_of_texts_stays_as_it_is(read):
    premises = ['[{"age": 3}]', '["Stop," she said.]']
    found = read(table([HEADER[:2], *([premise, "h"] for premise in premises)]))
    assert [record.fields["premise"] for record in found] == premises


def test_a_question_is_a_hypothesis_only_in_qnli(read):
    with pytest.raises(InputError, match="no hypothesis column"):
        read("context,question,answer\na,b,c\n")


def test_a_column_that_lacks_an_index_shifts_no_other_row(read):
    found = read('{"premise": {"0": "a", "1": "b"}, "hypothesis": {"1": "B", "2": "C"}}')
    assert [tuple(record.fields.values()) for record in found] == [("a", ""), ("b", "B"), ("", "C")]


def test_a_merged_cell_belongs_to_each_of_its_rows_and_a_merged_title_is_no_header(read):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in (["Title"], HEADER[:2], ["p", "a"], [None, "b"], [None, "c"], [None, "d"]):
        book.active.append(row)
    for cells in ("A1:B1", "A3:A5"):
        book.active.merge_cells(cells)
    book.save(data)
    assert [record.fields["premise"] for record in read(data.getvalue())] == ["p", "p", "p", ""]


@pytest.mark.parametrize("bad", [b"A caf\xe9 is open.", "车".encode()[:2]])
@pytest.mark.parametrize("good", ["It isn’t here.", "一个男人在弹吉他。", "Собака бежит."])
@pytest.mark.parametrize("rows", [1, 30, 3000])
def test_one_bad_byte_in_utf8_is_named_by_its_line(read, bad, good, rows):
    with pytest.raises(InputError, match=f"line {rows + 2}: cannot read it as utf-8: byte 0xe"):
        read(table([HEADER[:2], *[[good, "a"]] * rows]).encode() + bad + b",a\n")


def parts(kind, **named):
    """Each part has its name as its premise, under the given header."""
    rows = {name: [header, [name, "b", "x"]] for name, header in named.items()}
    if kind == "sheet":
        return workbook(**rows)
    if kind == "list":
        return json.dumps({name: [dict(zip(*each, strict=True))] for name, each in rows.items()})
    return zipped({f"set/{name}.csv": table(each) for name, each in rows.items()})


each_kind_of_part = pytest.mark.parametrize("kind", ["sheet", "list", "file"])
LABELLED, UNUSUAL = PAIR_COLUMNS.requiring("label"), ["premise", "hypothesis", "verdict"]


@each_kind_of_part
@pytest.mark.parametrize(
    ("train", "test"), [("train", "test"), ("TrainSet", "holdout"), ("训练集", "Testing")]
)
def test_a_part_is_chosen_by_its_name_before_its_columns(read, caplog, kind, train, test):
    with caplog.at_level(logging.INFO):
        [record] = read(parts(kind, **{train: HEADER, test: HEADER}), LABELLED)
    assert record.fields["premise"] == test and f"read from its {kind} {test}" in caplog.text
    with pytest.raises(InputError, match=f"{test}.*no label column"):
        [record] = read(parts(kind, **{train: HEADER, test: UNUSUAL}), LABELLED)
        raise InputError(f"{record.location}: {record.fault}")


@each_kind_of_part
def test_training_rows_are_scored_only_if_the_file_itself_is_named_for_them(read, kind):
    content = parts(kind, train=HEADER)
    for split in ("dev", "test"):
        with pytest.raises(InputError, match=f"only {kind}, train, is named for training"):
            read(content, split=split)
    assert read(content, split="input") and read(content, name="train.bin")
    with pytest.raises(InputError, match=f"which {kind} holds the test rows"):
        read(parts(kind, train_test=HEADER, dev=HEADER))


REVIEWS = ["Looks nice, but it broke", '"Great", they said', "Mind, body, and soul", "好看,不错"]


@pytest.mark.parametrize("column", [None, "1"])
@pytest.mark.parametrize("lines", [REVIEWS, REVIEWS[:2], ["Great product", "It costs\t1,000"]])
def test_each_line_of_a_text_file_is_one_whole_text(read, lines, column):
    found = read("\r\n\r\n".join(lines), TEXT_COLUMNS.renamed({"text": column}))
    assert [record.fields["text"] for record in found] == lines


@pytest.mark.parametrize("content", ["text\nNice, really\n", 'Title\nid,text\n1,"Nice, really"\n'])
def test_a_text_file_may_still_be_a_table(read, content):
    assert [record.fields for record in read(content, TEXT_COLUMNS)] == [{"text": "Nice, really"}]
    with pytest.raises(InputError, match="no text column"):
        read(content.replace("text", "id,comment"), TEXT_COLUMNS)


def test_a_chats_own_lines_get_no_advice_that_would_make_each_a_row(read):
    with pytest.raises(InputError, match="a row for each whole answer") as error:
        read("02/01/2027, 10:01 - 车主: 抖动\n02/01/2027, 10:02 - 技师: 换火花塞。\n", CHAT_COLUMNS)
    assert "answer_column" not in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
def test_chinese_is_read_in_the_encodings_that_excel_saves(read, encoding):
    [record] = read("前提,假设\n一个男人在弹吉他。,有人在演奏音乐。\n".encode(encoding))
    assert record.fields == {"premise": "一个男人在弹吉他。", "hypothesis": "有人在演奏音乐。"}


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1252", ["The cat’s bowl isn’t full.", "It isn’t."]),
        ("big5", ["一個女人在看報紙。", "有人在讀書。"]),
        ("cp932", ["犬が①番に走っている。", "動物が動く。"]),
        ("cp949", ["개가 공원에서 달린다.", "동물이 움직인다."]),
        ("cp1251", ["Собака бежит.", "Животное движется."]),
    ],
)
def test_a_code_page_is_found_among_plain_rows_and_is_named(read, caplog, encoding, texts):
    rows = [HEADER[:2], *[["A girl reads.", "Someone is outside."]] * 50, texts]
    with caplog.at_level(logging.INFO):
        read(table(rows))
        assert not caplog.text
        assert list(read(table(rows).encode(encoding))[-1].fields.values()) == texts
    assert "rows.TXT is not UTF-8" in caplog.text


def test_real_rows_with_words_apostrophes_are_read_as_they_were_saved(read, shared):
    lines = gzip.decompress((shared / "snli/train.jsonl.gz").read_bytes()).splitlines()[:5000]
    rows = [[json.loads(line)[key].replace("'", "’").strip() for key in HEADER] for line in lines]
    for start in range(0, len(rows), 50):
        found = read(table([HEADER, *rows[start : start + 50]]).encode("cp1252"))
        assert [list(record.fields.values()) for record in found] == rows[start : start + 50]


@pytest.mark.parametrize("text", ["me two😜", "Gali?\xadlee", "°C ±½ ×÷", "\x1b[0m\x07é"])
def test_utf8_is_never_taken_for_another_encoding(read, text):
    assert read(f"premise,hypothesis\n{text},a")[0].fields["premise"] == text


def test_a_named_encoding_is_used(read):
    [record] = read("premise,hypothesis\nДа,Нет\n".encode("cp1251"), encoding="cp1251")
    assert record.fields["premise"] == "Да"


def test_unquoted_tsv_keeps_its_quotes(read):
    found = read('premise\thypothesis\n"Open sign\tA\n"Hi," he says\tB\n')
    assert [record.fields["premise"] for record in found] == ['"Open sign', '"Hi," he says']


STRAY = [['"Wait', "a", "x"], ["b", "c", "y"], ["d", "e", "x"], ["f", "g", "y"]]


def unquoted(rows, delimiter):
    return "".join(delimiter.join(row) + "\n" for row in [HEADER, *rows])


@pytest.mark.parametrize("row", range(4))
@pytest.mark.parametrize("column", range(3))
def test_two_stray_quotes_swallow_nothing_wherever_they_stand(read, row, column):
    rows = [list(cells) for cells in STRAY]
    rows[row][column] += '"'
    expected = [dict(zip(HEADER, cells, strict=True)) for cells in rows]
    if (row, column) == (0, 0):
        expected[0]["premise"] = "Wait"
    assert [record.fields for record in read(unquoted(rows, "\t"))] == expected
    first, *rest = read(unquoted(rows, ","))
    assert [record.fields for record in rest] == expected[1:]
    assert first.fields == expected[0] if (row, column) == (0, 0) else "quote" in first.fault


def test_stray_quotes_swallow_no_rows_that_were_typed_with_spaces(read):
    found = read('premise,hypothesis,label\n"Wait, a, x\nb, c, y\nd", e, x\n')
    assert [record.fields.get("hypothesis") for record in found] == [None, "c", "e"]


@pytest.mark.parametrize("later", ["h,i,x", '"h, j",i,x'])
def test_after_an_unclosed_quote_the_next_line_is_a_row(read, later):
    found = read(unquoted(STRAY, ",") + later + "\nk,l,y\n")
    assert [bool(record.fault) for record in found] == [True] + [False] * 5
    assert found[-1].location.endswith("line 7") and found[-1].fields["premise"] == "k"


@pytest.mark.parametrize(
    "chats",
    [["A: hi, Bob\nB: hello"], ["甲：你好,在吗\n乙：在", "甲：早\n乙：早", "甲：好\n乙：好"]],
    ids=["prose", "among other chats"],
)
def test_a_cell_of_several_lines_stays_whole_though_its_commas_could_part_rows(read, chats):
    found = read(table([["dialogue", "summary"], *([chat, "s"] for chat in chats)]), CHAT_COLUMNS)
    assert [record.fields["answer"] for record in found] == chats


@hypothesis.settings(max_examples=200)
@hypothesis.given(
    strategies.lists(strategies.lists(strategies.sampled_from(["a", '"', ", ", "\n", " b"]))),
    strategies.sampled_from(",;\t"),
)
def test_what_a_csv_writer_wrote_is_read_back(read, pieces, delimiter):
    rows = [["".join(each), "h", "".join(each[::-1])] for each in pieces]
    found = read(table([HEADER, *rows], delimiter=delimiter))
    assert [list(r.fields.values()) for r in found] == [[x.strip() for x in row] for row in rows]


NUMBERED = [[number, *row] for number, row in enumerate(ROWS, start=1)]
BY_POSITION = {
    "csv": table(NUMBERED),
    "tsv": table(NUMBERED, delimiter="\t"),
    "semicolons": table(NUMBERED, delimiter=";"),
    "workbook": workbook(pairs=NUMBERED),
    "with_a_usual_header": table([["Title"], ["", *HEADER], *NUMBERED]),
    "with_an_unusual_header": table([["no", "q1", "q2", "same"], *NUMBERED]),
    "with_pandas_header": table([["", 0, 1, 2, 3, 4], *(["", "", *row] for row in NUMBERED)]),
}


@pytest.mark.parametrize("form", BY_POSITION)
def test_a_number_is_a_columns_position_unless_the_header_has_it(read, form):
    columns = PAIR_COLUMNS.renamed({"premise": "2", "hypothesis": "3", "label": "4"})
    assert [record.fields for record in read(BY_POSITION[form], columns)] == OBJECTS


@pytest.mark.parametrize(
    "labels", [("gold", "silver", "tin"), ("none", "1", "0"), ("class", "a", "b")]
)
def test_a_first_row_of_sentences_is_no_header_whatever_its_label(read, labels):
    rows = [["The ring is yellow.", "What metal?", label] for label in labels]
    assert len(read(table(rows), PAIR_COLUMNS.renamed({"premise": "1", "hypothesis": "2"}))) == 3


def test_a_first_row_that_may_be_a_header_or_a_row_is_refused(read):
    with pytest.raises(InputError, match="line 1: cannot tell whether this is a header or a row"):
        read(
            "ring,metal,gold\ncup,metal,tin\n",
            PAIR_COLUMNS.renamed({"premise": "1", "hypothesis": "2"}),
        )


def test_without_a_header_the_delimiter_must_give_the_wanted_columns(read):
    [record] = read("a; b,c,d\n", PAIR_COLUMNS.renamed({"premise": "1", "hypothesis": "3"}))
    assert record.fields == {"premise": "a; b", "hypothesis": "d"}


def test_a_first_row_that_holds_the_chosen_numbers_is_no_header(read):
    columns = PAIR_COLUMNS.renamed({"premise": "1", "hypothesis": "2"})
    assert [r.fields["hypothesis"] for r in read("1\tone\t2\n2\ttwo\t1\n", columns)] == [
        "one",
        "two",
    ]
    with pytest.raises(InputError, match=r"no column 0\. They count from 1 to 3"):
        read("0\tone\t1\n", PAIR_COLUMNS.renamed({"premise": "0", "hypothesis": "1"}))


@pytest.mark.parametrize(
    ("columns", "content", "flags"),
    [
        (
            PAIR_COLUMNS.requiring("label"),
            "7\t怎么换轮胎\t轮胎如何更换\t1\n",
            "`premise_column=2` `hypothesis_column=3` `label_column=4`",
        ),
        (
            CHAT_COLUMNS.requiring("summary"),
            "保养\t先换机油,再换滤芯。\n异响\t先查皮带,再查轴承。\n",
            "`answer_column=2` `summary_column=1`",
        ),
    ],
)
def test_a_file_without_a_header_is_told_its_flags(read, columns, content, flags):
    with pytest.raises(InputError, match=f"seems to be no header.*{flags}"):
        read(content, columns)


MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "打不着火。\n怎么办？"},
    {"role": "assistant", "content": "换电瓶。"},
]
TURNS = {
    "messages": json.dumps({"id": 1, "messages": MESSAGES}),
    "parquet": parquet([{"messages": MESSAGES}]),
    "pandas": pandas.DataFrame({"messages": [MESSAGES]}).to_csv(),
    "json_in_a_cell": table([["messages"], [json.dumps([x | {"name": None} for x in MESSAGES])]]),
}


@pytest.mark.parametrize("form", TURNS)
def test_each_message_keeps_its_speaker(read, form):
    [record] = read(TURNS[form], CHAT_COLUMNS)
    assert record.fields["answer"] == "user:\x1f打不着火。\n怎么办？\nassistant:\x1f换电瓶。"


def test_each_string_of_a_list_is_one_line(read):
    [record] = read(
        json.dumps({"dialogue": ["车主说：打不着。|怎么办？", "技师说：换。"]}), CHAT_COLUMNS
    )
    assert record.fields["answer"] == "车主说：打不着。 怎么办？\n技师说：换。"


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", types.SimpleNamespace(buffer=io.BytesIO(FORMS["gzip"])))
    found = list(read_records(Path("-"), PAIR_COLUMNS))
    assert [record.fields for record in found] == OBJECTS
    assert found[0].location == "standard input, line 1"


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
        (JSON_LINES + '{"premise": "a", "hypothesis": ["b"]}', 4, "is a list, not text"),
        (JSON_LINES + "[" * 100_000, 4, "nested too deeply"),
        (JSON_LINES + json.dumps(OBJECTS[0] | {"label": "x" * 1_000_001}), 4, "1,000,000"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_row_has_its_line_and_cause(read, content, line, fault):
    *good, bad = read(content)
    assert [record.fields for record in good] == OBJECTS
    assert bad.location.endswith(f"rows.TXT, line {line}") and fault in bad.fault


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("```json\n" + JSON_LINES, "text that stands before the JSON"),
        ("title\nfirst,hypothesis\na,b\n", "line 2: no premise column.*`premise_column`"),
        ("premise,Premise,hypothesis\na,b,c\n", "two columns"),
        ('[\n{"premise": "a",', "line 2: not valid JSON"),
        (FORMS["gzip"][:-20], "cut off"),
        (FORMS["parquet"][:-20], "not a whole Parquet file"),
        (zipped({"[Content_Types].xml": ""}), "cannot read it as a workbook"),
        (workbook(a=[HEADER, *ROWS], b=[HEADER]), "which sheet holds the test rows: a, b"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_an_archive_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="more than 100 bytes"):
        read(FORMS["gzip"])


@pytest.mark.parametrize("blank", ["\n", "  \n", "\r\n" * 3])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_blank_lines_are_no_rows_and_cast_no_doubt_on_the_quotes(blank, delimiter, tmp_path):
    top, rest = (table(rows, delimiter=delimiter) for rows in ([HEADER, ROWS[0]], [ROWS[2]]))
    (path := tmp_path / "rows").write_bytes((top + blank + rest + blank).encode())
    records = list(read_records(path, PAIR_COLUMNS, "test"))
    assert [record.fields for record in records] == [OBJECTS[0], OBJECTS[2]]
