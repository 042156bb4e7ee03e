"""Fakes of pycc and CloudComPy. They reproduce the pitfalls that were observed in the real ones or their source."""

import itertools
import types
from xml.etree import ElementTree

import numpy as np

_LAS_FIELD_NAMES = {
    "intensity": "Intensity",
    "return_number": "Return Number",
    "number_of_returns": "Number Of Returns",
    "classification": "Classification",
}
_unique_ids = itertools.count(1)


class _Field:
    def __init__(self, name, values):
        self.name = name
        self.colour_scale = None
        self.has_range = False
        self.set_values(values)

    def setName(self, name):
        self.name = name

    def computeMinAndMax(self):
        self.has_range = True

    def setColorScale(self, colour_scale):
        self.colour_scale = colour_scale

    def setColorRampSteps(self, step_count):
        assert step_count <= 1024


class Field213(_Field):
    """CloudCompare 2.13 stores float32 values."""

    def set_values(self, values):
        self._values = np.array(values, np.float32)

    def get_values(self):
        return self._values.copy()

    def asArray(self):
        return self._values


class Field214(_Field):
    """CloudCompare 2.14 stores float32 differences from the first value."""

    def set_values(self, values):
        self._offset = float(np.nan_to_num(values[0]))
        self._differences = (np.asarray(values, np.float64) - self._offset).astype(np.float32)

    def get_values(self):
        return self._differences.astype(np.float64) + self._offset

    def asArray(self):
        raise AssertionError("in 2.14 this is a slow proxy, and a masked write to it overwrites the whole field")

    def toArray(self):
        return self.get_values()


class _CloudComPyField(Field214):
    def toNpArrayCopy(self):
        return self.get_values()

    def fromNpArrayCopy(self, values):
        assert len(values) == len(self._differences), "the real method reads past the end"
        self.set_values(values)


class _FakeCloud:
    def __init__(self, cloud, field_class, scale=1.0, is_shifted=True, name="tuile é 1"):
        self._field_class = field_class
        self._scale = scale
        self._name = name
        self._shift = -np.round(cloud.xyz[0], -2) if is_shifted else np.zeros(3)
        self._points = ((cloud.xyz + self._shift) * scale).astype(np.float32)
        self._points.flags.writeable = False
        self._colours = None
        if "red" in cloud:
            channels = [cloud[channel] >> 8 for channel in ("red", "green", "blue")]
            self._colours = np.column_stack([*channels, np.full(len(cloud), 255)]).astype(np.uint8)
        self.fields = []
        for dimension in cloud.dimensions:
            if dimension.startswith("prob_"):
                self.fields.append(field_class(dimension, cloud[dimension]))
            elif dimension in _LAS_FIELD_NAMES and cloud[dimension].any():  # All-zero standard fields are not loaded.
                self.fields.append(field_class(_LAS_FIELD_NAMES[dimension], cloud[dimension]))
        self.displayed_field = None
        self.is_field_shown = False

    def read_fields(self):
        return {field.name: field.get_values() for field in self.fields}

    def read_labels(self):
        return self.read_fields()["Classification"]

    def edit_labels(self, labels):
        """Change the labels as a user would."""
        next(field for field in self.fields if field.name == "Classification").set_values(labels)

    def getName(self):
        return self._name

    def size(self):
        return len(self._points)

    def getGlobalScale(self):
        return self._scale

    def hasColors(self):
        return self._colours is not None

    def getNumberOfScalarFields(self):
        return len(self.fields)

    def getScalarFieldName(self, index):
        return self.fields[index].name

    def getScalarField(self, index):
        return self.fields[index]

    def deleteScalarField(self, index):
        self.fields[index] = self.fields[-1]  # The last field takes the index of the deleted one.
        self.fields.pop()

    def setCurrentDisplayedScalarField(self, index):
        self.displayed_field = self.fields[index]

    def showSF(self, is_shown):
        self.is_field_shown = is_shown

    def showColors(self, is_shown):
        self.is_field_shown &= not is_shown


class FakePyccCloud(_FakeCloud):
    def __init__(self, cloud, field_class=Field214, **arguments):
        super().__init__(cloud, field_class, **arguments)
        self.metadata = {}
        self.max_field_count = 99
        self.is_legend_shown = False
        self._parent = None
        self._unique_id = next(_unique_ids)

    def set_source_file(self, path):
        """Put the cloud into the group that CloudCompare creates for a loaded file."""
        self._parent = types.SimpleNamespace(getName=lambda: f"{path.name} ({path.parent})")

    def getParent(self):
        return self._parent

    def getUniqueID(self):
        return self._unique_id

    def points(self):
        return self._points

    def colors(self):
        return self._colours

    def getGlobalShift(self):
        x, y, z = self._shift.tolist()
        return types.SimpleNamespace(x=x, y=y, z=z)

    def getMetaData(self, key):
        return self.metadata.get(key)

    def setMetaData(self, key, value):
        assert isinstance(value, str | int | float)
        self.metadata[key] = value

    def showSFColorsScale(self, is_shown):
        self.is_legend_shown = is_shown

    def addScalarField(self, name, values):
        if any(field.name == name for field in self.fields) or len(self.fields) >= self.max_field_count:
            raise RuntimeError("Failed to add scalar field")
        self.fields.append(self._field_class(name, np.zeros(self.size())))
        if len(values) != self.size():  # The empty field remains.
            raise ValueError("value must have the same len as the point cloud")
        self.fields[-1].set_values(values)


class FakeCloudComPyCloud(_FakeCloud):
    def __init__(self, cloud):
        super().__init__(cloud, _CloudComPyField)

    def toNpArrayCopy(self):
        return self._points.copy()

    def colorsToNpArrayCopy(self):
        return self._colours.copy()

    def getGlobalShift(self):
        return tuple(self._shift.tolist())

    def getScalarFieldDic(self):
        return {field.name: index for index, field in enumerate(self.fields)}

    def addScalarField(self, name):
        if name in self.getScalarFieldDic():
            return -1
        self.fields.append(_CloudComPyField(name, np.zeros(self.size())))
        return len(self.fields) - 1


class _FakeProgressDialog:
    def __init__(self, application):
        self._application = application

    def start(self):
        self._application.open_progress_dialog_count += 1

    def stop(self):
        self._application.open_progress_dialog_count -= 1

    def setMethodTitle(self, title):
        assert isinstance(title, str)

    def setInfo(self, text):
        assert isinstance(text, str)

    def update(self, percent):
        assert 0 <= percent < 100, "Qt closes the dialog at 100"

    def isCancelRequested(self):
        return self._application.is_cancel_requested


class FakePycc(types.ModuleType):
    """The modules pycc and cccorelib, the application and its 3D view, in one object."""

    PythonPluginInterface = type("PythonPluginInterface", (), {})
    Action = types.SimpleNamespace
    ccColorScale = types.SimpleNamespace(LoadFromXML=ElementTree.parse)

    def __init__(self):
        super().__init__("pycc")
        self.errors = []
        self.console_lines = []
        self.ccLog = types.SimpleNamespace(
            Error=self.errors.append, Print=self.console_lines.append, Warning=self.console_lines.append
        )
        self.selected_entities = []
        self.zoomed_boxes = []
        self.is_frozen = False
        self.is_cancel_requested = False
        self.open_progress_dialog_count = 0
        self.redraw_count = 0

    def GetInstance(self):
        return self

    def getSelectedEntities(self):
        return self.selected_entities

    def freezeUI(self, is_frozen):
        self.is_frozen = is_frozen

    def updateUI(self):
        assert not self.is_frozen

    def redrawAll(self):
        self.redraw_count += 1

    def ProcessEvents(self):
        assert self.is_frozen

    def ccProgressDialog(self, has_cancel_button):
        assert has_cancel_button
        return _FakeProgressDialog(self)

    def CCVector3(self, x, y, z):
        return np.array([x, y, z], np.float32)

    def ccBBox(self, minimum, maximum, is_valid):
        assert is_valid
        return np.array([minimum, maximum])

    def getActiveGLWindow(self):
        return self

    def updateConstellationCenterAndZoom(self, box):
        self.zoomed_boxes.append(box)
