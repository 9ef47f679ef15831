"""BERT, and the families that have its layers: RoBERTa, XLM-R and DistilBERT."""

import dataclasses

import keras
import numpy as np

from nli_layers.hub.family import BackboneDesign, Config, Embedded, Family, arguments
from nli_layers.hub.tokenizers import ROBERTA_MARKERS, TokenizerKind
from nli_layers.hub.weights import ZEROS, Weights, assign
from nli_layers.layers.masking import Tensor
from nli_layers.layers.pretrained.bert import BertEncoder

# transformers counts RoBERTa's positions from the one after its padding id.
ROBERTA_PAD_ID, ROBERTA_FIRST_POSITION = 1, 2
BLOCK_PARTS = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "mix": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}
_DISTILBERT_PARTS = {
    "query": "attention.q_lin",
    "key": "attention.k_lin",
    "value": "attention.v_lin",
    "mix": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "expand": "ffn.lin1",
    "contract": "ffn.lin2",
    "output_norm": "output_layer_norm",
}


def block_arguments(config: Config) -> dict[str, object]:
    return arguments(
        config,
        num_layers="num_hidden_layers",
        num_heads="num_attention_heads",
        hidden_width="intermediate_size",
        dropout="hidden_dropout_prob",
    )


def _bert_design(config: Config, end_id: int, first_position: int = 0) -> BackboneDesign:
    encoder = block_arguments(config) | {
        "max_length": config["max_position_embeddings"] - first_position,
        "epsilon": config.get("layer_norm_eps", 1e-12),
    }
    return BackboneDesign("bert", config["hidden_size"], encoder, segments=True)


def _roberta_design(config: Config, end_id: int) -> BackboneDesign:
    design = _bert_design(config, end_id, ROBERTA_FIRST_POSITION)
    return dataclasses.replace(design, segments=False, separator_id=end_id)


def _distilbert_design(config: Config, end_id: int) -> BackboneDesign:
    encoder = arguments(
        config,
        num_layers="n_layers",
        num_heads="n_heads",
        hidden_width="hidden_dim",
        dropout="dropout",
        max_length="max_position_embeddings",
    )
    return BackboneDesign(
        "bert", config["dim"], encoder | {"epsilon": 1e-12}, head_activation="relu"
    )


def _layers(design: BackboneDesign, tokens: Embedded, pooled: bool) -> Tensor:
    encoder = BertEncoder(**design.encoder, pooled=pooled, initializer=ZEROS, name="bert")
    return encoder(tokens.x, mask=tokens.mask)


def _fill_bert(backbone: keras.Model, weights: Weights) -> None:
    assign(backbone.get_layer("segment_embedding").embeddings, _table(weights, "token_type")[:2])
    _fill(backbone, weights, _table(weights, "position"), "encoder.layer", BLOCK_PARTS)


def _fill_roberta(backbone: keras.Model, weights: Weights) -> None:
    # Every token has the first segment's embedding.
    positions = (
        _table(weights, "position")[ROBERTA_FIRST_POSITION:] + _table(weights, "token_type")[0]
    )
    _fill(backbone, weights, positions, "encoder.layer", BLOCK_PARTS)


def _fill_distilbert(backbone: keras.Model, weights: Weights) -> None:
    _fill(backbone, weights, _table(weights, "position"), "transformer.layer", _DISTILBERT_PARTS)


def _fill(
    backbone: keras.Model,
    weights: Weights,
    positions: np.ndarray,
    blocks: str,
    parts: dict[str, str],
) -> None:
    encoder = backbone.get_layer("bert")
    assign(encoder.positions, positions)
    weights.fill(encoder.norm, "embeddings.LayerNorm")
    weights.fill_each(encoder.blocks, blocks, parts)


def _table(weights: Weights, name: str) -> np.ndarray:
    return weights.read(f"embeddings.{name}_embeddings.weight").astype("float32")


BERT = Family(
    tokenizer=TokenizerKind("word_pieces", ("BertTokenizer",), segments=True),
    required={"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False},
    design=_bert_design,
    layers=_layers,
    fill=_fill_bert,
    prefix="bert",
    hidden="pooler.dense",
    logits="classifier",
)
ROBERTA = Family(
    tokenizer=TokenizerKind("byte_pairs", ("RobertaTokenizer",), ROBERTA_MARKERS),
    required={**BERT.required, "pad_token_id": ROBERTA_PAD_ID},
    design=_roberta_design,
    layers=_layers,
    fill=_fill_roberta,
    prefix="roberta",
    hidden="classifier.dense",
    logits="classifier.out_proj",
    first_position=ROBERTA_FIRST_POSITION,
)
XLM_ROBERTA = dataclasses.replace(
    ROBERTA,
    tokenizer=TokenizerKind("xlm_sentence_pieces", ("XLMRobertaTokenizer",), ROBERTA_MARKERS),
)
DISTILBERT = Family(
    tokenizer=TokenizerKind("word_pieces", ("DistilBertTokenizer", "BertTokenizer")),
    required={"activation": "gelu"},
    design=_distilbert_design,
    layers=_layers,
    fill=_fill_distilbert,
    prefix="distilbert",
    hidden="pre_classifier",
    logits="classifier",
)
