"""Random draws that several augmentations share."""

import numpy as np


def draw_log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def draw_direction(random: np.random.Generator) -> np.ndarray:
    """Return a horizontal unit vector."""
    angle = random.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])


def draw_rotation(random: np.random.Generator) -> np.ndarray:
    """Return a 2 x 2 rotation matrix, mirrored half of the time."""
    cosine, sine = draw_direction(random)
    mirror = random.choice([-1, 1])
    return np.array([[cosine, sine], [-mirror * sine, mirror * cosine]])


def draw_signed_distance(xyz: np.ndarray, random: np.random.Generator, max_bend: float = 0.0) -> np.ndarray:
    """Return each point's signed distance in plan from a line through a random point.

    The line is a sine wave whose amplitude is up to `max_bend` times its wavelength.
    """
    across = draw_direction(random)
    offsets = xyz[:, :2] - xyz[random.integers(len(xyz)), :2]
    distance = offsets @ across
    if max_bend:
        wavelength = draw_log_uniform(random, 20, 300)
        phase = offsets @ [-across[1], across[0]] * (2 * np.pi / wavelength)
        distance += random.uniform(0, max_bend) * wavelength * np.sin(phase.astype(np.float32))
    return distance


def draw_rectangle_distance(xyz: np.ndarray, sides: tuple[float, float], random: np.random.Generator) -> np.ndarray:
    """Return each point's signed Chebyshev distance in plan from a random rectangle; it is negative inside."""
    rotation = draw_rotation(random) if random.random() < 0.7 else np.eye(2)
    offsets = np.abs((xyz[:, :2] - xyz[random.integers(len(xyz)), :2]) @ rotation)
    half_length, half_width = (draw_log_uniform(random, *sides) / 2 for _ in range(2))
    return np.maximum(offsets[:, 0] - half_length, offsets[:, 1] - half_width)
