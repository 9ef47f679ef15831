"""Attention and decoding layers for Keras 3, on TensorFlow, JAX and PyTorch."""

import nli_layers.migrations.layers as _stored_layers  # noqa: F401 (registers them)
from nli_layers.layers.alignment.conv_align_block import ConvAlignBlock
from nli_layers.layers.alignment.conv_pair_encoder import ConvPairEncoder
from nli_layers.layers.alignment.esim_enhance import ESIMEnhance
from nli_layers.layers.alignment.lexical_match import LexicalMatch
from nli_layers.layers.alignment.masked_bi_attention import MaskedBiAttention
from nli_layers.layers.alignment.masked_pooling import MaskedPooling
from nli_layers.layers.attention.bahdanau_attention import BahdanauAttention, coverage_loss
from nli_layers.layers.attention.luong_attention import LuongAttention
from nli_layers.layers.attention.pointer_generator import PointerGenerator
from nli_layers.layers.decoders.decoder import Encoded
from nli_layers.layers.decoders.recurrent_decoder import RecurrentDecoder
from nli_layers.layers.decoders.transformer_decoder import TransformerDecoder
from nli_layers.layers.decoders.transformer_encoder import TransformerEncoder
from nli_layers.layers.pretrained.bart import BartDecoder
from nli_layers.layers.pretrained.bert import BertEncoder
from nli_layers.layers.pretrained.cross_encoder import CrossEncoder
from nli_layers.layers.pretrained.deberta import DebertaEncoder
from nli_layers.layers.pretrained.language_model_decoder import LanguageModelDecoder
from nli_layers.layers.search.beam_search_decoder import BeamSearchDecoder
from nli_layers.layers.search.hypotheses import Hypotheses
from nli_layers.layers.search.sampling_decoder import SamplingDecoder

__all__ = [
    "BahdanauAttention",
    "BartDecoder",
    "BeamSearchDecoder",
    "BertEncoder",
    "ConvAlignBlock",
    "ConvPairEncoder",
    "CrossEncoder",
    "DebertaEncoder",
    "ESIMEnhance",
    "Encoded",
    "Hypotheses",
    "LanguageModelDecoder",
    "LexicalMatch",
    "LuongAttention",
    "MaskedBiAttention",
    "MaskedPooling",
    "PointerGenerator",
    "RecurrentDecoder",
    "SamplingDecoder",
    "TransformerDecoder",
    "TransformerEncoder",
    "coverage_loss",
]
