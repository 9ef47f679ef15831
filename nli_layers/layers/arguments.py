"""Checking the layers' arguments, and storing those that are layers or functions."""

import numbers
from collections.abc import Iterable
from typing import Any

import keras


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


def shared_config(layer: Any) -> Any:
    """As `serialize_keras_object`, but a loaded model has one such layer, and not copies of it.

    While it saves, Keras marks a layer as shared when it meets it again. The mark does not reach
    a first config that stands inside another layer's, so this returns the second.
    """
    keras.saving.serialize_keras_object(layer)
    return keras.saving.serialize_keras_object(layer)
