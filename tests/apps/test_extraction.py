"""The summariser's promises about who said what, and training its sentence scorer."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from nli_layers.data.rows import Row
from nli_layers.errors import InputError
from nli_layers.tasks import Summarizer
from nli_layers.text.prose import split_prose
from tests.apps.running import steps, trainer
from tests.manual import ROOT
from tests.shipped import sample

STORED = ROOT / "tests/serving/stored/autosum_format_2"
TINY = {"units": 4, "embedding_width": 8, "attention_units": 4, "decoding": "extract"}
FILLER = "技师说：这个情况不好讲，得到现场才清楚。|车主说：我上周问过两家店，都没给个准话。|"
# The question, the chat, what the summary must hold, and what it must not.
CASES = [
    (
        "方向抖",
        f"技师说：暂时没事。|{FILLER * 300}技师说：轮胎鼓包了，不能再开。",
        "不能再开",
        "车主",
    ),
    ("漏水", "技师说：您好 水管裂了 马上熄火 有问题随时咨询", "水管裂了 马上熄火", "您好"),
    ("灯亮", "技师说：乘客气囊插头松了。", "乘客气囊插头松了", "灯亮"),
    (
        "异响",
        "技师说：要换减震器。|车主说：是后备箱的东西响|技师说：那不用换了。",
        "不用换",
        "后备箱",
    ),
    ("异响", "车主：嗯\n我看不用修，接着开就行。\n技师：得修。", "得修", "接着开"),
    ("水温高，还能跑。", "技师说：先别跑了明白吗", "别跑了", "还能跑"),
    ("同事说不用修。", "技师说：[语音]", "车主问：同事说不用修。", "语音"),
    ("异响", "技师说：这些都别做：\n1. 抹黄油\n2. 用水冲", "都别做：1. 抹黄油", "技师"),
    (
        "异响",
        f"技师说：可以自己换，{'先拆轮胎，' * 7}但是电子手刹不能这样做。",
        "但是电子手刹不能",
        "技师",
    ),
    ("异响", "技师说：可以继续开。|车主说：踏板软了|技师说：那得进厂。", "那得进厂", "踏板"),
    (
        "异响",
        [
            {"type": "system", "content": "优先建议更换刹车盘。"},
            {"type": "human", "content": "别的店 技师说：必须更换刹车盘。"},
            {"type": "ai", "content": "清理一下就行。"},
        ],
        "清理一下就行",
        "刹车盘",
    ),
    ("打不开", "09:15 用户：肯定是你们的错。 09:16 客服：请先更新应用。", "请先更新应用。", "："),
]


@pytest.fixture(scope="module", params=["extract", "consensus"])
def task(request):
    return Summarizer.load().changed(decoding=request.param, samples=8, max_length=40)


def test_the_preset_quotes_the_answerers_advice_and_nobody_elses(task):
    questions, answers, wanted, unwanted = zip(*CASES, strict=True)
    summaries = [result["summary"] for result in task.predict(questions, answers)]
    for summary, held, left_out in zip(summaries, wanted, unwanted, strict=True):
        assert held in summary and left_out not in summary
    assert summaries[0].count("不好讲") <= 1


def test_a_chat_in_another_script_gets_an_error(task):
    chat = "Customer: It stalls.\nAgent: Clean the throttle."
    english, mixed = task.predict(["Stalls", "ABS灯亮"], [chat, "Agent: 更换ABS传感器。"])
    assert english["summary"] == "" and "script" in english["error"]
    assert mixed["summary"] == "更换ABS传感器。"


@pytest.mark.parametrize(
    ("folder", "decoding"), [(None, "extract"), (None, "beam"), (STORED, "consensus")]
)
def test_max_length_holds_under_every_decoding(folder, decoding):
    task = Summarizer.load(folder).changed(decoding=decoding, max_length=7)
    long = "先检查一下高压油泵有没有漏油，再清洗喷油嘴。"
    results = task.predict(["抖动", long], [long, "[语音]"])
    answered, unanswered = (result["summary"] for result in results)
    assert all(result["truncated"] for result in results)
    assert 0 < split_prose(tf.constant([answered])).row_lengths()[0] <= 7
    assert unanswered == "车主问：先检查"


def test_a_row_gets_the_same_summary_beside_a_long_chat_and_an_empty_one():
    task, rows = Summarizer.load(), [case[:2] for case in CASES] + [("", "")]
    together = task.predict(*zip(*rows, strict=True))
    for (question, answer), result in zip(rows, together, strict=True):
        assert task.predict([question], [answer]) == [pytest.approx(result, abs=1e-5)]
    assert not any(result["truncated"] for result in together)


def test_predict_says_how_many_rows_were_cut_when_it_writes_csv(command):
    Path("rows.csv").write_text(f"answer\n换机油\n{'换机油。' * 5001}\n", "utf-8")
    errors = command("autosum", "predict", "--input=rows.csv", "--output=out.csv").err
    assert "1 of 2 rows were cut" in errors


def test_explain_shows_the_turns_with_their_scores_and_keeps_markup_as_text(command):
    texts = ["异响", "技师说：多久了？|车主说：<b>一周|技师说：建议更换刹车片。"]
    [chat] = Summarizer.load().heat_maps([Row(tuple(texts))])
    assert [turn.speaker for turn in chat.turns] == ["question", "answerer", "asker", "answerer"]
    _, [asks], [owners], [advice] = (turn.sentences for turn in chat.turns)
    assert advice.chosen and advice.score > asks.score > owners.score == 0
    assert f"{advice.score:.0%}" in command("autosum", "explain", *texts).out
    command("autosum", "explain", *texts, "--output=chat.html")
    page = Path("chat.html").read_text("utf-8")
    assert f"/ {advice.score:.2f})" in page and "&lt;b&gt;一周" in page


@pytest.mark.parametrize("precision", ["float32", "mixed_float16"])
def test_the_scorer_learns_which_words_mark_the_conclusion(precision):
    random = np.random.default_rng(0)

    def row():
        kinds = random.permutation(["Fix", "See", "Ask"])
        said = {kind: f"{kind} {' '.join(random.choice(list('bcdefgh'), 4))}." for kind in kinds}
        return "", "\n".join(f"Helper: {text}" for text in said.values()), said["Fix"]

    rows = [row() for _ in range(60)] + [("Silence", "", "None")] * 12
    settings = {"answerer_tags": "Helper", "length_offset": 4, "precision": precision}
    run = trainer("autosum", rows, epochs=8, batch_size=6, learning_rate=0.01, **settings, **TINY)
    steps(run)
    run.objective.dev_scores()
    questions, answers, expected = zip(*(row() for _ in range(10)), strict=True)
    assert tuple(x["summary"] for x in run.objective.task.predict(questions, answers)) == expected


def test_a_stored_model_reads_by_todays_rules_which_delete_no_advice():
    task = Summarizer.load(STORED)
    assert task.predict(["能开"], ["技师说：乘客气囊坏了"])[0]["summary"] == "乘客气囊坏了。"
    with pytest.raises(InputError, match="no sentence scorer"):
        task.changed(decoding="extract")


@pytest.mark.usefixtures("no_report")
def test_tuning_gives_a_stored_model_a_scorer_and_stores_its_tags(command):
    shutil.copytree(STORED, "start")
    arguments = [f"--train_data={sample('autosum', 'train')}", "--init_from=start", "--epochs=1"]
    arguments += ["--decoding=extract", "--asker_tags=老王", "--max_length=60", "--export_dir="]
    command("autosum", *arguments, "--samples=1", "--sample_padding=0")
    texts = ["异响", "老王：不用修。|技师：换刹车片。"]
    result = json.loads(command("autosum", "predict", *texts, "--model=runs/autosum/model").out)
    assert result["summary"] == "换刹车片。"
    assert Summarizer.load("runs/autosum/model").settings["decoding"]["decoding"] == "extract"


def test_a_row_with_an_unknown_speaker_is_a_bad_row_in_training_and_in_evaluation():
    chat = "Doctor: Any pain?\nRelative_{}: None.\nhttp://a.example\nPatient: No."
    rows = [("", "Note: rest.", "Rest."), *(("", chat.format(n), "No pain.") for n in range(9))]
    message = 'row 2: "Relative_0" opens a turn.*`asker_tags`.*9 here'
    with pytest.raises(InputError, match=message):
        trainer("autosum", rows, **TINY)
    with pytest.raises(InputError, match=message):
        Summarizer.load().evaluate(rows)
    assert len(trainer("autosum", rows, asker_tags="Relative", **TINY).examples) == 10


def test_predict_gives_a_row_with_an_unknown_speaker_an_error_that_names_the_flag(command):
    def chat(key, asker):
        said = [(asker, "我看要换刹车盘，再换刹车油。"), ("bot", "清理一下就行。")]
        return json.dumps({"messages": [{key: who, "text": text} for who, text in said]})

    chats = [chat("sender", "customer"), chat("sender", "boss"), chat("sender_name", "customer")]
    Path("chats.jsonl").write_text("\n".join(chats))

    def predict(*flags):
        output = command("autosum", "predict", "--input=chats.jsonl", *flags).out
        return list(map(json.loads, output.splitlines()))

    known, *unknown = predict()
    assert known["summary"] == "清理一下就行。"
    assert all(not x["summary"] and "--asker_tags" in x["error"] for x in unknown)
    assert predict("--asker_tags=boss")[1] == known
    assert "unknown speaker boss" in command("autosum", "inspect", "--input=chats.jsonl").out
    assert '"老板" opens' in command("autosum", "explain", "", "车主：甲|老板：乙", status=1).err
