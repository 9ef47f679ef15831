"""Tokens that are only read: lower-case words, word pieces, byte pairs or sentence pieces."""

import functools
from collections.abc import Callable

import tensorflow as tf
import tensorflow_text
from tensorflow_text.python.ops.bert_tokenizer import BasicTokenizer

from nli_layers.text.byte_pairs import split_byte_pairs
from nli_layers.text.characters import WORD_CHARACTER, split_matches
from nli_layers.text.normalization import case_fold, nfkc
from nli_layers.text.sentence_pieces import DEBERTA_SPACES, XLM_SPACES, sentence_piece_splitter
from nli_layers.text.vocabulary import UNKNOWN, Vocabulary

Tokenizer = Callable[[tf.Tensor], tf.RaggedTensor]

# As in BERT, a longer word is unknown.
MAX_WORD_CHARACTERS = 100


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

    def split(text: tf.Tensor) -> tf.RaggedTensor:
        text = _plain(text)
        if lowercase:
            text = _without_accents(case_fold(text))
        return _word_pieces(vocabulary, text)

    return split


def bert_splitter(vocabulary: Vocabulary, lowercase: bool) -> Tokenizer:
    """Word pieces just as Hugging Face's BERT has them, which keeps look-alikes apart."""

    def split(text: tf.Tensor) -> tf.RaggedTensor:
        text = tf.strings.regex_replace(text, r"[\t\n\r\p{Z}]", " ")
        text = tf.strings.regex_replace(text, r"[\p{C}\x{FFFD}]", "")
        if lowercase:
            # A final sigma too becomes σ.
            text = tf.strings.regex_replace(_without_accents(text), "Σ", "σ")
            text = tf.strings.lower(text, encoding="utf-8")
        return _word_pieces(vocabulary, text)

    return split


def _word_pieces(vocabulary: Vocabulary, text: tf.Tensor) -> tf.RaggedTensor:
    words = BasicTokenizer().tokenize(text)
    # tensorflow-text counts bytes, of which a character has up to four.
    is_long = tf.strings.length(words.values, unit="UTF8_CHAR") > MAX_WORD_CHARACTERS
    pieces = tensorflow_text.WordpieceTokenizer(
        vocabulary.table, max_bytes_per_word=4 * MAX_WORD_CHARACTERS, token_out_type=tf.string
    )
    return pieces.tokenize(words.with_values(tf.where(is_long, UNKNOWN, words.values))).merge_dims(
        1, 2
    )


def _without_accents(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(tensorflow_text.normalize_utf8(text, "NFD"), r"\p{Mn}", "")


def make_tokenizer(name: str, vocabulary: Vocabulary) -> Tokenizer:
    """`name` is one that a model folder stores."""
    makers: dict[str, Callable[[], Tokenizer]] = {
        "words": lambda: split_words,
        "uncased_word_pieces": lambda: word_piece_splitter(vocabulary, lowercase=True),
        "cased_word_pieces": lambda: word_piece_splitter(vocabulary, lowercase=False),
        "uncased_bert": lambda: bert_splitter(vocabulary, lowercase=True),
        "cased_bert": lambda: bert_splitter(vocabulary, lowercase=False),
        "byte_pairs": lambda: functools.partial(split_byte_pairs, vocabulary),
        "deberta_sentence_pieces": lambda: sentence_piece_splitter(vocabulary, DEBERTA_SPACES),
        "xlm_sentence_pieces": lambda: sentence_piece_splitter(vocabulary, XLM_SPACES),
    }
    return makers[name]()
