"""The encoder of DeBERTa-v2, DeBERTa-v3 and mDeBERTa."""

import math
from typing import Any

import keras
from keras import ops

from nli_layers.layers.arguments import check_settings
from nli_layers.layers.indexing import gather
from nli_layers.layers.masking import Shape, Tensor, real_positions
from nli_layers.layers.pretrained.blocks import BertBlock, PackedRows, check_heads, dot_products


@keras.saving.register_keras_serializable(package="nli_layers")
class DebertaEncoder(keras.layers.Layer):
    """A Transformer that attends by content and by relative position (He and others 2021).

    With `p` the embedding of the distance `i - j`, token `i` scores token `j` by

        (query(x_i) · key(x_j) + query(x_i) · key(p) + query(p) · key(x_j)) / sqrt(3 * head width)

    A row of `n` tokens has fewer than `2n` distances, so only those are projected. Any length
    works. The other weights are applied to real tokens only.

    Args:
        num_layers: The number of blocks.
        num_heads: It must divide the width.
        hidden_width: The width inside each feed-forward network.
        num_buckets: The number of embeddings for each direction. Half are for the nearest
            distances, one each, and the rest are shared by ever wider ranges.
        max_distance: Where those ranges end. Any farther token shares the last embedding.
        kernel_size: If not 0, a convolution over the embeddings is added after the first block,
            as in DeBERTa-v2's largest models.
        epsilon: For the normalisations.
        dropout: On the embeddings, and on whatever is added to a token's state.
        pooled: Whether to give only the first token's state, which spares most of the last block.
        initializer: The name of the kernels' and the distances' initialiser.

    Call arguments:
        x: The tokens' embeddings, `[batch, length, width]`.
        mask: `[batch, length]`, true at real positions.

    Returns:
        `[batch, length, width]`, zero at padding. With `pooled`, `[batch, width]`.

    Example:
        >>> encoder = DebertaEncoder(2, num_heads=2, hidden_width=16, pooled=True)
        >>> tuple(encoder(keras.ops.ones((3, 5, 8))).shape)
        (3, 8)
    """

    def __init__(
        self,
        num_layers: int,
        num_heads: int,
        hidden_width: int,
        num_buckets: int = 256,
        max_distance: int = 512,
        kernel_size: int = 0,
        epsilon: float = 1e-7,
        dropout: float = 0.0,
        pooled: bool = False,
        initializer: str = "glorot_uniform",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_settings(
            num_buckets=(num_buckets, 4 <= num_buckets <= max_distance, "from 4 to `max_distance`"),
            kernel_size=(kernel_size, kernel_size == 0 or kernel_size % 2 == 1, "odd, or 0"),
        )
        self.num_layers = num_layers
        self.num_heads = num_heads
        self.hidden_width = hidden_width
        self.num_buckets = num_buckets
        self.max_distance = max_distance
        self.kernel_size = kernel_size
        self.epsilon = epsilon
        self.dropout = dropout
        self.pooled = pooled
        self.initializer = initializer
        policy = self.dtype_policy
        self.norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=policy)
        self.distance_norm = keras.layers.LayerNormalization(epsilon=epsilon, dtype=policy)
        self.drop = keras.layers.Dropout(dropout, dtype=policy)
        self.blocks = [
            BertBlock(hidden_width, epsilon, dropout, initializer, dtype=policy)
            for _ in range(num_layers)
        ]
        # A copy whose weights no longer change may keep here what `project_distances` gives for
        # every bucket.
        self.projected: list[tuple[Tensor, Tensor]] = []
        self.supports_masking = True

    def build(self, x_shape: Shape) -> None:
        width, policy = x_shape[-1], self.dtype_policy
        check_heads(width, self.num_heads)
        shape = (2 * self.num_buckets, width)
        self.distances = self.add_weight(shape, self.initializer, name="distances")
        for layer in (self.norm, self.distance_norm, *self.blocks):
            layer.build((None, width))
        if self.kernel_size:
            self.convolution = keras.layers.Dense(
                width, kernel_initializer=self.initializer, dtype=policy
            )
            self.convolution_norm = keras.layers.LayerNormalization(
                epsilon=self.epsilon, dtype=policy
            )
            self.convolution.build((None, self.kernel_size * (width or 0)))
            self.convolution_norm.build((None, width))

    def call(self, x: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        rows = PackedRows(real_positions(x, mask), self.num_heads)
        x = self.drop(self.norm(rows.pack(x)), training=training)
        windows = rows.windows(x, self.kernel_size) if self.kernel_size else None
        bias = rows.padding_bias(self.compute_dtype)
        for block, distances in zip(self.blocks, self._distances(rows, training), strict=True):
            attended = _attend(block, x, rows, distances, bias)
            if self.pooled and block is self.blocks[-1]:
                x, attended, windows = (
                    None if each is None else gather(each, rows.first)
                    for each in (x, attended, windows)
                )
            x = block(x, attended, training=training)
            if windows is not None:
                nearby = self.drop(self.convolution(windows), training=training)
                x, windows = self.convolution_norm(x + ops.gelu(nearby, approximate=False)), None
        return rows.zero_if_empty(x) if self.pooled else rows.unpack(x)

    def project_distances(
        self, query_buckets: Tensor, key_buckets: Tensor, training: bool = False
    ) -> list[tuple[Tensor, Tensor]]:
        """For each block, the scaled queries and the keys of those buckets, `[heads, n, size]`."""
        for_queries, for_keys = (
            self.drop(self.distance_norm(gather(self.distances, buckets)), training=training)
            for buckets in (query_buckets, key_buckets)
        )
        size = for_keys.shape[-1] // self.num_heads

        def by_head(x: Tensor) -> Tensor:
            return ops.swapaxes(ops.reshape(x, (-1, self.num_heads, size)), 0, 1)

        return [
            (by_head(block.query(for_queries)) * _scale(size), by_head(block.key(for_keys)))
            for block in self.blocks
        ]

    def _distances(self, rows: PackedRows, training: bool) -> list[tuple[Tensor, Tensor]]:
        """As `project_distances`, in the order that `_by_distance` needs."""
        farthest = 2 * self.max_distance
        buckets = [
            distance_bucket(distance, self.num_buckets, self.max_distance)
            for distance in range(-farthest, farthest + 1)
        ]
        table = ops.convert_to_tensor(buckets, "int32")
        ahead = ops.arange(2 * rows.length, dtype="int32") - rows.length
        query_buckets, key_buckets = (
            gather(table, ops.clip(distance, -farthest, farthest) + farthest)
            for distance in (ahead, -ahead)
        )
        if self.projected:
            return [
                (ops.take(queries, query_buckets, axis=1), ops.take(keys, key_buckets, axis=1))
                for queries, keys in self.projected
            ]
        return self.project_distances(query_buckets, key_buckets, training)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> Tensor | None:
        return None if self.pooled else previous_mask

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return (x_shape[0], x_shape[-1]) if self.pooled else x_shape

    def get_config(self) -> dict[str, Any]:
        names = ["num_layers", "num_heads", "hidden_width", "num_buckets", "max_distance"]
        names += ["kernel_size", "epsilon", "dropout", "pooled", "initializer"]
        return super().get_config() | {name: getattr(self, name) for name in names}


def distance_bucket(distance: int, num_buckets: int, max_distance: int) -> int:
    """The row of the embedding for a query that stands `distance` after its key."""
    exact, size = num_buckets // 2, abs(distance)
    if size > exact:
        share = math.log(size / exact) / math.log((max_distance - 1) / exact)
        size = exact + math.ceil(share * (exact - 1))
    return min(max(num_buckets + (size if distance > 0 else -size), 0), 2 * num_buckets - 1)


def _attend(
    block: BertBlock, x: Tensor, rows: PackedRows, distances: tuple[Tensor, Tensor], bias: Tensor
) -> Tensor:
    queries, keys, values = (
        rows.split_heads(project(x)) for project in (block.query, block.key, block.value)
    )
    queries, (distance_queries, distance_keys) = queries * _scale(keys.shape[-1]), distances
    scores = (
        dot_products(queries, keys)
        + _by_distance(queries, distance_keys)
        + ops.swapaxes(_by_distance(keys, distance_queries), 2, 3)
    )
    return rows.join_heads(ops.matmul(ops.softmax(scores + bias), values))


def _scale(size: int) -> float:
    """A score is the sum of three products."""
    return (3 * size) ** -0.5


def _by_distance(x: Tensor, table: Tensor) -> Tensor:
    """`[heads, batch, i, j]`: the product of `x[i]` with `table[length + j - i]`, in each head.

    Each token is multiplied by all `2 * length` rows of the table. Reading those products in rows
    that are one shorter moves each row one place farther, so no gather is needed.
    """
    heads, batch, length, size = ops.shape(x)
    products = dot_products(ops.reshape(x, (heads, batch * length, size)), table)
    flat = ops.reshape(products, (heads, batch, 2 * length * length))[:, :, length:]
    return ops.reshape(flat, (heads, batch, length, 2 * length - 1))[..., :length]
