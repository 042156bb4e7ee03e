"""Trains the terrain network: `python -m pointprior.training.terrain RECIPE.toml`."""
