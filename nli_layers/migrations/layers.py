"""Layers that stored models name. Keras finds a layer's weights by the name of its class."""

from typing import Any

import keras

from nli_layers.layers.pretrained.bert import BertEncoder


@keras.saving.register_keras_serializable(package="nli_layers")
class PooledBert(BertEncoder):
    """The encoder of a Hugging Face classifier, in a model folder before format 5."""

    def __init__(self, **config: Any) -> None:
        config.update(pooled=True, initializer="zeros")
        super().__init__(**config)
