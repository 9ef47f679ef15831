import pytest
import tensorflow as tf

from nli_layers.text.sentence_breaks import split_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["It costs $4.2 billion.", 'He said "no!"', "Why?", "it is (so they say.)", "End"],
        ["Dr. J. K. Smith left the U.S. on Jan. 3, e.g. by flight No. 5.", "Mr. Li did not."],
        ["It is on example.com.", "No.", "It is not."],
        ["猫在睡觉。", "“真的吗？”", "是的！"],
        [],
    ],
)
def test_sentences_come_back_as_they_were_written(sentences):
    found = split_sentences(tf.constant("  ".join(sentences))).numpy()
    assert [sentence.decode() for sentence in found] == sentences


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_line_is_a_sentence_unless_the_next_goes_on_with_it(newline):
    text = "Returns\n\n- No refunds\n1. Keep the\nreceipt.\n2. Come back".replace("\n", newline)
    assert [sentence.decode() for sentence in split_sentences(tf.constant(text)).numpy()] == [
        "Returns",
        "- No refunds",
        f"1. Keep the{newline}receipt.",
        "2. Come back",
    ]
