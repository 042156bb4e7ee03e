"""The class code of each material in each class scheme."""

import numpy as np

from pointprior.simulation.town.scanner import Scan
from pointprior.simulation.town.solids import Material

_ASPRS_GROUND = 2
_VEGETATION_HEIGHT_LIMITS = [0.12, 0.5, 1.5]  # metres: the tops of ground, low and medium vegetation in IGN's surveys
_MIN_BRIDGE_CLEARANCE = 0.3  # metres; a lower deck is ground
_CODES_BY_MATERIAL = {
    "asprs": np.array([2, 2, 2, 6, 6, 6, 1, 1, 1, 14, 9, 17, 3, 4, 5], np.uint8),
    "hessigheim": np.array([0, 1, 8, 4, 5, 10, 2, 3, 9, 3, 8, 1, 0, 6, 7], np.uint8),
}
SCHEME_CODES = {scheme: np.unique(codes) for scheme, codes in _CODES_BY_MATERIAL.items()}


def compute_labels(scan: Scan, scheme: str) -> np.ndarray:
    labels = _CODES_BY_MATERIAL[scheme][scan.materials]
    if scheme == "asprs":
        is_vegetation = scan.materials >= Material.HERBS
        height_bands = np.searchsorted(_VEGETATION_HEIGHT_LIMITS, scan.height_above_ground[is_vegetation])
        labels[is_vegetation] = _ASPRS_GROUND + height_bands
        is_abutment = (scan.materials == Material.BRIDGE) & (scan.height_above_ground < _MIN_BRIDGE_CLEARANCE)
        labels[is_abutment] = _ASPRS_GROUND
    return labels
