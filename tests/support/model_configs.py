"""Models with random weights."""

import torch

from pointprior.data.class_scheme import ClassScheme
from pointprior.models.backbones.registry import create_backbone_config
from pointprior.models.config import ModelConfig
from pointprior.models.model_file import Model
from pointprior.models.network import Network


def create_config(backbone_name="randlanet", size="compact", **overrides):
    values = {
        "backbone": create_backbone_config(backbone_name, size),
        "scheme": ClassScheme(),
        "codes": (1, 2, 6),
        "inputs": ("planarity",),
        "voxel_size": 0.5,
        "density_range": (1, 2),
    }
    return ModelConfig.from_mapping(values | overrides)


def create_network(config):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return Network(config)


def create_model(config):
    weights = {name: tensor.numpy() for name, tensor in create_network(config).state_dict().items()}
    return Model("random", config, weights)
