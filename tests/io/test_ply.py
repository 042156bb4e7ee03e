import laspy
import numpy as np
import plyfile
import pytest

import pointprior
from pointprior.data.cloud import Cloud
from pointprior.io.reading import open_source, read_cloud
from pointprior.io.writing import write_chunks, write_cloud
from pointprior.runtime.errors import InputError

XYZ = np.array([[1.5, 6600000.25, 3], [2.5, 6600001.25, 4.125], [-3, 6600002, 5]])
BANDS = ("red", "green", "blue")
TEXT_HEADER = (
    "ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\nproperty float z\nend_header\n"
)


@pytest.mark.parametrize("encoding", [{"text": True}, {"byte_order": ">"}, {}])
def test_faces_comments_and_properties_are_kept(encoding, tmp_path):
    fields = [("x", "f8"), ("y", "f8"), ("z", "f4"), ("scalar_Classification", "f4"), ("quality", "i2")]
    vertices = np.array([(*xyz, label, 7) for xyz, label in zip(XYZ, (2, 6, 6), strict=True)], fields)
    faces = np.array([([0, 1, 2],)], [("vertex_indices", "i4", (3,))])
    elements = [plyfile.PlyElement.describe(vertices, "vertex"), plyfile.PlyElement.describe(faces, "face")]
    plyfile.PlyData(elements, comments=["kept"], **encoding).write(tmp_path / "in.ply")
    pointprior.refine(tmp_path / "in.ply", tmp_path / "out.ply", class_map="6=9", strength=0, extras="changed")
    output = plyfile.PlyData.read(tmp_path / "out.ply")
    assert output["vertex"].data.tolist() == [(*XYZ[0], 2, 7, 0), (*XYZ[1], 9, 7, 1), (*XYZ[2], 9, 7, 1)]
    assert output["vertex"].data.dtype == np.dtype([*fields, ("scalar_changed", "u1")])
    assert output["face"][0][0].tolist() == [0, 1, 2]
    assert output.comments[0] == "kept"


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"ply\n", b"ply \n"),
        (b"ply\n", b"\xef\xbb\xbfply\n"),
        (b"\n", b"\r\n"),
        (b"\n", b" \t\n"),
        (b"1.0\n", b"1.0\n\n"),
        (b"1.0\n", "1.0\ncomment Höhe\n".encode()),
        (b"1.0\n", "1.0\ncomment Höhe\n".encode("latin-1")),
    ],
)
def test_irregular_header_is_read(old, new, is_binary, tmp_path):
    header = TEXT_HEADER.replace("ascii", "binary_little_endian") if is_binary else TEXT_HEADER
    data = np.array([1, 2, 3], "<f4").tobytes() if is_binary else b"1 2 3\n"
    (tmp_path / "in.ply").write_bytes(header.encode().replace(old, new) + data)
    write_cloud(read_cloud(tmp_path / "in.ply"), tmp_path / "out.ply")
    assert read_cloud(tmp_path / "out.ply").xyz.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ply\nformat ascii 1.0\nelement vertex 2\nproperty float x\nend_header\n1\n", "truncated"),
        ("ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nend_header\n1\n", "no vertices"),
        (TEXT_HEADER.replace("vertex 1", "vertex 99999999999") + "1 2 3\n", "99,999,999,999 elements"),
        (TEXT_HEADER + "1 2 nan\n", "point 1 has z = nan"),
    ],
)
def test_damaged_file_is_refused(text, message, tmp_path):
    (tmp_path / "in.ply").write_text(text)
    with pytest.raises(InputError, match=message):
        read_cloud(tmp_path / "in.ply")


@pytest.mark.parametrize(
    "values",
    [
        np.array([0, 51, 255], np.uint8),
        np.array([0, 51, 255], np.float64),
        np.array([0, 0.2, 1], np.float32),
        np.array([0, 51, 255], np.uint16) * 257,
    ],
)
def test_colour_has_16_bits_in_las_and_8_in_ply(values, tmp_path):
    cloud = Cloud(XYZ, dict.fromkeys(BANDS, values))
    write_chunks(open_source(cloud).read_chunks(1), tmp_path / "out.las", False, 0)
    assert laspy.read(tmp_path / "out.las").green.tolist() == [0, 51 * 257, 65535]
    for source in (cloud, tmp_path / "out.las"):
        write_chunks(open_source(source).read_chunks(1), tmp_path / "out.ply", True, 0)
        green = plyfile.PlyData.read(tmp_path / "out.ply", mmap=False)["vertex"]["green"]
        assert green.dtype == np.uint8
        assert green.tolist() == [0, 51, 255]


def test_8_bit_colour_in_a_las_file_is_not_darkened(tmp_path):
    write_cloud(Cloud(XYZ, dict.fromkeys(BANDS, np.array([0, 51, 255], np.uint16))), tmp_path / "in.las")
    write_cloud(read_cloud(tmp_path / "in.las"), tmp_path / "out.ply")
    assert read_cloud(tmp_path / "out.ply")["red"].tolist() == [0, 51, 255]
