"""The formulas of `point_features.covariance` in torch operations. `torch.linalg.eigh` is slow on many 3×3 matrices."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pointprior.point_features.covariance import (
    COLLINEARITY_TOLERANCE,
    EPSILON,
    MIN_EIGENVALUE_SUM,
    MIN_NEIGHBOUR_COUNT,
)

MOMENT_COUNT = 10
"""The number of terms that `compute_monomials` returns."""


class _PlaneFit(NamedTuple):
    """The last axis of each tensor is the points."""

    mean: Tensor
    z_variance: Tensor
    eigenvalues: tuple[Tensor, Tensor, Tensor]
    """In descending order."""
    normal: Tensor


def compute_monomials(x: Tensor, y: Tensor, z: Tensor) -> list[Tensor]:
    """Return the terms whose sums over a neighbourhood are its moments."""
    return [torch.ones_like(x), x, y, z, x * x, x * y, x * z, y * y, y * z, z * z]


def evaluate_features(moments: Tensor, points: Tensor, names: Sequence[str]) -> Tensor:
    """Return (names, points) float32 features from (points, `MOMENT_COUNT`) moments.

    Each row of `points` must be relative to the same origin as its moments.
    """
    moments = moments.T.contiguous()
    neighbour_counts = moments[0]
    plane = _fit_plane(moments)
    largest, middle, smallest = plane.eigenvalues
    eigenvalue_sum = largest + middle + smallest
    formulas: dict[str, Callable[[], Tensor]] = {
        "linearity": lambda: (largest - middle) / largest,
        "planarity": lambda: (middle - smallest) / largest,
        "sphericity": lambda: smallest / largest,
        "anisotropy": lambda: (largest - smallest) / largest,
        "omnivariance": lambda: (largest * middle * smallest) ** (1 / 3),
        "eigenentropy": lambda: -(largest.xlogy(largest) + middle.xlogy(middle) + smallest.xlogy(smallest)),
        "eigenvalue_sum": lambda: eigenvalue_sum,
        "surface_variation": lambda: smallest / eigenvalue_sum,
        "verticality": lambda: 1 - plane.normal[2],
        "roughness": lambda: _compute_roughness(moments, points.T),
        "normal_x": lambda: plane.normal[0],
        "normal_y": lambda: plane.normal[1],
        "normal_z": lambda: plane.normal[2],
    }
    is_regular = (neighbour_counts >= MIN_NEIGHBOUR_COUNT) & (eigenvalue_sum >= MIN_EIGENVALUE_SUM)
    rows = []
    for name in names:
        if name == "neighbour_count":
            rows.append(neighbour_counts)
        elif name == "height_variation":
            rows.append(plane.z_variance.clamp(min=0).sqrt())
        else:
            degenerate_value = 1.0 if name == "normal_z" else 0.0
            rows.append(torch.where(is_regular, formulas[name](), degenerate_value))
    return torch.stack(rows).float()


def _fit_plane(moments: Tensor) -> _PlaneFit:
    means = moments[1:] / moments[0].clamp(min=1)
    x, y, z = means[:3]
    xx, xy, xz, yy, yz, zz = means[3:] - torch.stack([x * x, x * y, x * z, y * y, y * z, z * z])
    largest, middle, smallest = _compute_eigenvalues(xx, xy, xz, yy, yz, zz)
    normal = _compute_null_vector(xx - smallest, xy, xz, yy - smallest, yz, zz - smallest)
    return _PlaneFit(means[:3], zz, (largest, middle, smallest), normal)


def _compute_eigenvalues(
    xx: Tensor, xy: Tensor, xz: Tensor, yy: Tensor, yz: Tensor, zz: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    mean = (xx + yy + zz) / 3
    # The diagonal of the traceless matrix.
    a, b, c = xx - mean, yy - mean, zz - mean
    scale = ((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6).sqrt() + EPSILON
    determinant = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
    angle = (determinant / (2 * scale**3)).clamp(-1, 1).acos() / 3
    largest = mean + 2 * scale * angle.cos()
    smallest = (mean + 2 * scale * (angle + 2 * torch.pi / 3).cos()).clamp(min=0)
    middle = (3 * mean - largest - smallest).clamp(smallest, largest)
    return largest, middle, smallest


def _compute_null_vector(xx: Tensor, xy: Tensor, xz: Tensor, yy: Tensor, yz: Tensor, zz: Tensor) -> Tensor:
    adjugate_xx = yy * zz - yz * yz
    adjugate_yy = xx * zz - xz * xz
    adjugate_zz = xx * yy - xy * xy
    adjugate_xy = xz * yz - xy * zz
    adjugate_xz = xy * yz - xz * yy
    adjugate_yz = xy * xz - xx * yz
    x_row = torch.stack([adjugate_xx, adjugate_xy, adjugate_xz])
    y_row = torch.stack([adjugate_xy, adjugate_yy, adjugate_yz])
    z_row = torch.stack([adjugate_xz, adjugate_yz, adjugate_zz])
    largest_row = torch.where(adjugate_xx >= adjugate_yy, x_row, y_row)
    largest_row = torch.where(adjugate_zz >= adjugate_xx.maximum(adjugate_yy), z_row, largest_row)
    length = largest_row.square().sum(0).sqrt()
    unit_vector = torch.where(largest_row[2] >= 0, largest_row, -largest_row) / length
    z_axis = largest_row.new_tensor([[0.0], [0.0], [1.0]])
    return torch.where(length > COLLINEARITY_TOLERANCE * (xx + yy + zz) ** 2, unit_vector, z_axis)


def _compute_roughness(moments: Tensor, points: Tensor) -> Tensor:
    """Return each point's distance to the plane fitted to its other neighbours."""
    plane = _fit_plane(moments - torch.stack(compute_monomials(*points)))
    distances = ((plane.mean - points) * plane.normal).sum(0).abs()
    return torch.where(moments[0] > MIN_NEIGHBOUR_COUNT, distances, 0)
