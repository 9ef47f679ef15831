import json
import os
import re
import threading
import tracemalloc
from pathlib import Path

import pyarrow.parquet
import pytest

from nli_layers.data import files
from nli_layers.data.rows import Spool
from nli_layers.tasks import PairClassifier
from tests.manual import ROOT
from tests.shipped import READERS, sample

STORED = ROOT / "tests/serving/stored"


@pytest.mark.parametrize("app", ["snli", "autosum"])
def test_small_chunks_give_the_same_figures_and_order(app, command, monkeypatch):
    def run():
        model, data = f"--model={STORED}/{app}_format_1", sample(app, "dev")
        command(app, "evaluate", model, f"--test_data={data}", "--output=figures.json")
        figures = json.loads(
            Path("figures.json").read_text(), parse_float=lambda x: round(float(x), 4)
        )
        lines = command(app, "predict", model, f"--input={data}").out.splitlines()
        return figures, [
            json.loads(line, parse_float=lambda x: round(float(x), 3)) for line in lines
        ]

    whole = run()
    monkeypatch.setattr("nli_layers.data.rows.CHUNK_ITEMS", 4)
    assert run() == whole


@pytest.mark.parametrize("arguments", [("predict", "--input"), ("evaluate", "--test_data")])
def test_a_long_job_counts_its_rows_on_standard_error(arguments, command, monkeypatch):
    monkeypatch.setattr("nli_layers.serving.batching.SECONDS_PER_LINE", 0)
    monkeypatch.setattr("nli_layers.data.rows.CHUNK_ITEMS", 3)
    monkeypatch.setattr(PairClassifier, "batch_size", 2)
    Path("rows.csv").write_text("premise,hypothesis,label\n" + "a,b,neutral\n" * 7)
    output, errors = command("snli", *arguments, "rows.csv", f"--model={STORED}/snli_format_1")
    assert re.findall(r"(\d) of 7 rows, about", errors) == list("2356")
    assert "about" not in output


def test_a_bad_last_row_stops_predict_before_it_writes(command, monkeypatch):
    monkeypatch.setattr("nli_layers.data.rows.CHUNK_ITEMS", 1)
    Path("rows.csv").write_text("premise,hypothesis\na,b\nc,d\ncut off")
    output, errors = command("snli", "predict", "--input=rows.csv", status=1)
    assert not output and "line 4" in errors


@pytest.mark.parametrize("form", ["jsonl", "tsv", "parquet"])
def test_reading_takes_far_less_memory_than_the_rows(form, tmp_path, monkeypatch):
    monkeypatch.setattr("nli_layers.data.rows.CHUNK_ITEMS", 100)
    monkeypatch.setattr(files, "BLOCK_BYTES", 2**16)
    rows = [{"premise": f"{n} " + "a" * 500, "hypothesis": "b"} for n in range(40_000)]
    path = tmp_path / "rows"
    if form == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif form == "tsv":
        path.write_text("\n".join(map("\t".join, [rows[0], *(row.values() for row in rows)])))
    else:
        path.write_text("\n".join(map(json.dumps, rows)))
    tracemalloc.start()
    count = sum(1 for _ in Spool(READERS["snli"].unlabelled(path)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == len(rows) and peak < 8e6


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
def test_the_encoding_is_found_however_late_it_shows(encoding, tmp_path):
    text = "premise,hypothesis\n" + "a,b\n" * 99_999 + "一个男人在弹吉他。,有人在演奏音乐。\n" * 9
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[text.encode(encoding)], daemon=True).start()
    *_, last = READERS["snli"].unlabelled(pipe)
    assert last.texts == ("一个男人在弹吉他。", "有人在演奏音乐。")
