import laspy
import numpy as np
import pytest

import pointprior
from pointprior.io.reading import read_cloud
from pointprior.runtime.errors import InputError

pye57 = pytest.importorskip("pye57")
libe57 = pye57.libe57

AXIS_FIELDS = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), np.eye(3), strict=True))
COLOUR_FIELDS = ("colorRed", "colorGreen", "colorBlue")


def create_structure(image_file, values):
    structure = libe57.StructureNode(image_file)
    for name, value in values.items():
        is_nested = isinstance(value, dict)
        structure.set(name, create_structure(image_file, value) if is_nested else libe57.FloatNode(image_file, value))
    return structure


def write_scan(path, fields, metadata):
    """Write one scan of float fields, with the structures in `metadata`, whose elements keep their order."""
    with pye57.E57(str(path), "w") as file:
        image_file = file.image_file
        arrays = {name: np.array(values, np.float64) for name, values in (AXIS_FIELDS | fields).items()}
        scan = create_structure(image_file, metadata)
        prototype = create_structure(image_file, dict.fromkeys(arrays, 0.0))
        points = libe57.CompressedVectorNode(image_file, prototype, libe57.VectorNode(image_file, True))
        scan.set("points", points)
        file.data3d.append(scan)
        buffers = libe57.VectorSourceDestBuffer()
        for name, array in arrays.items():
            buffers.append(libe57.SourceDestBuffer(image_file, name, array, len(array), True, True))
        writer = points.writer(buffers)
        writer.write(3)
        writer.close()


def test_scans_are_posed_and_keep_every_point(tmp_path):
    scan = AXIS_FIELDS | {"intensity": np.array([0, 0.5, 1], "f4"), "cartesianInvalidState": np.array([0, 0, 2], "i1")}
    with pye57.E57(str(tmp_path / "in.e57"), "w") as file:
        file.write_scan_raw(scan)
        file.write_scan_raw(scan, rotation=np.array([1, 0, 0, 1]) / 2**0.5, translation=np.array([50, 60, 0]))
    output = laspy.read(pointprior.classify(tmp_path / "in.e57", tmp_path / "out.laz").report["output"])
    posed_xyz = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]]) + np.array([50, 60, 0])
    assert np.allclose(output.xyz, [*np.eye(3), *posed_xyz], atol=0.01, rtol=0)
    assert list(output.withheld) == [0, 0, 1] * 2
    assert list(output.point_source_id) == [0, 0, 0, 1, 1, 1]
    assert output.intensity[:2].tolist() == [0, 32768]


def test_pose_is_read_by_element_name(tmp_path):
    pose = {"rotation": {"x": 0.0, "y": 0.0, "z": 0.0, "w": 1.0}, "translation": {"z": 3.0, "y": 2.0, "x": 1.0}}
    write_scan(tmp_path / "in.e57", {}, {"pose": pose})
    assert np.allclose(read_cloud(tmp_path / "in.e57").xyz, np.eye(3) + np.array([1, 2, 3]))


@pytest.mark.parametrize(("maximum", "is_declared"), [(1, True), (255, True), (4095, True), (1, False), (255, False)])
def test_colour_is_scaled_by_its_limits(maximum, is_declared, tmp_path):
    limits = {f"{field}Minimum": 0.0 for field in COLOUR_FIELDS} | {
        f"{field}Maximum": float(maximum) for field in COLOUR_FIELDS
    }
    colours = dict.fromkeys(COLOUR_FIELDS, np.array([0, 0.2, 1]) * maximum)
    write_scan(tmp_path / "in.e57", colours, {"colorLimits": limits} if is_declared else {})
    assert read_cloud(tmp_path / "in.e57")["green"].tolist() == [0, 13107, 65535]


@pytest.mark.parametrize(
    "metadata", [{}, {"intensityLimits": {"intensityMinimum": -2048.0, "intensityMaximum": 2047.0}}]
)
def test_signed_intensity_is_not_clipped(metadata, tmp_path):
    write_scan(tmp_path / "in.e57", {"intensity": [-1500, -500, 500]}, metadata)
    steps = np.diff(read_cloud(tmp_path / "in.e57")["intensity"].astype(float))
    assert steps[0] > 0
    assert steps[1] == pytest.approx(steps[0], abs=1)


def test_other_content_is_refused(tmp_path):
    (tmp_path / "in.e57").write_text("not E57")
    with pytest.raises(InputError, match="not E57"):
        read_cloud(tmp_path / "in.e57")
