"""One interface to the point clouds of pycc (CloudCompare 2.13 and 2.14) and of CloudComPy."""

from __future__ import annotations

import re
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from .protocol import RECORD_KEY, UNITS_KEY, CloudDescription

_MAX_COLOUR_RAMP_STEPS = 1024  # Reading ccColorScale.MAX_STEPS raises an error.
# CloudCompare puts a loaded cloud into a group that is named "file name (directory)".
_FILE_GROUP_PATTERN = re.compile(r"(?P<name>.+?\.la[sz]) \((?P<directory>.+)\)", re.IGNORECASE)


class HostCloud(ABC):
    def __init__(self, entity: Any, source_path: str | None = None) -> None:
        self.entity = entity
        self._source_path = source_path

    @property
    def name(self) -> str:
        return self.entity.getName()

    @property
    def point_count(self) -> int:
        return self.entity.size()

    @property
    def field_names(self) -> list[str]:
        return [self.entity.getScalarFieldName(index) for index in range(self.entity.getNumberOfScalarFields())]

    @abstractmethod
    def read_points(self) -> np.ndarray:
        """Return the local coordinates: (global + shift) * scale."""

    @abstractmethod
    def read_colours(self) -> np.ndarray:
        """Return RGBA values of type uint8."""

    @abstractmethod
    def read_field(self, name: str) -> np.ndarray:
        """Return the values of a field. They may be a view, which deleting the field invalidates."""

    @abstractmethod
    def add_field(self, name: str, values: np.ndarray) -> None:
        """Raise MemoryError or RuntimeError if the host cannot allocate the field."""

    @abstractmethod
    def get_metadata(self, key: str) -> Any:
        """Return None if the cloud has no such entry."""

    @abstractmethod
    def set_metadata(self, key: str, value: str) -> None: ...

    @abstractmethod
    def _get_shift(self) -> list[float]: ...

    def describe(self) -> CloudDescription:
        return CloudDescription(
            name=self.name,
            point_count=self.point_count,
            field_names=self.field_names,
            has_colours=bool(self.entity.hasColors()),
            shift=self._get_shift(),
            scale=self.entity.getGlobalScale(),
            projection=self.get_metadata("LAS.projection"),
            point_format=self.get_metadata("LAS.point_format"),
            has_las_metadata=isinstance(self, PyccCloud),
            source_path=self._source_path,
            record=self.get_metadata(RECORD_KEY),
            units=self.get_metadata(UNITS_KEY),
        )

    def delete_field(self, name: str) -> None:
        """Do nothing if there is no such field."""
        if name in self.field_names:
            self.entity.deleteScalarField(self.field_names.index(name))

    def rename_field(self, name: str, new_name: str) -> None:
        field = self._get_field(name)
        field.computeMinAndMax()
        field.setName(new_name)

    def display_field(self, name: str | None, colour_scale: str | None = None) -> None:
        """Colour the cloud by a field, with the colour scale in this XML text. With no field, show its own colours."""
        if name is not None:
            self.entity.setCurrentDisplayedScalarField(self.field_names.index(name))
        self.entity.showSF(name is not None)
        self.entity.showColors(name is None)

    def _get_field(self, name: str) -> Any:
        return self.entity.getScalarField(self.field_names.index(name))  # Deleting a field renumbers the others.


class PyccCloud(HostCloud):
    def __init__(self, entity: Any, source_path: str | None = None) -> None:
        super().__init__(entity, source_path or _find_source_path(entity))

    def read_points(self) -> np.ndarray:
        return self.entity.points()

    def read_colours(self) -> np.ndarray:
        return self.entity.colors()

    def read_field(self, name: str) -> np.ndarray:
        field = self._get_field(name)
        # Only 2.14 has toArray(). Its asArray() is a proxy that takes 75 times as long to convert.
        return field.toArray() if hasattr(field, "toArray") else field.asArray()

    def add_field(self, name: str, values: np.ndarray) -> None:
        self.entity.addScalarField(name, values)

    def get_metadata(self, key: str) -> Any:
        return self.entity.getMetaData(key)

    def set_metadata(self, key: str, value: str) -> None:
        self.entity.setMetaData(key, value)

    def display_field(self, name: str | None, colour_scale: str | None = None) -> None:
        if name is not None and colour_scale is not None:
            field = self._get_field(name)
            field.setColorScale(_load_colour_scale(colour_scale))
            field.setColorRampSteps(_MAX_COLOUR_RAMP_STEPS)
        self.entity.showSFColorsScale(name is not None)
        super().display_field(name)

    def _get_shift(self) -> list[float]:
        shift = self.entity.getGlobalShift()
        return [shift.x, shift.y, shift.z]


class CloudComPyCloud(HostCloud):
    """Uses only the methods that the releases of 2024 to 2026 share."""

    _metadata_by_entity: ClassVar[WeakKeyDictionary[Any, dict[str, str]]] = WeakKeyDictionary()
    """CloudComPy binds no metadata, so it is kept for as long as the script holds the cloud."""

    def read_points(self) -> np.ndarray:
        return self.entity.toNpArrayCopy()

    def read_colours(self) -> np.ndarray:
        return self.entity.colorsToNpArrayCopy()

    def read_field(self, name: str) -> np.ndarray:
        return self._get_field(name).toNpArrayCopy()

    def add_field(self, name: str, values: np.ndarray) -> None:
        field_index = self.entity.addScalarField(name)
        if field_index < 0:
            raise MemoryError
        self.entity.getScalarField(field_index).fromNpArrayCopy(values.astype(np.float32))

    def get_metadata(self, key: str) -> Any:
        return self._metadata_by_entity.get(self.entity, {}).get(key)

    def set_metadata(self, key: str, value: str) -> None:
        self._metadata_by_entity.setdefault(self.entity, {})[key] = value

    def _get_shift(self) -> list[float]:
        return list(self.entity.getGlobalShift())


def wrap_entity(entity: Any, source_path: str | None = None) -> HostCloud | None:
    """Return None if `entity` is a mesh, a group or anything else that is not a point cloud."""
    if hasattr(entity, "getScalarFieldDic"):
        return CloudComPyCloud(entity, source_path)
    if hasattr(entity, "points") and hasattr(entity, "addScalarField"):
        return PyccCloud(entity, source_path)
    return None


def _find_source_path(entity: Any) -> str | None:
    parent = entity.getParent()
    match = _FILE_GROUP_PATTERN.fullmatch(parent.getName()) if parent is not None else None
    return str(Path(match["directory"], match["name"])) if match else None


def _load_colour_scale(xml_text: str) -> Any:
    """pycc can build a colour scale only from a file."""
    import pycc

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "scale.xml")
        path.write_text(xml_text, encoding="utf-8")
        return pycc.ccColorScale.LoadFromXML(str(path))
