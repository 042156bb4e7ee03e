import pytest

import pointprior
from pointprior.hosts.qgis_jobs import select_loadable_output
from pointprior.stages.registry import create_stage


@pytest.fixture
def source(simulated_truth, tmp_path):
    pointprior.write(pointprior.Cloud(simulated_truth.xyz[:9]), tmp_path / "in.laz")
    return str(tmp_path / "in.laz")


def test_plain_output_is_avoided_beside_stale_index(source, tmp_path):
    stage = create_stage("classify", {})
    assert select_loadable_output(stage, source, tmp_path / "out.laz").name == "out.laz"
    (tmp_path / "out.copc.laz").touch()
    assert select_loadable_output(stage, source, tmp_path / "out.laz").name == "out_2.copc.laz"


@pytest.mark.parametrize(
    ("command", "options", "expected_name"),
    [
        ("classify", {"profile": "usgs"}, "out.laz"),
        ("classify", {"extras": "entropy"}, "out.copc.laz"),
        ("refine", {"probabilities": True}, "out.copc.laz"),
        ("features", {}, "out.copc.laz"),
    ],
)
def test_output_with_extra_dimensions_is_copc(command, options, expected_name, source, tmp_path):
    assert select_loadable_output(create_stage(command, options), source, tmp_path / "out.laz").name == expected_name
