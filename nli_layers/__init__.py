"""Attention and decoding layers for Keras 3, on TensorFlow, JAX and PyTorch."""

from nli_layers.layers import pooled_bert  # noqa: F401 (stored models need it registered)
from nli_layers.layers.bahdanau_attention import BahdanauAttention, coverage_loss
from nli_layers.layers.beam_search_decoder import BeamSearchDecoder
from nli_layers.layers.conv_align_block import ConvAlignBlock
from nli_layers.layers.conv_pair_encoder import ConvPairEncoder
from nli_layers.layers.cross_encoder import CrossEncoder
from nli_layers.layers.decoder import Encoded
from nli_layers.layers.esim_enhance import ESIMEnhance
from nli_layers.layers.hypotheses import Hypotheses
from nli_layers.layers.language_model_decoder import LanguageModelDecoder
from nli_layers.layers.lexical_match import LexicalMatch
from nli_layers.layers.luong_attention import LuongAttention
from nli_layers.layers.masked_bi_attention import MaskedBiAttention
from nli_layers.layers.masked_pooling import MaskedPooling
from nli_layers.layers.pointer_generator import PointerGenerator
from nli_layers.layers.recurrent_decoder import RecurrentDecoder
from nli_layers.layers.sampling_decoder import SamplingDecoder
from nli_layers.layers.transformer_decoder import TransformerDecoder
from nli_layers.layers.transformer_encoder import TransformerEncoder

__all__ = [
    "BahdanauAttention",
    "BeamSearchDecoder",
    "ConvAlignBlock",
    "ConvPairEncoder",
    "CrossEncoder",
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
