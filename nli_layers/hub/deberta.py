"""DeBERTa-v2, DeBERTa-v3 and mDeBERTa, which all have the `model_type` deberta-v2."""

import keras

from nli_layers.hub.bert import BLOCK_PARTS, block_arguments
from nli_layers.hub.family import (
    BackboneDesign,
    Config,
    Embedded,
    Family,
    UnsupportedError,
    require,
)
from nli_layers.hub.tokenizers import TokenizerKind
from nli_layers.hub.weights import ZEROS, Weights, assign
from nli_layers.layers.masking import Tensor
from nli_layers.layers.pretrained.deberta import DebertaEncoder

_BLOCK_PARTS = BLOCK_PARTS | {x: f"attention.self.{x}_proj" for x in ("query", "key", "value")}


def _design(config: Config, end_id: int) -> BackboneDesign:
    width, kernel_size = config["hidden_size"], config.get("conv_kernel_size", 0)
    terms = config.get("pos_att_type") or []
    terms = terms.split("|") if isinstance(terms, str) else terms
    require({"pos_att_type": sorted(x.strip().lower() for x in terms)}, pos_att_type=["c2p", "p2c"])
    head_size = width // config["num_attention_heads"]
    require(config, embedding_size=width, attention_head_size=head_size)
    if kernel_size:
        require({"conv_act": "tanh", **config}, conv_act="gelu", conv_groups=1)
    if (buckets := config.get("position_buckets", -1)) < 1:
        raise UnsupportedError("no position_buckets, and only a model with them loads")
    distance = config.get("max_relative_positions", -1)
    encoder = block_arguments(config) | {
        "num_buckets": buckets,
        "max_distance": distance if distance > 0 else config["max_position_embeddings"],
        "kernel_size": kernel_size,
        "epsilon": config.get("layer_norm_eps", 1e-7),
    }
    return BackboneDesign("deberta-v2", width, encoder, head_activation="gelu")


def _layers(design: BackboneDesign, tokens: Embedded, pooled: bool) -> Tensor:
    encoder = DebertaEncoder(**design.encoder, pooled=pooled, initializer=ZEROS, name="deberta")
    return encoder(tokens.x, mask=tokens.mask)


def _fill(backbone: keras.Model, weights: Weights) -> None:
    encoder = backbone.get_layer("deberta")
    assign(encoder.distances, weights.read("encoder.rel_embeddings.weight"))
    weights.fill(encoder.norm, "embeddings.LayerNorm")
    weights.fill(encoder.distance_norm, "encoder.LayerNorm")
    weights.fill_each(encoder.blocks, "encoder.layer", _BLOCK_PARTS)
    if encoder.kernel_size:
        kernel = weights.read("encoder.conv.conv.weight")  # [out, in, window]
        assign(encoder.convolution.kernel, kernel.T.reshape(-1, len(kernel)))
        assign(encoder.convolution.bias, weights.read("encoder.conv.conv.bias"))
        weights.fill(encoder.convolution_norm, "encoder.conv.LayerNorm")


DEBERTA = Family(
    tokenizer=TokenizerKind("deberta_sentence_pieces", ("DebertaV2Tokenizer",)),
    required={
        "hidden_act": "gelu",
        "pooler_hidden_act": "gelu",
        "type_vocab_size": 0,
        "relative_attention": True,
        "share_att_key": True,
        "position_biased_input": False,
        "norm_rel_ebd": "layer_norm",
    },
    defaults={
        "relative_attention": False,
        "share_att_key": False,
        "position_biased_input": True,
        "norm_rel_ebd": "none",
    },
    design=_design,
    layers=_layers,
    fill=_fill,
    prefix="deberta",
    hidden="pooler.dense",
    logits="classifier",
)
