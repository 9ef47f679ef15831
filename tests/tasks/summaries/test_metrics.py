import pytest
from rouge_score.rouge_scorer import RougeScorer

from nli_layers.data.rows import Row
from nli_layers.tasks.summaries.metrics import (
    SummaryScorer,
    baseline_summaries,
    competition_scores,
    overlap_scores,
)
from nli_layers.tasks.summaries.reading import chat_reader
from tests.tasks.summaries.reading import FORM, form


def test_the_competition_score_is_rouge_l_over_characters():
    # The longest common subsequence is 换油，: case and marks count, and spaces do not.
    precision, recall = 3 / 4, 3 / 6
    expected = 100 * 2.44 * precision * recall / (recall + 1.44 * precision)
    assert competition_scores(["换 油，a", ""], ["更换机油，A", "换"]) == pytest.approx(
        [expected, 0]
    )


def test_rouge_counts_chinese_characters():
    scores = overlap_scores(["更换机油", "Да нет"], ["更换火花塞", "да нет"])
    assert scores["rouge_1"] == pytest.approx(100 * (4 / 9 + 1) / 2)
    assert scores["rouge_2"] == pytest.approx(100 * (2 / 7 + 1) / 2)


@pytest.mark.parametrize(
    ("summary", "reference", "expected"),
    [
        ("bán má", "bàn mà", 0),
        ("thay dầu máy", "thay dấu máy", 200 / 3),
        ("ＡＢＳ １２", "ＡＢＳ １２", 100),
        ("ＡＢＳ灯", "abs灯", 100),
        ("ｶﾞｽ", "ガス", 100),
        ("ร้านปิด", "ร้านเปิด", 100 * 10 / 11),
        ("किताब", "कुतुब", 0),
        ("Straße ÉTÉ", "strasse e\u0301te\u0301", 100),
    ],
)
def test_rouge_tells_words_apart_in_any_script(summary, reference, expected):
    assert overlap_scores([summary], [reference])["rouge_1"] == pytest.approx(expected)


def test_rouge_on_english_is_the_usual_stemmed_one():
    summary, reference = "Tom's running to meetings at 5.", "Tom runs to the meeting."
    usual = RougeScorer(["rouge2"], use_stemmer=True).score(reference, summary)["rouge2"].fmeasure
    assert overlap_scores([summary], [reference])["rouge_2"] == pytest.approx(100 * usual)


def test_baselines_take_the_technicians_turns_or_the_models_fallback():
    chat = "技师说：一|车主说：很长很长的话|技师说：[语音][语音]二二|技师说：三三三|技师说：四四"
    rows = [Row(("抖", answer)) for answer in (chat, "技师说：" + "长" * 90, "车主说：嗯")]
    assert baseline_summaries(rows, FORM, 64) == {
        "longest_turn": ["三三三", "长" * 80, "车主问：抖。"],
        "three_longest_turns": ["二二 三三三 四四", "长" * 90, "车主问：抖。"],
        "first_three_turns": ["一 二二 三三三", "长" * 90, "车主问：抖。"],
    }


def test_numbers_repetition_and_the_cost_of_cutting():
    rows = [Row(("", "换5W-30机油4L"), "5W-30机油4L")]
    scorer = SummaryScorer(form(answer_characters=7), 64)
    scorer.add(rows, [{"summary": "5W-30 6L 7L 好好好好好"}])
    metrics = scorer.metrics()
    assert metrics["digit_tokens_kept"] == 1 / 2
    assert metrics["invented_numbers"] == pytest.approx(2 / 3)
    assert metrics["repetition"] == 1 / 5
    assert metrics["reference_bigrams"] == {"whole": 1, "cut": 1 / 3}


@pytest.mark.parametrize(
    ("name", "rule", "score", "known"),
    [
        ("automaster/dev.csv", "longest_turn", "competition_score", 28.4),
        ("samsum/test.json.gz", "three_longest_turns", "rouge_1", 32.3),
    ],
)
def test_baselines_reach_their_known_scores(shared, name, rule, score, known):
    rows = chat_reader().labelled(shared / name, "test")
    rows = list(rows)
    summaries = baseline_summaries(rows, FORM, 120)[rule]
    assert overlap_scores(summaries, [r.target for r in rows])[score] == pytest.approx(
        known, abs=0.1
    )
