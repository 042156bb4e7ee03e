"""The contract of a backbone. Every test with a `backbone_name` runs for each entry of `BACKBONES`."""

import pickle
from typing import get_args

import numpy as np
import pytest
import torch

from pointprior.models.backbones.registry import BACKBONES, create_backbone_config
from pointprior.models.batch import build_batch, concatenate_batches
from pointprior.models.config import BackboneSize
from pointprior.models.cpu_kernels import dispatch
from pointprior.models.model_file import load_model
from pointprior.models.network import load_network
from pointprior.runtime.errors import InputError
from pointprior.runtime.torch_threads import use_single_torch_thread
from pointprior.spatial.voxel_grid import sample_voxels
from support.mock_gpu import install_mock_gpu, is_on_gpu
from support.model_configs import create_config, create_model, create_network
from support.point_sets import POINT_SETS

XYZ = POINT_SETS["random"].round(3)


@pytest.fixture(autouse=True)
def _limit_torch_threads():
    with use_single_torch_thread():
        yield


@pytest.fixture(params=BACKBONES)
def backbone_name(request):
    return request.param


@pytest.fixture
def config(backbone_name):
    return create_config(backbone_name)


def predict_logits(network, batch):
    with torch.inference_mode():
        return network.eval()(batch)


@pytest.mark.parametrize("size", get_args(BackboneSize))
def test_every_size_has_a_preset(backbone_name, size):
    assert create_backbone_config(backbone_name, size).name == backbone_name


@pytest.mark.parametrize("size", get_args(BackboneSize))
def test_cpu_kernels_match_torch_outputs_and_gradients(backbone_name, size, simulated_truth, monkeypatch):
    config = create_config(backbone_name, size)
    batch, _ = build_batch(simulated_truth.xyz[:3001], {}, config, seed=0)
    network = create_network(config)

    def compute_logits_and_gradients():
        logits = predict_logits(network, batch)
        network.zero_grad()
        network(batch).sin().sum().backward()
        return [logits, *(parameter.grad.clone() for parameter in network.parameters())]

    kernel_results = compute_logits_and_gradients()
    monkeypatch.setattr(dispatch, "can_use_cpu_kernels", lambda tensor: False)
    for actual, expected in zip(kernel_results, compute_logits_and_gradients(), strict=True):
        assert (actual - expected).norm() <= 2e-3 * expected.norm() + 1e-5


@pytest.mark.parametrize("point_set", POINT_SETS)
def test_degenerate_crops_train_and_predict(config, point_set):
    xyz = POINT_SETS[point_set]
    batch, _ = build_batch(xyz, {}, config, seed=0, query_indices=np.arange(len(xyz)))
    network = create_network(config).train()
    network(batch).sin().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    logits = predict_logits(network, batch)
    assert logits.shape == (len(xyz), len(config.codes))
    assert logits.isfinite().all()


def test_training_reduces_the_loss_when_a_level_has_one_point(config):
    batch, query_indices = build_batch(XYZ[:64], {}, config, seed=0)
    assert len(batch.levels[-1].points) == 1
    labels = torch.from_numpy(XYZ[query_indices, 2] > 0).long()
    network = create_network(config).train()
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    losses = []
    for _ in range(15):
        loss = torch.nn.functional.cross_entropy(network(batch), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 2


def test_concatenated_crops_do_not_interact(config):
    batches = [build_batch(xyz, {}, config, seed=0)[0] for xyz in (XYZ[:900], XYZ[900:903], XYZ[903:])]
    network = create_network(config)
    expected = torch.cat([predict_logits(network, batch) for batch in batches])
    assert torch.allclose(predict_logits(network, concatenate_batches(batches)), expected, atol=1e-5)


def test_logits_are_independent_of_the_crop_origin(config):
    batch, _ = build_batch(XYZ, {}, config, seed=0)
    shifted_batch = batch._replace(levels=[level._replace(points=level.points + 16) for level in batch.levels])
    network = create_network(config)
    assert torch.allclose(predict_logits(network, shifted_batch), predict_logits(network, batch), atol=1e-4)


def test_thinning_keeps_the_voxel_sample(config):
    thinned_xyz = XYZ[sample_voxels(XYZ, config.voxel_size, seed=3).point_indices]
    assert len(thinned_xyz) < len(XYZ)
    expected, _ = build_batch(XYZ, {}, config, seed=3)
    actual, _ = build_batch(np.vstack([XYZ[:1], thinned_xyz]), {}, config, seed=3)  # the first point is the origin
    assert sorted(actual.levels[0].points.tolist()) == sorted(expected.levels[0].points.tolist())


def test_model_without_inputs_has_varying_features(backbone_name):
    config = create_config(backbone_name, inputs=())
    batch, _ = build_batch(XYZ, {}, config, seed=0)
    assert batch.voxel_features.std() > 0.1
    assert predict_logits(create_network(config), batch).isfinite().all()


def test_saved_model_gives_identical_logits(config, tmp_path):
    model = create_model(config)
    path = tmp_path / "model.safetensors"
    path.write_bytes(model.to_bytes())
    loaded_model = load_model(path)
    batch, _ = build_batch(XYZ, {}, config, seed=0)
    assert loaded_model.checksum == model.checksum
    assert torch.equal(predict_logits(load_network(loaded_model), batch), predict_logits(create_network(config), batch))


@pytest.mark.parametrize("geometry_device", [None, torch.device("cuda")])
def test_training_step_keeps_tensors_on_the_gpu(config, geometry_device, monkeypatch):
    with install_mock_gpu(monkeypatch):
        batch, _ = build_batch(XYZ[:300], {}, config, seed=0, device=geometry_device)
        logits = create_network(config).to("cuda").train()(batch.to("cuda", non_blocking=True))
        assert is_on_gpu(logits)
        assert logits.isfinite().all()


def test_batch_survives_pickling(config):
    batch, _ = build_batch(XYZ[:300], {}, config, seed=0)
    network = create_network(config)
    assert torch.equal(predict_logits(network, pickle.loads(pickle.dumps(batch))), predict_logits(network, batch))


@pytest.mark.parametrize(("name", "expected_millions"), [("randlanet", 4.99), ("pointtransformer", 7.77)])
def test_paper_size_has_the_published_parameter_count(name, expected_millions):
    network = create_network(create_config(name, "paper", codes=range(13), inputs=["colour"]))
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    assert parameter_count / 1e6 == pytest.approx(expected_millions, rel=0.03)


def test_unknown_backbone_is_refused():
    with pytest.raises(InputError, match=r"unknown backbone 'randla'.*'randlanet'"):
        create_backbone_config("randla", "compact")
