"""Device selection and the CUDA code paths, on a mock GPU."""

import numpy as np
import pytest
import torch

import pointprior
from pointprior.models.backbones.registry import BACKBONES
from pointprior.models.devices import get_device_warning, select_device
from pointprior.runtime.errors import InputError
from support.mock_gpu import install_mock_gpu


@pytest.fixture
def gpu(monkeypatch):
    with install_mock_gpu(monkeypatch) as mock:
        yield mock


@pytest.fixture
def unsupported_gpu(gpu):
    gpu.kernel_error = RuntimeError("CUDA error: no kernel image is available for execution on the device\nDetails")


@pytest.fixture
def small_cloud(unlabelled_cloud):
    return unlabelled_cloud.select(slice(5000))


def test_mock_refuses_mixed_devices_and_numpy_access(gpu):
    gpu_tensor = torch.ones(3).to("cuda")
    assert (gpu_tensor * 2).cpu().numpy().sum() == 6
    with pytest.raises(AssertionError, match="mixes"):
        gpu_tensor + torch.ones(3)
    with pytest.raises(AssertionError, match="mixes"):
        torch.ones(3)[gpu_tensor.long()]
    with pytest.raises(AssertionError, match="numpy"):
        gpu_tensor[1:].numpy()


def test_classify_uses_the_gpu_by_default(gpu, small_cloud):
    expected = pointprior.classify(small_cloud, device="cpu").labels
    assert gpu.call_count == 0
    assert np.mean(pointprior.classify(small_cloud).labels == expected) >= 0.999
    assert gpu.call_count > 1000


@pytest.mark.usefixtures("unsupported_gpu")
def test_unsupported_gpu_falls_back_to_the_cpu_with_a_warning(small_cloud, caplog):
    expected = pointprior.classify(small_cloud, device="cpu").labels
    assert np.array_equal(pointprior.classify(small_cloud).labels, expected)
    warning = get_device_warning("auto")
    assert "no kernel image is available for execution on the device), so the CPU is used" in warning
    assert warning in caplog.messages


@pytest.mark.usefixtures("unsupported_gpu")
@pytest.mark.parametrize(
    ("name", "message"), [("cuda", "no kernel image"), ("cuda:1", "no device 'cuda:1'"), ("gpu", "got 'gpu'")]
)
def test_unusable_explicit_device_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        select_device(name)


def test_auto_selects_the_cpu_silently_without_a_gpu(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert select_device("auto") == torch.device("cpu")
    assert not caplog.messages


@pytest.mark.parametrize("backbone_name", BACKBONES)
def test_training_with_rules_keeps_tensors_on_the_gpu(backbone_name, gpu, simulated_truth, tmp_path):
    tile_path = tmp_path / "labelled.laz"
    pointprior.write(simulated_truth, tile_path)
    training = {"steps": 2, "validations": 1, "crop_voxels": 300, "batch": 2, "overlap_weight": 1, "knowledge": []}
    recipe = {
        "output": str(tmp_path / "model.safetensors"),
        "data": {"train": [str(tile_path)], "scheme": "asprs"},
        "network": {"kind": backbone_name, "rules": "asprs"},
        "training": training | {"workers": 0},  # the mock is active only in this thread
    }
    assert np.isfinite(pointprior.train(recipe).history.curve[0]["loss"])
    assert gpu.call_count > 1000
