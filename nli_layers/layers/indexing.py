"""Picking and regrouping the rows, positions and heads of tensors."""

from collections.abc import Callable, Sequence
from typing import Any

from keras import ops, tree

from nli_layers.layers.masking import Tensor, mask_of, real_first, real_positions, with_mask


def sizes_differ(a: Any, b: Any) -> bool:
    """Whether two sizes are both known, and not the same."""
    return isinstance(a, int) and isinstance(b, int) and a != b


def gather(x: Tensor, rows: Tensor) -> Tensor:
    """`x[rows]`. JAX's own gives the wrong shape if `x` has no rows."""
    if x.shape[0] == 0:
        return ops.zeros((*ops.shape(rows), *ops.shape(x)[1:]), x.dtype)
    return ops.take(x, rows, axis=0)


def by_segment(reduce: Callable[..., Tensor], x: Tensor, segments: Tensor, count: Any) -> Tensor:
    """`ops.segment_sum` or `ops.segment_max`. PyTorch's own fail if `x` has no rows."""
    if x.shape[0] == 0:
        return ops.zeros((count, *ops.shape(x)[1:]), x.dtype)
    return reduce(x, segments, count)


def side_by_side(x: Tensor) -> Tensor:
    """`[batch, n, ...]` as `[batch * n, ...]`."""
    batch, count, *rest = ops.shape(x)
    # In a graph, -1 saves several ops. It is ambiguous beside an axis of size zero.
    return ops.reshape(x, (-1 if all(x.shape[2:]) else batch * count, *rest))


def rows_for_each(x: Tensor, batch: Any) -> Any:
    """How many rows `x` has for each of `batch`; one if that is empty."""
    rows = ops.shape(x)[0]
    if ops.is_tensor(batch) or ops.is_tensor(rows):
        return ops.maximum(rows, 1) // ops.maximum(batch, 1)
    return 1 if batch == 0 else rows // batch


def by_row(x: Tensor, batch: Any, count: Any) -> Tensor:
    """The inverse of `side_by_side`."""
    return ops.reshape(x, (batch, count, *ops.shape(x)[1:]))


def flat_positions(positions: Tensor, size: Any) -> Tensor:
    """`positions[batch, n]` on an axis of `size`, as positions among all rows side by side."""
    starts = size * ops.arange(ops.shape(positions)[0], dtype="int32")[:, None]
    return positions + ops.cast(starts, positions.dtype)


def choose(x: Tensor, positions: Tensor) -> Tensor:
    """`x[batch, positions[batch, n]]`, for `x` of shape `[batch, size, ...]`."""
    return choose_each([x], positions)[0]


def choose_each(tensors: Sequence[Tensor], positions: Tensor) -> list[Tensor]:
    """`choose` from each. They have the same first two axes."""
    rows = flat_positions(positions, ops.shape(tensors[0])[1])
    return [gather(side_by_side(x), rows) for x in tensors]


def put(x: Tensor, positions: Tensor, values: Tensor, wanted: Tensor) -> Tensor:
    """`x[batch, size]` with `values[batch, n]` at their `positions`, wherever `wanted`."""
    batch, size = ops.shape(x)
    # The others go to one more slot, which is then cut off.
    slots = side_by_side(ops.where(wanted, flat_positions(positions, size), batch * size))
    flat = ops.concatenate([side_by_side(x), ops.zeros((1,), x.dtype)])
    flat = ops.scatter_update(flat, slots[:, None], side_by_side(values))
    return ops.reshape(flat[:-1], (batch, size))


def take_rows(tensors: Any, rows: Tensor) -> Any:
    """Those rows of each of the nested tensors, and of its Keras mask."""
    return _each_with_mask(lambda x: gather(x, rows), tensors)


def repeat_rows(tensors: Any, count: Any) -> Any:
    def repeat(x: Tensor) -> Tensor:
        return gather(x, ops.arange(ops.shape(x)[0] * count, dtype="int32") // count)

    return _each_with_mask(repeat, tensors)


def take_groups(tensors: Any, rows: Tensor, batch: Any) -> Any:
    """As `take_rows`, where each tensor has any whole number of rows for each of `batch`."""

    def take(x: Tensor) -> Tensor:
        return side_by_side(ops.take(by_row(x, batch, rows_for_each(x, batch)), rows, axis=0))

    return _each_with_mask(take, tensors)


def _each_with_mask(change: Callable[[Tensor], Tensor], tensors: Any) -> Any:
    def changed(x: Any) -> Any:
        return with_mask(change(x), changed(mask_of(x))) if ops.is_tensor(x) else x

    return tree.map_structure(changed, tensors)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """`[batch, length, width]` to `[batch, heads, length, width / heads]`."""
    batch, length, width = ops.shape(x)
    return ops.transpose(ops.reshape(x, (batch, length, heads, width // heads)), (0, 2, 1, 3))


def join_heads(x: Tensor) -> Tensor:
    """The inverse of `split_heads`."""
    batch, heads, length, width = ops.shape(x)
    return ops.reshape(ops.transpose(x, (0, 2, 1, 3)), (batch, length, heads * width))


def left_aligned(ids: Tensor, mask: Tensor | None, padding: int) -> tuple[Tensor, Tensor]:
    """Each row's real ids, and then `padding`; and how many are real."""
    mask = real_positions(ids, mask)
    ids = ops.where(mask, ops.cast(ids, "int32"), padding)
    lengths = ops.sum(ops.cast(mask, "int32"), axis=1)
    return choose(ids, real_first(mask)), lengths
