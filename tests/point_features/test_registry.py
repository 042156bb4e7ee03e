"""The values of the registered features, through the public `features` call."""

import shutil
import subprocess

import numpy as np
import pytest

import pointprior
from pointprior.point_features.names import list_feature_names
from support.point_sets import POINT_SETS

SLAB_XYZ = (np.random.default_rng(1).random((3000, 3)) * [8, 8, 1.5]).round(3)
RADIUS = 0.9
CLOUDCOMPARE_FEATURES = {
    "linearity": "LINEARITY",
    "planarity": "PLANARITY",
    "sphericity": "SPHERICITY",
    "anisotropy": "ANISOTROPY",
    "omnivariance": "OMNIVARIANCE",
    "surface_variation": "SURFACE_VARIATION",
    "verticality": "VERTICALITY",
    "eigenentropy": "EIGENTROPY",
    "eigenvalue_sum": "SUM_OF_EIGENVALUES",
}


def compute_reference_features(xyz, point, radius):
    offsets = xyz - xyz[point]
    neighbours = xyz[np.linalg.norm(offsets, axis=1) <= radius]
    cylinder_z = xyz[np.linalg.norm(offsets[:, :2], axis=1) <= radius, 2]
    eigenvalues, eigenvectors = np.linalg.eigh(np.cov(neighbours.T, bias=True))
    smallest, middle, largest = eigenvalues
    normal = eigenvectors[:, 0] * np.sign(eigenvectors[2, 0])
    others = neighbours[(neighbours != xyz[point]).any(1)]
    others_normal = np.linalg.eigh(np.cov(others.T)).eigenvectors[:, 0]
    return {
        "neighbour_count": len(neighbours),
        "height_variation": neighbours[:, 2].std(),
        "linearity": (largest - middle) / largest,
        "planarity": (middle - smallest) / largest,
        "sphericity": smallest / largest,
        "anisotropy": (largest - smallest) / largest,
        "omnivariance": np.cbrt(eigenvalues.prod()),
        "eigenentropy": -(eigenvalues * np.log(eigenvalues)).sum(),
        "eigenvalue_sum": eigenvalues.sum(),
        "surface_variation": smallest / eigenvalues.sum(),
        "verticality": 1 - normal[2],
        "roughness": abs((xyz[point] - others.mean(0)) @ others_normal),
        "normal_x": normal[0],
        "normal_y": normal[1],
        "normal_z": normal[2],
        "height_above_lowest": xyz[point, 2] - cylinder_z.min(),
        "height_range": np.ptp(cylinder_z),
        "normalised_z": (xyz[point, 2] - xyz[:, 2].min()) / np.ptp(xyz[:, 2]),
    }


def test_features_match_the_reference_at_map_coordinates():
    cloud = pointprior.Cloud(SLAB_XYZ + np.array([7e5, 6.6e6, 300]))
    result = pointprior.features(cloud, features="all", radius=RADIUS).cloud
    for point in range(0, len(SLAB_XYZ), 37):
        for name, expected in compute_reference_features(SLAB_XYZ, point, RADIUS).items():
            assert result[name][point] == pytest.approx(expected, abs=2e-3), name


@pytest.mark.skipif(not shutil.which("CloudCompare"), reason="CloudCompare is not installed")
def test_features_match_cloudcompare(tmp_path):
    np.savetxt(tmp_path / "cloud.xyz", SLAB_XYZ, "%.3f")
    arguments = ["-SILENT", "-AUTO_SAVE", "OFF", "-C_EXPORT_FMT", "ASC", "-O", "cloud.xyz"]
    for keyword in CLOUDCOMPARE_FEATURES.values():
        arguments += ["-FEATURE", keyword, str(RADIUS)]
    arguments += ["-ROUGH", str(RADIUS), "-DENSITY", str(RADIUS), "-TYPE", "KNN", "-SAVE_CLOUDS", "FILE", "out.asc"]
    environment = {"QT_QPA_PLATFORM": "offscreen", "HOME": str(tmp_path)}
    command = [shutil.which("CloudCompare"), *arguments]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True)

    result = pointprior.features(pointprior.Cloud(SLAB_XYZ), features="all", radius=RADIUS).cloud
    expected_values = np.loadtxt(tmp_path / "out.asc")[:, 3:].T
    for name, expected in zip([*CLOUDCOMPARE_FEATURES, "roughness", "neighbour_count"], expected_values, strict=True):
        assert np.mean(np.abs(result[name] - expected) < 2e-3) > 0.99, name


@pytest.mark.parametrize("name", POINT_SETS)
def test_features_are_finite(name):
    result = pointprior.features(pointprior.Cloud(POINT_SETS[name]), features="all").cloud
    for feature in list_feature_names():
        assert np.isfinite(result[feature]).all(), feature


def test_several_radii_add_suffixes_to_dimension_names():
    cloud = pointprior.Cloud(POINT_SETS["random"])
    result = pointprior.features(cloud, features="planarity,normalised_z", radius="0.5,2")
    assert result.cloud.dimensions == ["planarity_50cm", "planarity_200cm", "normalised_z"]
