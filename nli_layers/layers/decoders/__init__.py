"""Recurrent and Transformer decoders, and the Transformer encoder."""
