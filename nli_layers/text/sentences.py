"""Tokens that are only read: lower-case words, or BERT's word pieces."""

from collections.abc import Callable

import tensorflow as tf
import tensorflow_text

from nli_layers.text.characters import WORD_CHARACTER, split_matches
from nli_layers.text.normalization import case_fold, nfkc
from nli_layers.text.vocabulary import Vocabulary

Tokenizer = Callable[[tf.Tensor], tf.RaggedTensor]


def _plain(text: tf.Tensor) -> tf.Tensor:
    """One spelling for what looks alike: no full-width forms, curly quotes or invisible marks."""
    text = nfkc(text)
    for pattern, rewrite in (("[‘’]", "'"), ("[“”]", '"'), (r"\p{Cf}", ""), (r"[\p{Z}\p{C}]", " ")):
        text = tf.strings.regex_replace(text, pattern, rewrite)
    return text


def split_words(text: tf.Tensor) -> tf.RaggedTensor:
    """Lower-case words with their contractions whole; marks and Chinese characters one by one."""
    text = tf.strings.lower(_plain(text), encoding="utf-8")
    return split_matches(text, rf"{WORD_CHARACTER}+(?:'{WORD_CHARACTER}+)*|[^ ]")


def word_piece_splitter(vocabulary: Vocabulary, lowercase: bool) -> Tokenizer:
    """BERT's tokeniser. As in BERT, lower-casing also strips accents."""
    bert = tensorflow_text.BertTokenizer(vocabulary.table, token_out_type=tf.string)

    def split(text: tf.Tensor) -> tf.RaggedTensor:
        text = _plain(text)
        if lowercase:
            decomposed = tensorflow_text.normalize_utf8(case_fold(text), "NFD")
            text = tf.strings.regex_replace(decomposed, r"\p{Mn}", "")
        return bert.tokenize(text).merge_dims(1, 2)

    return split


def make_tokenizer(name: str, vocabulary: Vocabulary) -> Tokenizer:
    """`name` is `words`, `uncased_word_pieces` or `cased_word_pieces`."""
    if name == "words":
        return split_words
    lowercase = {"uncased_word_pieces": True, "cased_word_pieces": False}[name]
    return word_piece_splitter(vocabulary, lowercase)
