"""Tokens to ids and back."""

import collections
from collections.abc import Iterable, Mapping
from typing import Self

import tensorflow as tf
import tensorflow_text

PAD, UNKNOWN, BEGIN, END = "[PAD]", "[UNK]", "[CLS]", "[SEP]"
# BERT's spellings, so that a pretrained vocabulary needs no renaming. Every tokeniser splits
# brackets off, so no text can produce one of these.
MARKERS = (PAD, UNKNOWN, BEGIN, END)


def between_markers(tokens: tf.RaggedTensor) -> tf.RaggedTensor:
    begin, end = (tf.fill([tokens.nrows(), 1], marker) for marker in (BEGIN, END))
    return tf.concat([begin, tokens, end], axis=1)


class Vocabulary:
    """A list of tokens in which padding is number zero, and its lookup table.

    Args:
        sentencepiece_model: For SentencePiece's tokens, the serialised model that finds them.
    """

    def __init__(self, tokens: Iterable[str], sentencepiece_model: bytes = b"") -> None:
        self.tokens, self.sentencepiece_model = list(tokens), sentencepiece_model
        if not set(MARKERS) <= set(self.tokens) or self.tokens[0] != PAD:
            raise ValueError(
                f"A vocabulary must hold {MARKERS} and start with {PAD}. "
                f"Received: tokens={self.tokens[:5]}..."
            )
        if len(set(self.tokens)) < len(self.tokens):
            raise ValueError("A vocabulary must hold no token twice.")
        self.unknown_id, self.begin_id, self.end_id = map(self.tokens.index, (UNKNOWN, BEGIN, END))
        self.table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(self.tokens, tf.range(len(self), dtype=tf.int64)),
            default_value=self.unknown_id,
        )
        # What an export must keep.
        self.resources = [self.table]
        if sentencepiece_model:
            self.sentencepiece = tensorflow_text.SentencepieceTokenizer(
                sentencepiece_model, out_type=tf.string
            )
            self.resources.append(self.sentencepiece)

    def __reduce__(self) -> tuple[type[Self], tuple[list[str], bytes]]:
        return type(self), (self.tokens, self.sentencepiece_model)

    def __len__(self) -> int:
        return len(self.tokens)

    def grown(self, counts: Mapping[str, int], min_count: int, max_size: int) -> Self:
        """This vocabulary, then the commonest tokens that it lacks. Old ids keep their meaning."""
        known = set(self.tokens)
        new = [token for token in counts if counts[token] >= min_count and token not in known]
        new.sort(key=lambda token: (-counts[token], token))
        return type(self)(self.tokens + new[: max(max_size - len(self), 0)])

    def ids(self, tokens: tf.RaggedTensor) -> tf.RaggedTensor:
        return tokens.with_flat_values(tf.cast(self.table.lookup(tokens.flat_values), tf.int32))


def count_tokens(batches: Iterable[tf.RaggedTensor]) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()
    for batch in batches:
        tokens, _, numbers = tf.unique_with_counts(batch.flat_values)
        counts.update(
            dict(zip(map(bytes.decode, tokens.numpy()), numbers.numpy().tolist(), strict=True))
        )
    return counts
