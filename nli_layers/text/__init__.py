"""Tokenisers and vocabularies, as TensorFlow graph ops."""
