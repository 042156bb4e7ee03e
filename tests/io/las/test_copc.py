import laspy
import numpy as np

import pointprior
from pointprior.evaluation import matching
from pointprior.io.las import octree
from pointprior.io.reading import read_cloud
from pointprior.io.writing import write_cloud
from support.las_files import POINT_COUNT, create_plain_las, patch_bytes, serialize_las


def test_output_is_an_octree_that_laspy_can_query(simulated_truth, tmp_path, monkeypatch):
    monkeypatch.setattr(octree, "NODE_POINTS", 1000)
    monkeypatch.setattr(octree, "MAX_POINTS_IN_MEMORY", 10_000)
    monkeypatch.setattr(matching, "CHUNK_POINTS", 7000)
    path = tmp_path / "out.copc.laz"
    write_cloud(simulated_truth, path)
    low, high = np.percentile(simulated_truth.xyz, [20, 55], axis=0) + 0.0005
    with laspy.CopcReader.open(path) as reader:
        assert len(reader.query()) == len(simulated_truth)
        assert 900 < len(reader.query(level=0)) < 1100
        points = reader.query(laspy.copc.Bounds(low, high))
    queried_xyz = np.column_stack([points.x, points.y, points.z])
    counts = [((xyz > low) & (xyz < high)).all(axis=1).sum() for xyz in (queried_xyz, simulated_truth.xyz)]
    assert counts[0] == counts[1] > 100
    assert pointprior.evaluate(path, simulated_truth, tile_points=4000).overall_accuracy == 100


def test_las_1_5_becomes_1_4_with_the_same_times(tmp_path):
    las = create_plain_las(6, "1.5")
    las.gps_time = np.full(POINT_COUNT, 5.0)
    las.header.extra_header_bytes = b"vendor"
    time_offset_flags = 0b1010001
    (tmp_path / "in.las").write_bytes(
        patch_bytes(patch_bytes(serialize_las(las), 6, "H", time_offset_flags), 391, "H", 1400)
    )
    write_cloud(read_cloud(tmp_path / "in.las"), tmp_path / "out.copc.laz")
    with laspy.CopcReader.open(tmp_path / "out.copc.laz") as reader:
        assert str(reader.header.version) == "1.4"
        assert reader.header.global_encoding.value == 0b10001
        assert reader.header.extra_vlr_bytes == b"vendor"
        assert reader.query().gps_time.tolist() == [400_000_005.0] * POINT_COUNT
