"""Conversion between class codes and class indices.

A class code is the number that a file stores, from 0 to 255. A class index is the position of that class among a
classifier's classes: the column of a probability array, or a label of the MRF.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pointprior.runtime.errors import InputError

CODE_COUNT = 256
MAX_CODE = CODE_COUNT - 1
MISSING_INDEX = -1


class ClassIndex:
    """An immutable sequence of distinct class codes, in any order. Class index i has the code `codes[i]`."""

    def __init__(self, codes: Iterable[int]) -> None:
        self._codes = tuple(int(code) for code in codes)
        if not all(0 <= code <= MAX_CODE for code in self._codes):
            raise InputError(f"`codes` must be class codes from 0 to {MAX_CODE}, got {list(self._codes)}.")
        if len(set(self._codes)) != len(self._codes):
            raise InputError(f"`codes` must be distinct, got {list(self._codes)}.")

    def __len__(self) -> int:
        return len(self._codes)

    def __iter__(self) -> Iterator[int]:
        return iter(self._codes)

    def __contains__(self, code: object) -> bool:
        return code in self._codes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClassIndex) and self._codes == other._codes

    def __hash__(self) -> int:
        return hash(self._codes)

    def __repr__(self) -> str:
        return f"ClassIndex({list(self._codes)})"

    @property
    def codes(self) -> np.ndarray:
        """The class code of each class index, as a new uint8 array."""
        return np.array(self._codes, np.uint8)

    def get_index(self, code: int) -> int:
        """Return the class index of `code`. Raise `InputError` if it is not one of `codes`."""
        if code not in self._codes:
            raise InputError(f"class code {code} is not one of the classes {list(self._codes)}")
        return self._codes.index(code)

    def build_lookup_table(self, dtype: DTypeLike = np.int64) -> np.ndarray:
        """Return the class index of each of the 256 codes, or `MISSING_INDEX`. `dtype` is a signed integer type."""
        table = np.full(CODE_COUNT, MISSING_INDEX, dtype)
        table[self.codes] = np.arange(len(self))
        return table

    def to_indices(self, codes: ArrayLike, dtype: DTypeLike = np.int64) -> np.ndarray:
        """Return the class index of each of `codes`, or `MISSING_INDEX`. A negative code, "not scored", has none."""
        code_array = _convert_to_index_array(codes)
        indices = self.build_lookup_table(dtype)[code_array]
        if code_array.dtype.kind == "u":
            return indices
        return np.where(code_array < 0, MISSING_INDEX, indices)

    def to_codes(self, indices: ArrayLike) -> np.ndarray:
        """Return the class code of each of `indices`, as uint8."""
        return self.codes[_convert_to_index_array(indices)]

    def contains(self, codes: ArrayLike) -> np.ndarray:
        """Return a mask of the `codes` that have a class index."""
        return self.to_indices(codes, np.int16) != MISSING_INDEX


def _convert_to_index_array(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    return array if array.size else array.astype(np.intp)  # An empty list becomes float64, which cannot index.
