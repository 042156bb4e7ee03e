"""Encoder-decoder backbones. Each is one module with a `Backbone` subclass, and one entry in `registry.BACKBONES`."""
