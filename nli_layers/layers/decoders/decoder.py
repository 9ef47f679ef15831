"""What the recurrent and the Transformer decoder share: tokens in, log-probabilities out."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import keras
from keras import ops, tree

from nli_layers.layers.arguments import shared_config
from nli_layers.layers.attention.pointer_generator import PointerGenerator, log_probability
from nli_layers.layers.indexing import repeat_rows, rows_for_each, take_rows
from nli_layers.layers.masking import Tensor, mask_of, real_positions, zero_padding
from nli_layers.layers.search.beam_search_decoder import BeamSearchDecoder
from nli_layers.layers.search.hypotheses import Hypotheses
from nli_layers.layers.search.loop import Search
from nli_layers.layers.search.step import Step


class Encoded(NamedTuple):
    """A source, as a decoder sees it.

    Attributes:
        memory: `[batch, source, width]`. Its Keras mask counts.
        source_ids: `[batch, source]`, as `PointerGenerator` numbers them; zero at padding. Only a
            pointer and `follow_copies` need them.
        summary: `[batch, width]`, from which a recurrent decoder takes its first state. By
            default that is the memory's mean.
    """

    memory: Tensor
    source_ids: Tensor = None
    summary: Tensor = None


class Decoder(keras.layers.Layer, Step):
    """Predicts each next token from the earlier ones and an encoded source.

    `call` and `log_likelihood` run over a whole target. `generate` writes one, with a search
    that goes token by token through `start` and `step`. All but `step` take symbolic inputs too.

    Args:
        embedding: The target's `Embedding`, which an encoder may share.
        unknown_id: What a copied token outside the vocabulary is fed back as.
        pointer: Whether tokens can be copied from the source.
        tie_weights: Whether the embedding is the output layer's kernel too.
        dropout: The rate, wherever the decoder drops activations.

    Call arguments:
        previous_ids: `[batch, target]`: the start token, then the target without its last token.
            Every position is read, so any padding must come last.
        memory, source_ids, summary: See `Encoded`.
        memory_mask: `[batch, source]`, true at real positions. Keras fills it in.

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

    @property
    @abc.abstractmethod
    def _needs_source_ids(self) -> bool: ...

    @abc.abstractmethod
    def _start(self, source: Encoded, max_length: Any) -> tuple[Any, Any]:
        """The first state and the constants, whose last part is the `source_ids`."""

    @abc.abstractmethod
    def _with_room(self, state: Any, length: Any) -> Any:
        """A state that can read `length` more tokens."""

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
        source_ids: Tensor | None = None,
        summary: Tensor | None = None,
        training: bool = False,
        memory_mask: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        source = self._prepared(Encoded(memory, source_ids, summary), memory_mask)
        features, attention = self._unroll(previous_ids, source, None, training)
        return self._log_probs(features, attention, source.source_ids, training), attention

    def log_likelihood(
        self,
        ids: Tensor,
        source: Encoded | Tensor,
        use_truth: Tensor | None = None,
        training: bool = False,
        memory_mask: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The log-probability of each of `ids` `[batch, 1 + target]` but the first; and attention.

        `source` may be the memory alone. Where `use_truth` `[batch, target]` is false, the
        decoder is fed its own likeliest token in place of the true one.
        """
        source = self._built_for(source)
        if _is_symbolic(ids, source):
            given = _given(use_truth=use_truth, memory_mask=memory_mask, training=training or None)
            return DecoderLogLikelihood(self)(ids, **_given(**source._asdict()), **given)
        source = self._prepared(source, memory_mask)
        features, attention = self._unroll(ids[:, :-1], source, use_truth, training)
        logits = self._logits(features, training)
        if not self.pointer:
            return log_probability(logits, ids[:, 1:]), attention
        copying = (attention, source.source_ids, ops.not_equal(source.source_ids, 0))
        return self.mixture.log_likelihood(ids[:, 1:], features, logits, *copying), attention

    def generate(
        self,
        memory: Encoded | Tensor,
        source_ids: Tensor | None = None,
        summary: Tensor | None = None,
        *,
        start_id: int,
        end_id: int | Sequence[int],
        max_length: int,
        search: type[Search] = BeamSearchDecoder,
        memory_mask: Tensor | None = None,
        prefix: Tensor | None = None,
        prefix_mask: Tensor | None = None,
        **options: Any,
    ) -> Hypotheses:
        """Writes a target for each row.

        Args:
            memory, source_ids, summary: See `Encoded`, which may also be given whole.
            search: `BeamSearchDecoder` or `SamplingDecoder`.
            prefix, prefix_mask: How each target begins, from its start token on, and the real
                positions of that. The result leaves it out. If the embedding has `mask_zero`,
                zeros are padding by default.
            start_id, end_id, max_length, options: For `search`.
        """
        source = memory if isinstance(memory, Encoded) else Encoded(memory, source_ids, summary)
        if prefix is not None and prefix_mask is None and self.embedding.mask_zero:
            prefix_mask = ops.not_equal(prefix, 0)
            if start_id == 0:
                first = ops.ones_like(prefix_mask[:, :1])
                prefix_mask = ops.concatenate([first, prefix_mask[:, 1:]], axis=1)
        prompt = {} if prefix is None else _given(prefix=prefix, prefix_mask=prefix_mask)
        layer = search(self, start_id, end_id, max_length, **options)
        state, constants = self.start(source, max_length, memory_mask)
        return layer(state, constants, **prompt, prefix_read=0)

    def start(
        self, source: Encoded | Tensor, max_length: int = 0, memory_mask: Tensor | None = None
    ) -> tuple[Any, Any]:
        """The first `state` and the `constants`, for a search or for `max_length` calls of `step`.

        `source` may be the memory alone.
        """
        source = self._built_for(source)
        if _is_symbolic(source):
            given = _given(**source._asdict(), memory_mask=memory_mask)
            return DecoderStart(self)(**given, max_length=max_length)
        return self._start(self._prepared(source, memory_mask), max_length)

    def branch(self, state: Any, constants: Any, width: int, length: Any) -> tuple[Any, Any]:
        return repeat_rows(self._with_room(state, length), width), constants

    def step(self, ids: Tensor, state: Any, constants: Any) -> tuple[Tensor, Any, Tensor]:
        """`state` may have several rows, side by side, for each row of `constants`."""
        features, state, attention = self._advance(ids, state, constants)
        source_ids = constants[-1]
        if self.pointer:
            source_ids = repeat_rows(source_ids, rows_for_each(ids, ops.shape(source_ids)[0]))
        return self._log_probs(features, attention, source_ids, False), state, attention

    def follow(self, state: Any, parents: Tensor) -> Any:
        return take_rows(state, parents)

    def _built_for(self, source: Encoded | Tensor) -> Encoded:
        source = Encoded(*source) if isinstance(source, tuple) else Encoded(source)
        self._check(source)
        if not self.built:
            summary_shape = None if source.summary is None else tuple(source.summary.shape)
            self.build(tuple(source.memory.shape), summary_shape)
        return source

    def _check(self, source: Encoded) -> None:
        if source.source_ids is None and self._needs_source_ids:
            raise ValueError(
                "A pointer and `follow_copies` need `source_ids`. Received: source_ids=None"
            )

    def _prepared(self, source: Encoded, memory_mask: Tensor | None) -> Encoded:
        """With zeros at padding, in the memory and in `source_ids`, which serve as its mask."""
        self._check(source)
        memory, ids, summary = source
        mask = real_positions(memory, mask_of(memory) if memory_mask is None else memory_mask)
        ids = ops.cast(mask, "int32") * (1 if ids is None else ops.cast(ids, "int32"))
        memory = zero_padding(ops.cast(memory, self.compute_dtype), ops.not_equal(ids, 0))
        return Encoded(memory, ids, summary)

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
        self,
        previous_ids: Tensor,
        memory: Tensor,
        source_ids: Tensor | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> tuple[Tensor, Tensor]:
        self._check(Encoded(memory, source_ids))
        source, vocab = memory.shape[1], self.embedding.input_dim
        size = (source and vocab + source) if self.pointer else vocab
        log_probs = keras.KerasTensor((*previous_ids.shape, size), "float32")
        return log_probs, keras.KerasTensor((*previous_ids.shape, source), "float32")

    def get_config(self) -> dict[str, Any]:
        names = ("unknown_id", "pointer", "tie_weights", "dropout")
        own = {name: getattr(self, name) for name in names}
        embedding = shared_config(self.embedding)
        return super().get_config() | own | {"embedding": embedding}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        embedding = keras.saving.deserialize_keras_object(config["embedding"])
        return cls(**config | {"embedding": embedding})


def _is_symbolic(*tensors: Any) -> bool:
    return any(map(keras.backend.is_keras_tensor, tree.flatten(tensors)))


def _given(**arguments: Any) -> dict[str, Any]:
    """Keras fills in a mask or the training mode only where the argument is left out."""
    return {name: value for name, value in arguments.items() if value is not None}


class _Method(keras.layers.Layer):
    """A decoder's method as a layer, which is how a functional model can hold it."""

    def __init__(self, decoder: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})
        self.decoder = decoder
        self.supports_masking = True
        self.built = True

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        """The source's mask ends here."""

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"decoder": shared_config(self.decoder)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"decoder": keras.saving.deserialize_keras_object(config["decoder"])})


@keras.saving.register_keras_serializable(package="nli_layers")
class DecoderStart(_Method):
    """`Decoder.start`."""

    def call(
        self,
        memory: Tensor,
        source_ids: Tensor | None = None,
        summary: Tensor | None = None,
        memory_mask: Tensor | None = None,
        max_length: int = 0,
    ) -> tuple[Any, Any]:
        return self.decoder.start((memory, source_ids, summary), max_length, memory_mask)


@keras.saving.register_keras_serializable(package="nli_layers")
class DecoderLogLikelihood(_Method):
    """`Decoder.log_likelihood`."""

    def call(
        self,
        ids: Tensor,
        memory: Tensor,
        source_ids: Tensor | None = None,
        summary: Tensor | None = None,
        use_truth: Tensor | None = None,
        memory_mask: Tensor | None = None,
        training: bool = False,
    ) -> tuple[Tensor, Tensor]:
        source = (memory, source_ids, summary)
        return self.decoder.log_likelihood(ids, source, use_truth, training, memory_mask)

    def compute_output_spec(
        self, ids: Tensor, memory: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        shape = (ids.shape[0], ids.shape[1] and ids.shape[1] - 1)
        attention = keras.KerasTensor((*shape, memory.shape[1]), "float32")
        return keras.KerasTensor(shape, "float32"), attention
