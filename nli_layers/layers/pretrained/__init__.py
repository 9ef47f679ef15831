"""Layers that run pretrained models."""
