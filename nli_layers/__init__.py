"""Attention and decoding layers for Keras 3, on TensorFlow, JAX and PyTorch."""

from nli_layers.layers.esim_enhance import ESIMEnhance
from nli_layers.layers.lexical_match import LexicalMatch
from nli_layers.layers.masked_bi_attention import MaskedBiAttention
from nli_layers.layers.masked_pooling import MaskedPooling

__all__ = ["ESIMEnhance", "LexicalMatch", "MaskedBiAttention", "MaskedPooling"]
