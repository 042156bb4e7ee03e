"""Segmentation networks: their configuration, file format, inputs, backbones and prediction."""
