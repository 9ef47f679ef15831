import dataclasses

import numpy as np
import pytest

from nli_layers.data.columns import Record
from nli_layers.data.overlap import count_among, row_hashes
from nli_layers.data.rows import Row
from nli_layers.data.splits import fold_numbers, hold_out
from nli_layers.errors import InputError
from nli_layers.tasks.summaries.reading import chat_row
from tests.shipped import READERS

PAIRS, CHATS = READERS["snli"], READERS["autosum"]


def test_bad_rows_stop_training_or_are_skipped_and_keep_their_place_in_prediction(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("premise,hypothesis,label\na,b,x\n,b,x\na,b,\na\nc,d,y\n")
    with pytest.raises(InputError, match=r"line 3: the premise is empty\..*3 here"):
        list(PAIRS.labelled(path, "train"))
    with pytest.raises(InputError, match="line 5"):
        list(PAIRS.unlabelled(path))
    lenient = dataclasses.replace(PAIRS, skip_bad_rows=True)
    assert [row.target for row in lenient.labelled(path, "train")] == ["x", "y"]
    assert [n for n, row in enumerate(lenient.unlabelled(path)) if row.fault] == [1, 3]


@pytest.mark.parametrize(
    ("fields", "question"),
    [
        ({"brand": "大众", "model": "朗逸", "question": "抖动"}, "大众 朗逸 抖动"),
        ({"brand": "", "title": "抖动", "content": "冷车时"}, "抖动 冷车时"),
        ({}, ""),
    ],
)
def test_brand_and_model_go_in_front_of_the_question(fields, question):
    assert chat_row(Record("", fields | {"answer": "换"})).texts == (question, "换")


ROWS = [Row((f"premise {n // 3}", f"hypothesis {n}")) for n in range(3000)]


def premises(rows):
    return {row.texts[0] for row in rows}


def test_held_out_rows_and_folds_share_no_premise_with_the_rest():
    folds = fold_numbers(ROWS, 3, seed=0)
    assert len({(row.texts[0], fold) for row, fold in zip(ROWS, folds, strict=True)}) == 1000
    train, dev = hold_out(ROWS)
    assert 210 < len(dev) < 390 and set(train + dev) == set(ROWS)
    assert not premises(train) & premises(dev)
    assert 210 < len(hold_out([Row(("", row.texts[1])) for row in ROWS])[1]) < 390
    assert list(map(len, hold_out(ROWS[2:4]))) == [1, 1]


@pytest.mark.parametrize("most", [5000, 90])
def test_no_training_row_becomes_a_dev_row_when_a_file_grows_or_is_shuffled(monkeypatch, most):
    monkeypatch.setattr("nli_layers.data.splits.MAX_HELD_OUT_ROWS", most)
    train, _ = hold_out(ROWS[:2900])
    _, dev = hold_out(ROWS[::-1])
    assert 90 <= len(dev) <= most and not set(train) & set(dev)


def test_deleting_rows_moves_no_other():
    assert hold_out(ROWS[3:])[1] == [row for row in hold_out(ROWS)[1] if row in ROWS[3:]]


def test_case_spacing_and_curly_quotes_do_not_hide_a_training_row():
    known = np.sort(row_hashes([Row(("It isn't.", "b")), *ROWS]))
    asked = [Row(("it  ISN’T .", "B")), Row(("b", "It isn't.")), Row(("It isn't.b", "")), ROWS[5]]
    assert count_among(asked, known) == 2


@pytest.mark.parametrize(
    ("reader", "name", "split", "count"),
    [
        (PAIRS, "snli/test.jsonl.gz", "test", 10_000),
        (PAIRS, "formats/snli_1.0_dev_300.txt", "dev", 300),
        (CHATS, "automaster/dev.csv", "dev", 200),
        (CHATS, "samsum/test.json.gz", "test", 819),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_real_files_give_their_known_number_of_rows(shared, reader, name, split, count):
    assert len(list(reader.labelled(shared / name, split))) == count


def test_real_files_in_other_forms_give_the_same_text(shared):
    def texts(reader, name, split="test"):
        return [(row.texts, row.target) for row in reader.labelled(shared / name, split)]

    dev = texts(PAIRS, "snli/dev.jsonl.gz")
    assert texts(PAIRS, "formats/snli_1.0_dev_300.txt") == dev[:300]
    assert texts(PAIRS, "formats/snli_1.0_mini.zip", "dev")[:5] == dev[:5]
    assert (
        texts(CHATS, "formats/automaster_bom_index.csv")[0]
        == texts(CHATS, "automaster/train.csv")[0]
    )
