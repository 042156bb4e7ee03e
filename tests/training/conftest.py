import pytest
import torch

import pointprior
from pointprior.training.recipe import Recipe
from support.training import SMALL_SCHEDULE


@pytest.fixture(autouse=True)
def single_torch_thread():
    """Torch's threads spin while they wait, which is very slow on a busy machine."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


@pytest.fixture
def recipe(simulated_truth, tmp_path):
    pointprior.write(simulated_truth, tmp_path / "labelled.laz")
    data = {"train": [str(tmp_path / "labelled.laz")], "scheme": "asprs"}
    return Recipe.from_mapping(
        {"output": str(tmp_path / "model.safetensors"), "data": data, "training": SMALL_SCHEDULE}
    )
