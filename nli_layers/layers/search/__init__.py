"""Beam search and sampling, over any model that predicts one token at a time."""
