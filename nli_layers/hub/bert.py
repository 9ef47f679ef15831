"""BERT, RoBERTa and DistilBERT classifiers: their settings and weights, as layers of ours."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers

from nli_layers.errors import InputError
from nli_layers.layers.pretrained.bert import PooledBert
from nli_layers.layers.pretrained.cross_encoder import CrossEncoder
from nli_layers.text.vocabulary import Vocabulary

ARCHITECTURE = "hugging_face"
_FIXED_SETTINGS = {
    "hidden_act": "gelu",
    "activation": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
}


@dataclasses.dataclass(frozen=True)
class Family:
    """The defaults are BERT's.

    Attributes:
        config_keys: For the width and for `PooledBert`'s arguments, their keys in `config.json`.
        prefix, blocks, block_parts, hidden, logits: The names of the weights.
        first_position: The row of the position table that the first token takes.
        reads_segments: Whether the second text has a segment embedding of its own. If not, and
            there is such a table, every token takes its first row.
        tokenizer_classes: Those of transformers that give this family its usual inputs.
        fixed: Settings of `config.json` that must have these values, beside those of any family.
    """

    config_keys: dict[str, str]
    block_parts: dict[str, str]
    prefix: str = "bert"
    blocks: str = "encoder.layer"
    hidden: str = "bert.pooler.dense"
    logits: str = "classifier"
    head_activation: str = "tanh"
    first_position: int = 0
    has_segment_table: bool = True
    reads_segments: bool = True
    byte_pairs: bool = False
    tokenizer_classes: tuple[str, ...] = ("BertTokenizer",)
    fixed: dict[str, object] = dataclasses.field(default_factory=dict)


BERT = Family(
    config_keys={
        "width": "hidden_size",
        "num_layers": "num_hidden_layers",
        "num_heads": "num_attention_heads",
        "hidden_width": "intermediate_size",
        "dropout": "hidden_dropout_prob",
    },
    block_parts={
        "query": "attention.self.query",
        "key": "attention.self.key",
        "value": "attention.self.value",
        "mix": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "expand": "intermediate.dense",
        "contract": "output.dense",
        "output_norm": "output.LayerNorm",
    },
)
ROBERTA = dataclasses.replace(
    BERT,
    prefix="roberta",
    hidden="classifier.dense",
    logits="classifier.out_proj",
    first_position=2,
    reads_segments=False,
    byte_pairs=True,
    tokenizer_classes=("RobertaTokenizer",),
    # transformers counts RoBERTa's positions from this id.
    fixed={"pad_token_id": 1},
)
DISTILBERT = Family(
    config_keys={
        "width": "dim",
        "num_layers": "n_layers",
        "num_heads": "n_heads",
        "hidden_width": "hidden_dim",
        "dropout": "dropout",
    },
    block_parts={
        "query": "attention.q_lin",
        "key": "attention.k_lin",
        "value": "attention.v_lin",
        "mix": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "expand": "ffn.lin1",
        "contract": "ffn.lin2",
        "output_norm": "output_layer_norm",
    },
    prefix="distilbert",
    blocks="transformer.layer",
    hidden="pre_classifier",
    head_activation="relu",
    has_segment_table=False,
    tokenizer_classes=("DistilBertTokenizer", "BertTokenizer"),
    reads_segments=False,
)

# By `model_type`.
FAMILIES = {"bert": BERT, "roberta": ROBERTA, "distilbert": DISTILBERT}


@dataclasses.dataclass(frozen=True)
class BertDesign:
    """What it takes to build such a model again, as its folder stores it.

    Attributes:
        encoder: The arguments of `PooledBert`.
        separator_id: As for `CrossEncoder`.
    """

    width: int
    encoder: dict[str, Any]
    segments: bool
    separator_id: int | None
    head_activation: str


def build_bert(design: BertDesign, vocabulary_size: int, label_count: int) -> keras.Model:
    """A model from `premise` and `hypothesis` ids, padded with zeros, to logits."""

    def id_inputs(*names: str) -> dict[str, keras.KerasTensor]:
        return {name: keras.Input((None,), dtype="int32", name=name) for name in names}

    joined = id_inputs("token_ids", "padding_mask")
    x = layers.Embedding(vocabulary_size, design.width, name="token_embedding")(joined["token_ids"])
    if design.segments:
        joined |= id_inputs("segment_ids")
        x += layers.Embedding(2, design.width, name="segment_embedding")(joined["segment_ids"])
    pooled = PooledBert(**design.encoder, name="bert")(x, mask=joined["padding_mask"])
    backbone = keras.Model(joined, {"pooled_output": pooled}, name="backbone")

    inputs = id_inputs("premise", "hypothesis")
    encoder = CrossEncoder(backbone, 0, design.separator_id, pooled=True, name="encoder")
    head = layers.Dense(design.width, design.head_activation, name="hidden")
    hidden = layers.Dropout(design.encoder["dropout"])(head(encoder(*inputs.values())))
    logits = layers.Dense(label_count, dtype="float32", name="logits")(hidden)
    return keras.Model(inputs, logits, name=ARCHITECTURE)


def family_of(source: str, config: Mapping[str, Any]) -> Family:
    kind = config.get("model_type")
    if kind not in FAMILIES:
        raise InputError(
            f"{source} is a {kind} model. The families that load are {', '.join(FAMILIES)}."
        )
    classes = config.get("architectures") or []
    if not any(name.endswith("ForSequenceClassification") for name in classes):
        raise InputError(
            f"{source} has no classification head. To train one on it, give it as `encoder`."
        )
    for key, value in (_FIXED_SETTINGS | FAMILIES[kind].fixed).items():
        if config.get(key, value) != value:
            raise InputError(f"{source} has {key} {config[key]}, and only {value} loads.")
    return FAMILIES[kind]


def design_of(config: Mapping[str, Any], family: Family, vocabulary: Vocabulary) -> BertDesign:
    own = {name: config[key] for name, key in family.config_keys.items()}
    width = own.pop("width")
    max_length = config["max_position_embeddings"] - family.first_position
    return BertDesign(
        width,
        own | {"max_length": max_length, "epsilon": config.get("layer_norm_eps", 1e-12)},
        family.reads_segments,
        vocabulary.end_id if family.byte_pairs else None,
        family.head_activation,
    )


def set_weights(
    model: keras.Model,
    stored: Mapping[str, np.ndarray],
    family: Family,
    rows: list[int],
    columns: list[int],
) -> None:
    """`rows` and `columns` give the stored place of each of our tokens and labels."""
    # Early checkpoints have other names for a normalisation's weights.
    stored = {
        k.replace(".gamma", ".weight").replace(".beta", ".bias"): x for k, x in stored.items()
    }

    def fill(layer: keras.Layer, name: str, taken: Any = slice(None)) -> None:
        layer.set_weights([stored[f"{name}.weight"][taken].T, stored[f"{name}.bias"][taken]])

    def table(name: str) -> np.ndarray:
        return stored[f"{family.prefix}.embeddings.{name}_embeddings.weight"].astype("float32")

    backbone = model.get_layer("encoder").backbone
    bert, positions = backbone.get_layer("bert"), table("position")[family.first_position :]
    backbone.get_layer("token_embedding").set_weights([table("word")[rows]])
    if family.reads_segments:
        backbone.get_layer("segment_embedding").set_weights([table("token_type")[:2]])
    elif family.has_segment_table:
        positions += table("token_type")[0]
    bert.positions.assign(positions)
    fill(bert.norm, f"{family.prefix}.embeddings.LayerNorm")
    for number, block in enumerate(bert.blocks):
        for part, name in family.block_parts.items():
            fill(getattr(block, part), f"{family.prefix}.{family.blocks}.{number}.{name}")
    fill(model.get_layer("hidden"), family.hidden)
    fill(model.get_layer("logits"), family.logits, columns)
