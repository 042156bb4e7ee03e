"""The classes that scene augmentations read or create."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.training.labelled_points import build_class_mask


class ClassRoles(NamedTuple):
    """Class masks by role. A mask is 0 if the scheme or the model lacks the class."""

    ground: np.uint64
    water: np.uint64
    vegetation: np.uint64
    building: np.uint64
    bridge: np.uint64
    wire: np.uint64
    tower: np.uint64
    low_noise: np.uint64
    high_noise: np.uint64

    @classmethod
    def from_scheme(cls, scheme: ClassScheme, model_codes: Sequence[int]) -> Self:
        return cls(*(build_class_mask(model_codes, scheme.get_role_codes(role)) for role in cls._fields))

    @property
    def terrain(self) -> np.uint64:
        return self.ground | self.water

    @property
    def noise(self) -> np.uint64:
        return self.low_noise | self.high_noise
