"""Scalar random draws."""

import math
from collections.abc import Mapping, Sequence

import numpy as np


class Sampler:
    """Draws scalars from `random`, with less overhead per call than the generator's own methods."""

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random

    def draw_uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self.random.random()

    def draw_log_uniform(self, low: float, high: float) -> float:
        return low * math.exp(math.log(high / low) * self.random.random())

    def draw_integer(self, low: int, high: int) -> int:
        """Return an integer from `low` to `high`, inclusive."""
        return low + int((high - low + 1) * self.random.random())

    def draw_bernoulli(self, probability: float) -> bool:
        return self.random.random() < probability

    def draw_sign(self) -> int:
        return 1 if self.draw_bernoulli(0.5) else -1

    def draw_angle(self) -> float:
        return self.draw_uniform(0, 2 * math.pi)

    def draw_item[Item](self, items: Sequence[Item]) -> Item:
        return items[self.draw_integer(0, len(items) - 1)]

    def draw_weighted[Item](self, weights: Mapping[Item, float]) -> Item:
        """Return a key of `weights`, with a probability proportional to its value."""
        cumulative_weights = np.cumsum(list(weights.values()))
        index = np.searchsorted(cumulative_weights, self.draw_uniform(0, cumulative_weights[-1]))
        return list(weights)[index]
