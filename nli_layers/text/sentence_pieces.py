"""The tokeniser of DeBERTa and XLM-R: SentencePiece's unigram model (Kudo 2018)."""

from collections.abc import Callable, Sequence

import tensorflow as tf
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from nli_layers.errors import InputError
from nli_layers.text.vocabulary import MARKERS, UNKNOWN, Vocabulary

# It stands for the space before a word.
SPACE = "▁"
# To transformers, but not to SentencePiece, U+0085 is a space: for DeBERTa at a text's end, and for
# XLM-R anywhere.
DEBERTA_SPACES, XLM_SPACES = r"[\s\p{Z}\x{85}]+$", r"\x{85}"


def unigram_model(tokens: Sequence[str], scores: Sequence[float], character_map: bytes) -> bytes:
    """A serialised SentencePiece model that numbers its pieces as `tokens` does.

    Args:
        scores: Each token's log-probability.
        character_map: SentencePiece's own table of how characters are normalised.
    """
    model = ModelProto()
    model.normalizer_spec.precompiled_charsmap = character_map
    for token, score in zip(tokens, scores, strict=True):
        piece = model.pieces.add(piece=token, score=score)
        if token in MARKERS:
            # No text spells these.
            piece.type = piece.UNKNOWN if token == UNKNOWN else piece.CONTROL
    return model.SerializeToString()


def read_unigram_model(serialised: bytes) -> tuple[list[tuple[str, float]], bytes]:
    """Each piece with its score, and the table of how characters are normalised."""
    model = ModelProto.FromString(serialised)
    if model.trainer_spec.model_type != model.trainer_spec.UNIGRAM:
        raise ValueError("it is no unigram model")
    pieces = [(piece.piece, piece.score) for piece in model.pieces]
    return pieces, model.normalizer_spec.precompiled_charsmap


def sentence_piece_splitter(
    vocabulary: Vocabulary, spaces: str
) -> Callable[[tf.Tensor], tf.RaggedTensor]:
    """What the pattern `spaces` matches is read as a space.

    An unknown character comes out as itself, and the vocabulary then finds it unknown.
    """
    if not vocabulary.sentencepiece_model:
        raise InputError("The model's folder is damaged: it has no vocabulary.model.")
    return lambda text: vocabulary.sentencepiece.tokenize(
        tf.strings.regex_replace(text, spaces, " ")
    )
