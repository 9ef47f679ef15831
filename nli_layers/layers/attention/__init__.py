"""Layers with which a decoder reads its source, one step at a time."""
