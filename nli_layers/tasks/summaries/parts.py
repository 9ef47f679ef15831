"""The parts of a summariser's model, found by the names of its layers."""

import keras

from nli_layers.data.batches import Tensors
from nli_layers.layers.decoder import Decoder, Encoded
from nli_layers.tasks.summaries.evidence import WINDOW, Evidence
from nli_layers.tasks.task import has_layer, named_layer
from nli_layers.training.device_layers import with_device_layers

SENTENCE_SCORER = "sentence_scorer"


class Parts:
    def __init__(self, model: keras.Model) -> None:
        self.decoder: Decoder = named_layer(model, "decoder")
        # By the name of the vocabulary that each is for.
        self.embeddings = {"vocabulary": self.decoder.embedding}
        if has_layer(model, "source_embedding"):
            self.embeddings["source_vocabulary"] = model.get_layer("source_embedding")
        self.source_embedding = self.embeddings.get("source_vocabulary", self.decoder.embedding)
        self.can_extract = has_layer(model, SENTENCE_SCORER)
        self._model = model
        names = ["source", "roles"] if has_layer(model, "roles") else ["source"]
        inputs = {name: named_layer(model, name).output for name in names}
        outputs = [named_layer(model, name).output for name in ("memory", "summary")]
        self._encoder = with_device_layers(keras.Model(inputs, outputs))

    def encode(self, ids: Tensors, *, training: bool = False) -> Encoded:
        inputs = {name: ids[name] for name in self._encoder.input}
        memory, summary = self._encoder(inputs, training=training)
        return Encoded(memory, ids["source_ids"], summary)

    def score(self, evidence: Evidence, *, training: bool = False) -> Tensors:
        """The logits of the `sentences` and of the `tokens`."""
        inputs = evidence.inputs()
        vectors = self.source_embedding(inputs.pop("windows"))
        inputs["vectors"] = keras.ops.reshape(vectors, (-1, WINDOW * vectors.shape[-1]))
        return named_layer(self._model, SENTENCE_SCORER)(inputs, training=training)
