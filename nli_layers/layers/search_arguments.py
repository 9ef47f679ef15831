"""Checks on what a search is given."""

import numbers
from collections.abc import Iterable
from typing import Any

import keras
from keras import ops, tree

from nli_layers.layers.masking import Tensor
from nli_layers.layers.rows import sizes_differ
from nli_layers.layers.sharing import shared_config


def check_settings(**settings: tuple[Any, bool, str]) -> None:
    """Each is its value, whether that is allowed, and what is expected."""
    for name, (value, allowed, expected) in settings.items():
        if not allowed:
            raise ValueError(f"`{name}` must be {expected}. Received: {name}={value!r}")


def is_token_id(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and int(value) >= 0


def token_ids(name: str, value: Any) -> tuple[int, ...]:
    ids = list(value) if isinstance(value, Iterable) else [value]
    if not all(map(is_token_id, ids)):
        raise ValueError(
            f"`{name}` must be a token id or a flat list of them, none below zero. "
            f"Received: {name}={value!r}"
        )
    return tuple(map(int, ids))


def check_batch(state: Any, constants: Any, prefix: Tensor | None) -> Any:
    """The size of the first axis, which all the tensors must share."""
    tensors = [x for x in tree.flatten((state, constants, prefix)) if x is not None]
    if not tensors:
        raise ValueError("`state` or `constants` must hold a tensor, to tell the batch size.")
    shapes = [tuple(x.shape) if ops.is_tensor(x) else () for x in tensors]
    if not all(shapes) or any(sizes_differ(shape[0], shapes[0][0]) for shape in shapes):
        raise ValueError(
            "Each part of `state`, `constants` and `prefix` must be a tensor with the batch as its "
            f"first axis: repeat a scalar for each row. Received: shapes {shapes}"
        )
    return ops.shape(tensors[0])[0]


def stored_callable(name: str, function: Any) -> Any:
    """Its config. Any other callable would be written without complaint, and then not load."""
    registered = keras.saving.get_custom_objects().values()
    if function is None or isinstance(function, keras.layers.Layer) or function in registered:
        return shared_config(function)
    raise ValueError(
        f"To be saved, `{name}` must be a layer, or a function that is registered with "
        "`keras.saving.register_keras_serializable`. A closure cannot be loaded again, and the "
        f"weights that it uses would be left out. Received: {name}={function!r}"
    )
