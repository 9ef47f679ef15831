import csv
import json

import pytest

from nli_layers.data.results import json_line, write_csv, write_json_lines


def test_a_formula_stays_text_in_csv_and_a_number_stays_a_number(tmp_path):
    write_csv(tmp_path / "out.csv", [{"text": "=1+1", "score": -2.5}, {"text": 'a,"b"\n换'}])
    with open(tmp_path / "out.csv", encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [["text", "score"], ["'=1+1", "-2.5"], ['a,"b"\n换', ""]]


def test_a_json_line_holds_no_control_characters():
    result = {"id": "\x1b[2J\x9b\u2028换"}
    assert json_line(result).isprintable() and "换" in json_line(result)
    assert json.loads(json_line(result)) == result


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def results():
        yield {"id": 1}
        raise OSError("No space left on device")

    (tmp_path / "out.jsonl").write_text("old")
    with pytest.raises(OSError, match="No space"):
        write_json_lines(tmp_path / "out.jsonl", results())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
