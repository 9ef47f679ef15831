import gzip

import numpy as np
import pytest
import tensorflow as tf

from nli_layers.data.vectors import WordPieces, read_word_vectors
from nli_layers.errors import InputError
from nli_layers.text.tokenizers import make_tokenizer
from tests.manual import ROOT

GLOVE = "Dog 9 9\n. . . 5 5\ndog 1 2\nat\u00a0x 6 6\nParis 3 4\nPARIS 8 8\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE.encode()),
        ("fasttext.vec", ("6 2\n" + GLOVE.replace("\n", " \r\n")).encode("utf-8-sig")),
        ("glove.txt.GZ", gzip.compress(GLOVE.encode())),
    ],
    ids=["glove", "fasttext", "gzip"],
)
def test_word_vectors(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    vectors = read_word_vectors(tmp_path / name, {"dog", "paris", ".", "at", "cat"})
    assert {word: list(v) for word, v in vectors.items()} == {"dog": [1, 2], "paris": [3, 4]}


def test_a_short_line_is_refused(tmp_path):
    (tmp_path / "glove.txt").write_text("dog 1 2\ncat 1")
    with pytest.raises(InputError, match="line 2: expected a word and 2 numbers"):
        read_word_vectors(tmp_path / "glove.txt", {"dog"})


def test_word_pieces_split_as_the_encoders_own_tokeniser_does():
    import keras_hub

    preset = "hf://sentence-transformers/all-MiniLM-L6-v2"
    try:
        pretrained = WordPieces.load(preset)
    except InputError as error:
        if "over the network" in str(error):
            pytest.skip(f"the model cannot be downloaded: {error}")
        raise
    table = pretrained.scaled()
    assert table.shape == (30522, 384)
    np.testing.assert_allclose(np.linalg.norm(table, axis=1), 8, rtol=1e-4)
    vocabulary = pretrained.vocabulary
    lines = (ROOT / "apps/samples/snli_train.jsonl").read_text("utf-8").splitlines()
    lines = [line for line in lines if line.isascii()]
    ours = vocabulary.ids(make_tokenizer(pretrained.tokenizer, vocabulary)(tf.constant(lines)))
    assert ours.to_list() == keras_hub.tokenizers.Tokenizer.from_preset(preset)(lines)
    theirs = keras_hub.models.Backbone.from_preset(preset).token_embedding.get_weights()[0]
    assert np.array_equal(pretrained.table, theirs)
    assert pretrained.tokenizer == "uncased_word_pieces"  # It reads curly quotes as straight ones.
