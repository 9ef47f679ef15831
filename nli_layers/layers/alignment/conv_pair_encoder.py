"""Two sequences of ids to one vector, without a loop."""

from typing import Any, Self

import keras
from keras import ops

from nli_layers.layers.alignment.conv_align_block import (
    KERNEL_SIZE,
    ConvAlignBlock,
    ResidualConvolution,
    rms_normalize,
)
from nli_layers.layers.alignment.lexical_match import LexicalMatch
from nli_layers.layers.arguments import shared_config
from nli_layers.layers.masking import Shape, Tensor, inverse_lengths, real_pairs
from nli_layers.layers.packing import Packing


@keras.saving.register_keras_serializable(package="nli_layers")
class ConvPairEncoder(keras.layers.Layer):
    """Compares two sequences of ids, and gives one vector for a classifier.

    It projects each token's embedding, and adds in its best cosine in the other sequence, as
    `LexicalMatch` finds it. Then come the `ConvAlignBlock`s with the lexical bias, one more
    convolution, and each sequence's mean and maximum. From the ids on, the real tokens of the
    whole batch lie in one tensor, which is faster than the same layers called one by one.

    Args:
        embedding: For both sequences. Padding is id 0, whatever its `mask_zero`.
        width: Of each token's state.
        num_blocks: How many `ConvAlignBlock`s.
        num_convolutions, num_heads, dropout: For each of them.

    Call arguments:
        a_ids, b_ids: `[batch, length]`, padded with zeros.
        return_weights: Whether to return the last block's attention too.

    Returns:
        `[batch, 4 * width]`. With `return_weights`, also `a_to_b` and `b_to_a`, as
        `MaskedBiAttention` gives them.

    Example:
        >>> a, b = keras.ops.ones((2, 5), "int32"), keras.ops.ones((2, 3), "int32")
        >>> tuple(ConvPairEncoder(keras.layers.Embedding(9, 16), width=8)(a, b).shape)
        (2, 32)
    """

    def __init__(
        self,
        embedding: keras.layers.Embedding,
        width: int = 128,
        num_blocks: int = 2,
        num_convolutions: int = 2,
        num_heads: int = 1,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if num_blocks < 1:
            raise ValueError(f"`num_blocks` must be at least 1. Received: num_blocks={num_blocks}")
        self.embedding = embedding
        self.width = width
        self.num_blocks = num_blocks
        self.num_convolutions = num_convolutions
        self.num_heads = num_heads
        self.dropout = dropout
        policy = self.dtype_policy
        self.match = LexicalMatch(dtype=policy)
        self.projection = keras.layers.Dense(width, dtype=policy)
        self.blocks = [
            ConvAlignBlock(num_convolutions, num_heads, dropout, dtype=policy)
            for _ in range(num_blocks)
        ]
        self.convolution = ResidualConvolution(dropout, dtype=policy)

    def build(self, a_ids_shape: Shape, b_ids_shape: Shape) -> None:
        if not self.embedding.built:
            self.embedding.build()
        sequence = (None, None, self.width)
        self.match.build(sequence, sequence)
        self.projection.build((None, self.embedding.output_dim))
        self.best_match = self.add_weight(
            (self.width,), keras.initializers.RandomNormal(stddev=0.3), name="best_match"
        )
        for block in self.blocks:
            block.build(sequence, sequence)
        self.convolution.build((None, self.width))

    def call(
        self, a_ids: Tensor, b_ids: Tensor, return_weights: bool = False, training: bool = False
    ) -> Tensor | tuple[Tensor, Tensor, Tensor]:
        outputs = self.encode(self.embedding, a_ids, b_ids, training)
        return outputs if return_weights else outputs[0]

    def encode(
        self, embed: keras.layers.Layer, a_ids: Tensor, b_ids: Tensor, training: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """What `call` gives with `return_weights`, with `embed` in the embedding's place."""
        packing = Packing(ops.not_equal(a_ids, 0), ops.not_equal(b_ids, 0))
        vectors = ops.cast(embed(packing.pack(a_ids, b_ids)), "float32")
        a, b = packing.unpack(vectors * inverse_lengths(vectors)[:, None])
        cosines = ops.matmul(a, ops.swapaxes(b, 1, 2))
        *best, bias = self.match.of_cosines(cosines, real_pairs(*packing.masks))
        x = self.projection(vectors) + packing.pack(*best)[:, None] * self.best_match

        neighbours = packing.neighbours(KERNEL_SIZE)
        for block in self.blocks:
            x, a_to_b, b_to_a = block.on_tokens(x, packing, neighbours, bias, training)
        x = self.convolution(x, neighbours, training=training)
        return packing.pool(rms_normalize(x)), a_to_b, b_to_a

    def compute_output_spec(
        self, a_ids: Tensor, b_ids: Tensor, return_weights: bool = False, training: bool = False
    ) -> Tensor | tuple[Tensor, Tensor, Tensor]:
        (batch, a_length), b_length = a_ids.shape, b_ids.shape[1]
        pooled = keras.KerasTensor((batch, 4 * self.width), self.compute_dtype)
        a_to_b = keras.KerasTensor((batch, self.num_heads, a_length, b_length), "float32")
        b_to_a = keras.KerasTensor((batch, self.num_heads, b_length, a_length), "float32")
        return (pooled, a_to_b, b_to_a) if return_weights else pooled

    def get_config(self) -> dict[str, Any]:
        own = {
            "embedding": shared_config(self.embedding),
            "width": self.width,
            "num_blocks": self.num_blocks,
            "num_convolutions": self.num_convolutions,
            "num_heads": self.num_heads,
            "dropout": self.dropout,
        }
        return super().get_config() | own

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        embedding = keras.saving.deserialize_keras_object(config["embedding"])
        return cls(**config | {"embedding": embedding})
