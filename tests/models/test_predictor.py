import numpy as np
import pytest
import torch

import pointprior
from pointprior.models.network import Network
from pointprior.models.predictor import Predictor
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.runtime.errors import InputError, PointpriorError
from pointprior.runtime.progress import Progress
from support.model_configs import create_config, create_model

CODES = (14, 1, 2, 7, 64)
XYZ = np.random.default_rng(0).uniform(0, [200, 5, 1], (2000, 3))


@pytest.fixture(scope="module")
def predictor():
    return Predictor.from_model(create_model(create_config(codes=CODES, merged_classes={14: 1, 64: 7})), "cpu")


def predict_by_code(predictor, xyz=XYZ):
    cloud = FeatureCloud(pointprior.Cloud(xyz))
    probabilities = predictor.predict_probabilities(cloud, predictor.compute_inputs(cloud), 0, Progress())
    assert probabilities.dtype == np.float32
    assert np.allclose(probabilities.sum(1), 1, atol=1e-5)
    return dict(zip(predictor.codes, probabilities.T, strict=True))


def test_merged_classes_add_their_probability_to_the_target(predictor):
    detailed = predict_by_code(predictor.with_classes(detailed_classes=True))
    merged = predict_by_code(predictor)
    assert tuple(detailed) == CODES
    assert list(merged) == [1, 2, 7]
    assert np.array_equal(merged[1], detailed[1] + detailed[14])
    assert np.array_equal(merged[2], detailed[2])


@pytest.mark.parametrize(
    ("detailed_classes", "excluded_codes", "expected_sources"),
    [
        (False, [7, 18], {1: [1, 14], 2: [2]}),
        (False, [14], {1: [1], 2: [2], 7: [7, 64]}),
        (True, [7], {14: [14], 1: [1], 2: [2], 64: [64]}),
    ],
)
def test_excluded_classes_are_renormalised_away(predictor, detailed_classes, excluded_codes, expected_sources):
    detailed = predict_by_code(predictor.with_classes(detailed_classes=True))
    expected = {code: sum(detailed[source] for source in sources) for code, sources in expected_sources.items()}
    actual = predict_by_code(predictor.with_classes(detailed_classes, excluded_codes))
    assert list(actual) == list(expected)
    for code, probabilities in actual.items():
        assert np.allclose(probabilities, expected[code] / sum(expected.values()), atol=1e-5)


def test_empty_cloud_has_no_probabilities(predictor):
    assert len(predict_by_code(predictor.with_classes(excluded_codes=[7]), XYZ[:0])[1]) == 0


def test_excluding_every_class_is_refused(predictor):
    with pytest.raises(InputError, match="removes all"):
        predict_by_code(predictor.with_classes(excluded_codes=[1, 2, 7]))


@pytest.mark.parametrize("merged_classes", [{9: 1}, {1: 9}, {1: 1}, {1: 2, 2: 6}])
def test_invalid_merged_classes_are_refused(merged_classes):
    with pytest.raises(InputError, match="`merged_classes` maps"):
        create_config(merged_classes=merged_classes)


def limit_network_memory(monkeypatch, max_voxel_count):
    original_forward = Network.forward

    def forward(network, batch):
        if len(batch.voxel_features) > max_voxel_count:
            raise torch.OutOfMemoryError
        return original_forward(network, batch)

    monkeypatch.setattr(Network, "forward", forward)


def test_crop_is_split_when_memory_is_insufficient(predictor, monkeypatch):
    expected = predict_by_code(predictor)
    limit_network_memory(monkeypatch, max_voxel_count=1000)
    assert np.allclose(predict_by_code(predictor)[2], expected[2], atol=1e-3)


def test_crop_that_cannot_be_split_reports_the_memory_shortage(predictor, monkeypatch):
    limit_network_memory(monkeypatch, max_voxel_count=0)
    with pytest.raises(PointpriorError, match="too little free memory"):
        predict_by_code(predictor)


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_half_precision_gpu_path_gives_the_cpu_labels(device, unlabelled_cloud, monkeypatch):
    expected = pointprior.classify(unlabelled_cloud, device="cpu").labels
    monkeypatch.setattr(Predictor, "uses_gpu", True)
    assert np.mean(pointprior.classify(unlabelled_cloud, device=device).labels == expected) >= 0.999
