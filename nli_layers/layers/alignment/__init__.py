"""Layers that compare two sequences."""
