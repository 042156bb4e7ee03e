"""The extra dimensions of a LAS point record, and their descriptors (LAS 1.4, section 4.3)."""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pointprior.io.columns import is_in_integer_range
from pointprior.io.las.header import EXTRA_BYTES, MAX_VLR_SIZE, RawLasHeader, Vlr
from pointprior.runtime.errors import OutputError

DESCRIPTOR_SIZE = 192
MAX_NAME_SIZE = 32
UNDOCUMENTED_NAME = "ExtraBytes"

# Data types 1 to 10. The deprecated types 11 to 30 are arrays of two or three of them.
_BASE_TYPES = tuple(map(np.dtype, ("u1", "i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f4", "<f8")))
_MAX_DATA_TYPE = 30
_OPAQUE_TYPE = 0  # its options field is the size in bytes
_TYPE_OFFSET = 2
_OPTIONS_OFFSET = 3
_NAME_OFFSET = 4
_NO_DATA_OFFSET = 40
_SCALE_OFFSET = 112
_OFFSET_OFFSET = 136
_NO_DATA_BIT = 1
_RANGE_BITS = 0b110
_SCALE_BIT = 8
_OFFSET_BIT = 16
# laspy takes the size of a larger opaque field for the scale and offset bits, and refuses the file.
_MAX_OPAQUE_SIZE = 7


class ExtraDimension(NamedTuple):
    """An extra dimension. `descriptor` is empty for bytes that the file does not describe."""

    name: str
    dtype: np.dtype
    descriptor: bytes = b""

    def _has_option(self, bit: int) -> bool:
        is_typed = self.descriptor and self.descriptor[_TYPE_OFFSET] != _OPAQUE_TYPE
        return bool(is_typed and self.descriptor[_OPTIONS_OFFSET] & bit)

    def _get_property(self, offset: int, kind: str = "f") -> np.ndarray:
        element_count = self.dtype.itemsize // self.dtype.base.itemsize
        return np.frombuffer(self.descriptor, f"<{kind}8", element_count, offset).reshape(self.dtype.shape)

    def _get_scaling(self) -> tuple[np.ndarray, np.ndarray] | None:
        if not self._has_option(_SCALE_BIT | _OFFSET_BIT):
            return None
        scale = self._get_property(_SCALE_OFFSET) if self._has_option(_SCALE_BIT) else np.ones(())
        offset = self._get_property(_OFFSET_OFFSET) if self._has_option(_OFFSET_BIT) else np.zeros(())
        return np.where(scale == 0, 1, scale), offset

    def _get_no_data(self) -> np.ndarray | None:
        if not self._has_option(_NO_DATA_BIT):
            return None
        with np.errstate(over="ignore", invalid="ignore"):
            return self._get_property(_NO_DATA_OFFSET, self.dtype.base.kind).astype(self.dtype.base)

    def decode(self, raw_values: np.ndarray) -> np.ndarray:
        """Return the scaled values, with NaN for `no_data`. 64-bit integers stay exact unless some are `no_data`."""
        values = raw_values
        if scaling := self._get_scaling():
            with np.errstate(over="ignore", invalid="ignore"):
                values = raw_values * scaling[0] + scaling[1]
        no_data = self._get_no_data()
        if no_data is None:
            return values
        missing_mask = raw_values == no_data
        if values.dtype.kind != "f" and values.itemsize == 8 and not missing_mask.any():
            return values
        return np.where(missing_mask, np.nan, values.astype(np.result_type(values.dtype, np.float32)))

    def encode(self, values: np.ndarray) -> np.ndarray | None:
        """Invert `decode`. Return None if the dimension cannot hold `values`."""
        if values.dtype.kind not in "biuf" or values.shape[1:] != self.dtype.shape:
            return None
        is_float = self.dtype.base.kind == "f"
        if scaling := self._get_scaling():
            values = (values - scaling[1]) / scaling[0]
            values = values if is_float else np.rint(values)
        no_data = self._get_no_data()
        if no_data is not None and values.dtype.kind == "f":
            values = np.where(np.isnan(values), no_data, values)
        if is_float:
            return values
        limits = np.iinfo(self.dtype.base)
        return values if is_in_integer_range(values, limits.min, limits.max) else None

    def with_name(self, name: str) -> "ExtraDimension":
        if name == self.name or not self.descriptor:
            return self._replace(name=name)
        descriptor = bytearray(self.descriptor)
        struct.pack_into(f"{MAX_NAME_SIZE}s", descriptor, _NAME_OFFSET, name.encode())
        return self._replace(name=name, descriptor=bytes(descriptor))

    def without_range(self) -> "ExtraDimension":
        """Return the dimension without its declared minimum and maximum, which new values invalidate."""
        if not self._has_option(_RANGE_BITS):
            return self
        descriptor = bytearray(self.descriptor)
        descriptor[_OPTIONS_OFFSET] &= ~_RANGE_BITS
        return self._replace(descriptor=bytes(descriptor))


def create_extra_dimension(name: str, values: np.ndarray) -> ExtraDimension:
    """Return a new dimension for `values`, or raise `OutputError` if LAS cannot hold it."""
    if not 0 < len(name.encode(errors="replace")) <= MAX_NAME_SIZE:
        raise OutputError(f"LAS cannot hold '{name}'; give it a name of 1 to {MAX_NAME_SIZE} bytes")
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise OutputError(
            f"LAS cannot hold '{name}', which has type {values.dtype} and shape {values.shape}; "
            "give it one number per point"
        )
    candidates = [base for base in _BASE_TYPES if _is_same_kind(values, base) and np.can_cast(values.dtype, base)]
    dtype = candidates[0] if candidates else np.dtype("<f8")
    return ExtraDimension(name, dtype, _create_descriptor(name, _BASE_TYPES.index(dtype) + 1, 0))


def _is_same_kind(values: np.ndarray, dtype: np.dtype) -> bool:
    return values.dtype.kind in ("b", dtype.kind)


def _create_descriptor(name: str, data_type: int, options: int) -> bytes:
    return struct.pack("<2xBB32s", data_type, options, name.encode(errors="replace")).ljust(DESCRIPTOR_SIZE, b"\0")


def _get_descriptor_dtype(descriptor: bytes) -> np.dtype | None:
    data_type = descriptor[_TYPE_OFFSET]
    if data_type > _MAX_DATA_TYPE:
        return None
    if data_type == _OPAQUE_TYPE:
        return _create_dtype(np.dtype(np.uint8), descriptor[_OPTIONS_OFFSET])
    extra_element_count, base_index = divmod(data_type - 1, len(_BASE_TYPES))
    return _create_dtype(_BASE_TYPES[base_index], extra_element_count + 1)


def _create_dtype(base: np.dtype, element_count: int) -> np.dtype:
    return base if element_count == 1 else np.dtype((base, (element_count,)))


def _decode_name(descriptor: bytes) -> str:
    encoded = descriptor[_NAME_OFFSET : _NAME_OFFSET + MAX_NAME_SIZE].split(b"\0")[0]
    try:
        return encoded.decode().strip()
    except UnicodeDecodeError:
        return encoded.decode("latin-1").strip()


def _split_descriptors(payload: bytes) -> list[bytes]:
    starts = range(0, len(payload) - DESCRIPTOR_SIZE + 1, DESCRIPTOR_SIZE)
    return [payload[start : start + DESCRIPTOR_SIZE] for start in starts]


def _compute_described_size(descriptors: Iterable[bytes]) -> int:
    return sum(dtype.itemsize for dtype in map(_get_descriptor_dtype, descriptors) if dtype is not None)


def _select_descriptors(payloads: Sequence[bytes], byte_count: int) -> list[bytes]:
    """Several records either continue each other, or are versions of one record of which one matches the points."""
    records = [_split_descriptors(payload) for payload in payloads]
    concatenated = [descriptor for record in records for descriptor in record]
    if _compute_described_size(concatenated) <= byte_count:
        return concatenated
    matching = [record for record in records if _compute_described_size(record) == byte_count]
    return matching[0] if matching else list(dict.fromkeys(concatenated))


def parse_extra_dimensions(
    header: RawLasHeader, byte_count: int, standard_names: Iterable[str], notes: list[str]
) -> list[ExtraDimension]:
    """Return dimensions with unique names that cover exactly the `byte_count` extra bytes of a point record."""
    names = set(standard_names)
    dimensions = []
    remaining_size = byte_count
    for descriptor in _select_descriptors(header.get_payloads(EXTRA_BYTES), byte_count):
        dtype = _get_descriptor_dtype(descriptor)
        name = _decode_name(descriptor) or UNDOCUMENTED_NAME
        if dtype is None or dtype.itemsize > remaining_size:
            notes.append(f"the extra dimension '{name}' is declared, but does not match the point records")
            break
        if dtype.itemsize:
            dimensions.append(ExtraDimension(_reserve_name(name, names), dtype, descriptor))
            remaining_size -= dtype.itemsize
    if remaining_size:
        dtype = _create_dtype(np.dtype(np.uint8), remaining_size)
        dimensions.append(ExtraDimension(_reserve_name(UNDOCUMENTED_NAME, names), dtype))
    return dimensions


def _reserve_name(name: str, names: set[str]) -> str:
    unique_name = name
    suffix = 1
    while unique_name in names:
        suffix += 1
        unique_name = f"{name}_{suffix}"
    names.add(unique_name)
    return unique_name


def update_extra_bytes_record(header: RawLasHeader, dimensions: Sequence[ExtraDimension]) -> None:
    """Make `header` describe `dimensions`, each once, in a single VLR. Undocumented bytes at the end stay so."""
    described = list(dimensions)
    if described and not described[-1].descriptor:
        described.pop()
    payload = b"".join(dimension.descriptor or _describe_opaque_bytes(dimension) for dimension in described)
    if header.get_payloads(EXTRA_BYTES) == [payload]:
        return
    if len(payload) > MAX_VLR_SIZE:
        raise OutputError(
            f"LAS holds at most {MAX_VLR_SIZE // DESCRIPTOR_SIZE} extra dimensions, got {len(described)}; request fewer"
        )
    indices = [index for index, record in enumerate(header.vlrs) if record.key == EXTRA_BYTES]
    template = header.find_record(EXTRA_BYTES) or Vlr(*EXTRA_BYTES, b"extra bytes", b"")
    header.remove_records(lambda record: record.key == EXTRA_BYTES)
    if payload:
        header.vlrs.insert(indices[0] if indices else len(header.vlrs), template._replace(data=payload))


def _describe_opaque_bytes(dimension: ExtraDimension) -> bytes:
    size = dimension.dtype.itemsize
    names: set[str] = set()
    return b"".join(
        _create_descriptor(_reserve_name(dimension.name, names), _OPAQUE_TYPE, min(_MAX_OPAQUE_SIZE, size - start))
        for start in range(0, size, _MAX_OPAQUE_SIZE)
    )
