"""The most awkward inputs within the stated limits, in a process whose memory is capped."""

import subprocess
import sys

import openpyxl
import pytest

from tests.manual import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and sets a limit")

# What `setup` has taken stays, and `work` gets one more gigabyte.
CAPPED = """
import pathlib, re, resource
{setup}
taken = int(re.search(r"VmData:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
resource.setrlimit(resource.RLIMIT_DATA, (1024 * taken + 2**30,) * 2)
{work}
"""


def printed(setup, work):
    script = CAPPED.format(setup=setup, work=work)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout.split()


def test_chats_with_many_short_sentences_and_a_long_one():
    setup = (
        "from nli_layers.tasks import Summarizer\n"
        "task = Summarizer.load(); task.predict(['抖'], ['换'])"
    )
    work = """
different = [chr(0x4E00 + n) for n in range(5000)]
for chat in (
    "。".join(different) + "。" + "换" * 9999,
    "|".join(different) + "|" + "换。" * 4999,
    "别做：" + "，".join(different) + "，" + "换" * 9990,
):
    print(all(result["summary"] for result in task.predict([chat] * 8, [chat] * 8)))
"""
    assert printed(setup, work) == ["True"] * 3


@pytest.mark.parametrize("model", ["apps/presets/snli", "tests/tasks/pairs/hugging_face/roberta"])
def test_a_premise_with_many_short_sentences_and_a_long_one(model):
    setup = (
        "from nli_layers.tasks import PairClassifier\n"
        f"task = PairClassifier.load('{model}'); task.predict(['a'], ['a'])"
    )
    work = """
long_word = "".join(map(str, range(12_000)))
premises = ["a! " * 16_000 + "a," * 25_000, "a " * 25_000 + long_word, "A dog."]
print(*(bool(result["label"]) for result in task.predict(premises, ["A dog."] * 3)))
"""
    assert printed(setup, work) == ["True"] * 3


@pytest.mark.parametrize("cell", ["AZ1048576", "XFD1048576"])
def test_a_workbook_with_a_far_cell(tmp_path, cell):
    book = openpyxl.Workbook()
    book.active.append(["text"])
    book.active[cell] = "x"
    book.save(tmp_path / "far.xlsx")
    setup = "from nli_layers.tasks.pairs.reading import text_reader"
    work = f"""
try:
    list(text_reader().unlabelled({str(tmp_path / "far.xlsx")!r}))
except ValueError as error:
    print(error)
"""
    assert f"row 1,048,576 and column {cell[:-7]}." in " ".join(printed(setup, work))
