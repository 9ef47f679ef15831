"""A pretrained encoder to train on: a Hugging Face model, or one of keras-hub's own presets."""

import re
from typing import Any, Protocol

import keras
import numpy as np

from nli_layers.errors import InputError
from nli_layers.hub.family import BackboneDesign
from nli_layers.hub.files import is_hugging_face
from nli_layers.hub.models import HubModel, build_backbone
from nli_layers.layers.pretrained.cross_encoder import CrossEncoder
from nli_layers.text.vocabulary import Vocabulary


class Encoder(Protocol):
    vocabulary: Vocabulary
    # A name for `make_tokenizer`.
    tokenizer: str
    width: int
    num_layers: int
    # The most tokens of each of two texts that it has positions for, beside their markers.
    max_tokens: int

    def table(self) -> np.ndarray:
        """Each token's embedding, `[vocab, width]`."""

    def backbone_config(self, num_layers: int, dropout: float) -> dict[str, Any]:
        """For `build_cross_encoder`, with only the first `num_layers` layers."""

    def fill_backbone(self, backbone: keras.Model) -> None:
        """Gives the backbone that was built from that config its pretrained weights."""


def load_encoder(source: str, setting: str) -> Encoder:
    """`source` is an `hf://` name, a keras-hub preset or a folder, as `setting` gave it."""
    return HubModel(source) if is_hugging_face(source) else KerasPreset(source, setting)


def is_from_keras_hub(config: dict[str, Any]) -> bool:
    return "class_name" in config


def build_cross_encoder(config: dict[str, Any], vocabulary_size: int, name: str) -> CrossEncoder:
    """One that gives both texts' states, under whatever precision builds it."""
    if is_from_keras_hub(config):
        return CrossEncoder(keras.saving.deserialize_keras_object(config), name=name)
    design = BackboneDesign(**config)
    backbone = build_backbone(design, vocabulary_size, pooled=False)
    return CrossEncoder(backbone, separator_id=design.separator_id, name=name)


def token_embedding(backbone: keras.Model) -> keras.layers.Embedding:
    """keras-hub's backbones have it as an attribute, and may keep it inside another layer."""
    named = [layer for layer in backbone.layers if layer.name == "token_embedding"]
    return named[0] if named else backbone.token_embedding


class KerasPreset:
    """An `Encoder` with keras-hub's backbone and word pieces."""

    def __init__(self, preset: str, setting: str) -> None:
        # Slow to import, and only this needs them.
        import keras_hub
        import requests

        advice = f"`{setting}` also takes a folder with a copy of it."
        try:
            tokenizer = keras_hub.tokenizers.Tokenizer.from_preset(preset)
            self._backbone = backbone = keras_hub.models.Backbone.from_preset(
                preset, dtype="float32"
            )
        except requests.ConnectionError as error:
            raise InputError(
                f"Cannot download the encoder {preset}: its hub cannot be reached over the "
                f"network, and the cache has no copy.\n{advice}"
            ) from error
        except Exception as error:  # The hubs' clients share no narrower class.
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"Cannot load the encoder {preset}: {cause}\n{advice}") from error
        if not isinstance(tokenizer, keras_hub.tokenizers.WordPieceTokenizer):
            raise InputError(f"{preset} has no word-piece tokeniser. Choose a BERT-style encoder.")
        self.vocabulary = Vocabulary(tokenizer.get_vocabulary())
        self.tokenizer = "uncased_word_pieces" if tokenizer.lowercase else "cased_word_pieces"
        self.width, self.num_layers = backbone.hidden_dim, backbone.num_layers
        self.max_tokens = (backbone.max_sequence_length - 3) // 2

    def table(self) -> np.ndarray:
        return self._backbone.token_embedding.get_weights()[0][: len(self.vocabulary)]

    def backbone_config(self, num_layers: int, dropout: float) -> dict[str, Any]:
        stored = keras.saving.serialize_keras_object(self._backbone)
        stored["config"].pop("dtype", None)
        # Keras numbers the models of a process, and a resumed run must store the same config.
        stored["config"]["name"] = re.sub(r"_\d+$", "", self._backbone.name)
        stored["config"] |= {"num_layers": num_layers, "dropout": dropout}
        return {key: stored[key] for key in ("module", "class_name", "config", "registered_name")}

    def fill_backbone(self, backbone: keras.Model) -> None:
        for layer in backbone.layers:
            if layer.weights:
                layer.set_weights(self._backbone.get_layer(layer.name).get_weights())
