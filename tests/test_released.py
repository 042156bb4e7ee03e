"""Files of released formats open completely and keep their meaning. The models in released/ have random weights."""

import json
import tomllib

import numpy as np
import pytest
import safetensors

import pointprior
from pointprior.knowledge.loader import load_knowledge
from pointprior.models.model_file import load_model
from support.environment import REPOSITORY_ROOT

RELEASED_DIRECTORY = REPOSITORY_ROOT / "tests" / "released"
FORMAT_1_BACKBONES = ["randlanet", "pointtransformer"]


def create_reference_cloud():
    generator = np.random.RandomState(1)  # numpy guarantees the stream of only this generator
    xyz = generator.uniform(0, [12, 12, 3], (1500, 3)).round(3)
    xyz[:1000, 2] = 0
    dimensions = {name: generator.randint(1, 200, 1500) for name in ("intensity", "red", "green", "blue")}
    dimensions["return_number"] = generator.randint(1, 3, 1500)
    dimensions["number_of_returns"] = np.full(1500, 2)
    return pointprior.Cloud(xyz, dimensions)


def test_knowledge_format_1_keeps_every_value():
    path = RELEASED_DIRECTORY / "knowledge-1.toml"
    loaded = load_knowledge(path).model_dump(mode="json", exclude_defaults=True)
    assert loaded | {"format": 1} == tomllib.loads(path.read_text())


@pytest.mark.parametrize("backbone_name", FORMAT_1_BACKBONES)
def test_model_format_1_gives_the_released_probabilities(backbone_name):
    model_path = RELEASED_DIRECTORY / f"{backbone_name}-1.safetensors"
    probabilities = pointprior.classify(create_reference_cloud(), model=model_path).probabilities
    expected = json.loads((RELEASED_DIRECTORY / "probabilities-1.json").read_text())[backbone_name]
    assert np.allclose(probabilities[::150], expected, atol=2e-3)


@pytest.mark.parametrize("backbone_name", FORMAT_1_BACKBONES)
def test_model_format_1_keeps_every_configuration_value(backbone_name, tmp_path):
    model_path = RELEASED_DIRECTORY / f"{backbone_name}-1.safetensors"
    with safetensors.safe_open(model_path, "numpy") as file:
        stored = json.loads(file.metadata()["pointprior"])["design"]
        weight_count = len(file.keys())
    model = load_model(model_path)
    config = model.config.model_dump(mode="json")
    assert len(model.weights) == weight_count
    assert config.pop("merged_classes") == {}
    assert config.pop("low_support_codes") == stored.pop("doubted", [])
    assert list(config.pop("backbone").values()) == list(stored.pop("architecture").values())
    assert list(config.values()) == list(stored.values())

    saved_path = tmp_path / "saved.safetensors"
    saved_path.write_bytes(model.to_bytes())
    assert load_model(saved_path).checksum == model.checksum
