"""The parts of a summariser's model, found by the names of its layers."""

import keras

from nli_layers.data.batches import Tensors
from nli_layers.layers.decoder import Decoder, Encoded
from nli_layers.tasks.task import has_layer, named_layer
from nli_layers.training.cpu_layers import with_cpu_layers


class Parts:
    def __init__(self, model: keras.Model) -> None:
        self.decoder: Decoder = named_layer(model, "decoder")
        # By the name of the vocabulary that each is for.
        self.embeddings = {"vocabulary": self.decoder.embedding}
        if has_layer(model, "source_embedding"):
            self.embeddings["source_vocabulary"] = model.get_layer("source_embedding")
        names = ["source", "roles"] if has_layer(model, "roles") else ["source"]
        inputs = {name: named_layer(model, name).output for name in names}
        outputs = [named_layer(model, name).output for name in ("memory", "summary")]
        self._encoder = with_cpu_layers(keras.Model(inputs, outputs))

    def encode(self, ids: Tensors, *, training: bool = False) -> Encoded:
        inputs = {name: ids[name] for name in self._encoder.input}
        memory, summary = self._encoder(inputs, training=training)
        return Encoded(memory, ids["source_ids"], summary)
