import dataclasses
import functools
import logging

import pytest

from nli_layers.data.chats import CHAT_COLUMNS, chat_row
from nli_layers.data.pairs import NLI_LABELS, PAIR_COLUMNS, find_labels, label_check, pair_row
from nli_layers.data.records import Record
from nli_layers.data.rows import Row, RowReader
from nli_layers.data.splits import fold_numbers, hold_out
from nli_layers.errors import InputError

PAIRS = RowReader(PAIR_COLUMNS, "label", pair_row)
CHATS = RowReader(CHAT_COLUMNS, "summary", chat_row)


@pytest.fixture
def labelled(tmp_path):
    def write(*labels):
        path = tmp_path / "train.csv"
        path.write_text("premise,hypothesis,label\n" + "".join(f"a,b,{x}\n" for x in labels))
        return [path]

    return write


def targets(rows):
    return [row.target for row in rows]


def test_rows_without_a_gold_label_are_dropped_and_counted(labelled, caplog):
    with caplog.at_level(logging.INFO):
        assert targets(PAIRS.labelled(labelled("-", "0", "-1", "1.0"), "train")) == ["0", "1"]
    assert "2 train rows; 2 without a gold label dropped" in caplog.text


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["ｎeutral", "CONTRADICTION", "entailment"], list(NLI_LABELS)),
        (
            ["not entailment", "not_entailment", "not_entailment", "Entailment"],
            ["entailment", "not_entailment"],
        ),
        (["Yes", "No", "yes", "Yes"], ["No", "Yes"]),
    ],
)
def test_labels_come_from_the_data(labelled, given, expected):
    rows = PAIRS.labelled(labelled(*given), "train")
    assert find_labels([row.target for row in rows]) == expected
    assert set(targets(PAIRS.checked(rows, label_check(expected)))) == set(expected)


def test_a_slip_beside_the_nli_labels_is_refused_with_its_line(labelled):
    rows = PAIRS.labelled(labelled(*NLI_LABELS, "entails"), "train")
    with pytest.raises(InputError, match=r'train\.csv, line 5: unknown label "entails"'):
        PAIRS.checked(rows, label_check(find_labels([row.target for row in rows])))


def test_numbers_are_named_by_the_user_and_never_guessed(labelled):
    with pytest.raises(InputError, match="--label_names"):
        PAIRS.labelled(labelled(2, 0), "test", label_check(NLI_LABELS))
    named = dataclasses.replace(PAIRS, to_row=functools.partial(pair_row, label_names=NLI_LABELS))
    assert targets(named.labelled(labelled(2, 0), "test")) == ["contradiction", "entailment"]


def test_a_frequent_minus_one_is_not_dropped_without_asking(labelled):
    paths = labelled(-1, 0, 1, -1, 0, 1)
    with pytest.raises(InputError, match="line 2 and 1 more: the label -1 may be a class"):
        PAIRS.labelled(paths, "train")
    to_row = functools.partial(pair_row, label_names=["-1", "0", "1"])
    named = dataclasses.replace(PAIRS, to_row=to_row)
    assert targets(named.labelled(paths, "train")) == ["-1", "0", "1"] * 2


def test_bad_rows_stop_training_or_are_skipped_and_keep_their_place_in_prediction(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("premise,hypothesis,label\na,b,x\n,b,x\na,b,\na\nc,d,y\n")
    with pytest.raises(InputError, match=r"line 3: the premise is empty\..*3 here"):
        PAIRS.labelled([path], "train")
    with pytest.raises(InputError, match="line 5"):
        list(PAIRS.unlabelled(path))
    lenient = dataclasses.replace(PAIRS, skip_bad_rows=True)
    assert targets(lenient.labelled([path], "train")) == ["x", "y"]
    assert [bool(row.fault) for row in lenient.unlabelled(path)] == [
        False,
        True,
        False,
        True,
        False,
    ]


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


def test_held_out_rows_share_no_premise_with_the_rest():
    rows = [Row((f"premise {n // 3}", f"hypothesis {n}")) for n in range(90)]
    folds = fold_numbers(rows, 3, seed=0)
    assert len({(row.texts[0], fold) for row, fold in zip(rows, folds, strict=True)}) == len(
        {row.texts[0] for row in rows}
    )
    train, dev = hold_out(rows, seed=0)
    assert len(dev) == 9 and set(train + dev) == set(rows)
    assert not {row.texts[0] for row in train} & {row.texts[0] for row in dev}
    assert len(hold_out([Row(("", f"answer {n}")) for n in range(90)], seed=0)[1]) == 9


@pytest.mark.parametrize(
    ("reader", "name", "split", "count"),
    [
        (PAIRS, "snli/test.jsonl.gz", "test", 9824),
        (PAIRS, "formats/snli_1.0_dev_300.txt", "dev", 296),
        (CHATS, "automaster/dev.csv", "dev", 200),
        (CHATS, "samsum/test.json.gz", "test", 819),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_real_files_give_their_known_number_of_rows(shared, reader, name, split, count):
    assert len(reader.labelled([shared / name], split)) == count


def test_real_files_in_other_forms_give_the_same_text(shared):
    def texts(reader, name, split="test"):
        return [(row.texts, row.target) for row in reader.labelled([shared / name], split)]

    dev = texts(PAIRS, "snli/dev.jsonl.gz")
    assert texts(PAIRS, "formats/snli_1.0_dev_300.txt") == dev[:296]
    assert texts(PAIRS, "formats/snli_1.0_mini.zip", "dev")[:5] == dev[:5]
    assert (
        texts(CHATS, "formats/automaster_bom_index.csv")[0]
        == texts(CHATS, "automaster/train.csv")[0]
    )
