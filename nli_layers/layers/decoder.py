"""What the recurrent and the Transformer decoder share: tokens in, log-probabilities out."""

import abc
from typing import Any, NamedTuple, Self

import keras
from keras import ops

from nli_layers.layers.masking import Tensor
from nli_layers.layers.pointer_generator import PointerGenerator, pick


class Encoded(NamedTuple):
    """A source, as a decoder sees it.

    Attributes:
        memory: `[batch, source, width]`.
        source_ids: `[batch, source]`, as `PointerGenerator` numbers them; zero at padding.
        summary: `[batch, width]`, from which a recurrent decoder takes its first state.
    """

    memory: Tensor
    source_ids: Tensor
    summary: Tensor


class Decoder(keras.layers.Layer, metaclass=abc.ABCMeta):
    """Predicts each next token from the earlier ones and an encoded source.

    `call` and `log_likelihood` run over a whole target. `start` and `step` go token by token,
    for `BeamSearchDecoder`.

    Args:
        embedding: The target's `Embedding`, which an encoder may share.
        unknown_id: What a copied token outside the vocabulary is fed back as.
        pointer: Whether tokens can be copied from the source.
        tie_weights: Whether the embedding is the output layer's kernel too.
        dropout: The rate, wherever the decoder drops activations.

    Call arguments:
        previous_ids: `[batch, target]`: the start token, then the target without its last token.
        memory, source_ids, summary: See `Encoded`.

    Returns:
        `(log_probs, attention)` in float32: `[batch, target, vocab]`, or `vocab + source` wide
        with a pointer; and `[batch, target, source]`.
    """

    def __init__(
        self,
        embedding: keras.layers.Embedding,
        unknown_id: int = 1,
        pointer: bool = False,
        tie_weights: bool = False,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.embedding = embedding
        self.unknown_id, self.pointer, self.tie_weights = unknown_id, pointer, tie_weights
        self.dropout = dropout
        policy = self.dtype_policy
        self.drop = keras.layers.Dropout(dropout, dtype=policy)
        self.readout = keras.layers.Dense(embedding.output_dim, dtype=policy)
        if not tie_weights:
            self.projection = keras.layers.Dense(embedding.input_dim, use_bias=False, dtype=policy)
        if pointer:
            self.mixture = PointerGenerator(dtype=policy)
        self.supports_masking = True

    def _build_output(self, feature_width: int) -> None:
        if not self.embedding.built:
            self.embedding.build()
        self.readout.build((None, feature_width))
        self.token_bias = self.add_weight(
            shape=(self.embedding.input_dim,),
            initializer="zeros",
            autocast=False,
            name="token_bias",
        )
        if not self.tie_weights:
            self.projection.build((None, self.embedding.output_dim))
        if self.pointer:
            self.mixture.build((None, feature_width))

    @abc.abstractmethod
    def start(self, source: Encoded, max_length: int) -> tuple[Any, Any]:
        """The first `state` and the `constants` for `step`; these have a field `source_ids`."""

    @abc.abstractmethod
    def _advance(self, ids: Tensor, state: Any, constants: Any) -> tuple[Tensor, Any, Tensor]:
        """One step's features, state and attention."""

    @abc.abstractmethod
    def _unroll(
        self, previous_ids: Tensor, source: Encoded, use_truth: Tensor | None, training: bool
    ) -> tuple[Tensor, Tensor]:
        """Every step's features and attention."""

    def call(
        self,
        previous_ids: Tensor,
        memory: Tensor,
        source_ids: Tensor,
        summary: Tensor,
        training: bool = False,
    ) -> tuple[Tensor, Tensor]:
        source = Encoded(memory, source_ids, summary)
        features, attention = self._unroll(previous_ids, source, None, training)
        return self._log_probs(features, attention, source_ids, training), attention

    def step(self, ids: Tensor, state: Any, constants: Any) -> tuple[Tensor, Any, Tensor]:
        features, state, attention = self._advance(ids, state, constants)
        return self._log_probs(features, attention, constants.source_ids, False), state, attention

    def log_likelihood(
        self, ids: Tensor, source: Encoded, use_truth: Tensor | None = None, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The log-probability of each of `ids` `[batch, 1 + target]` but the first; and attention.

        Where `use_truth` `[batch, target]` is false, the decoder is fed its own likeliest token
        in place of the true one.
        """
        features, attention = self._unroll(ids[:, :-1], source, use_truth, training)
        logits = self._logits(features, training)
        if not self.pointer:
            return pick(ops.log_softmax(logits), ids[:, 1:]), attention
        copying = (attention, source.source_ids, ops.not_equal(source.source_ids, 0))
        return self.mixture.log_likelihood(ids[:, 1:], features, logits, *copying), attention

    def _embed(self, ids: Tensor) -> Tensor:
        known = ops.where(ids < self.embedding.input_dim, ids, self.unknown_id)
        return ops.cast(self.embedding(known), self.compute_dtype)

    def _logits(self, features: Tensor, training: bool) -> Tensor:
        hidden = self.readout(self.drop(features, training=training))
        if self.tie_weights:
            table = ops.cast(self.embedding.embeddings, self.compute_dtype)
            logits = ops.matmul(hidden, ops.transpose(table))
        else:
            logits = self.projection(hidden)
        return ops.cast(logits, "float32") + self.token_bias

    def _log_probs(
        self, features: Tensor, attention: Tensor, source_ids: Tensor, training: bool
    ) -> Tensor:
        logits = self._logits(features, training)
        if not self.pointer:
            return ops.log_softmax(logits)
        return self.mixture(features, logits, attention, source_ids, ops.not_equal(source_ids, 0))

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        """The target's padding is for the loss to leave out."""

    def compute_output_spec(
        self, previous_ids: Tensor, memory: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        source, vocab = memory.shape[1], self.embedding.input_dim
        size = (source and vocab + source) if self.pointer else vocab
        log_probs = keras.KerasTensor((*previous_ids.shape, size), "float32")
        return log_probs, keras.KerasTensor((*previous_ids.shape, source), "float32")

    def get_config(self) -> dict[str, Any]:
        names = ("unknown_id", "pointer", "tie_weights", "dropout")
        own = {name: getattr(self, name) for name in names}
        embedding = keras.saving.serialize_keras_object(self.embedding)
        return super().get_config() | own | {"embedding": embedding}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        embedding = keras.saving.deserialize_keras_object(config["embedding"])
        return cls(**config | {"embedding": embedding})
