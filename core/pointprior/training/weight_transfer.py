"""Initialises a network from a trained model that may have fewer inputs and other classes."""

import torch
from torch import Tensor

from pointprior.models.config import ModelConfig
from pointprior.models.encoding import list_channels
from pointprior.models.model_file import Model
from pointprior.models.network import Network, load_network
from pointprior.training.class_selection import is_same_class


def _transfer_columns(source: Tensor, target: Tensor, source_names: list[str], target_names: list[str]) -> Tensor:
    """Return `target` with the columns of `source`. The last columns of each are the named channels."""
    shared_count = source.shape[-1] - len(source_names)
    columns = [*range(shared_count), *(shared_count + target_names.index(name) for name in source_names)]
    result = target.clone()
    result[..., columns] = source
    return result


def _transfer_rows(source: Tensor, target: Tensor, initial: ModelConfig, config: ModelConfig) -> Tensor:
    """Return `target` with the rows of `source` for the classes that have kept their code and name."""
    result = target.clone()
    for class_index, code in enumerate(config.codes):
        if code in initial.codes and is_same_class(code, initial.scheme, config.scheme):
            result[class_index] = source[initial.codes.index(code)]
    return result


def transfer_weights(initial_model: Model, network: Network, config: ModelConfig) -> None:
    """Load the weights of `initial_model` into `network`, whose configuration is `config`.

    A new input starts with zero weights, so it changes no output, and keeps the scaling that `network` has for it.
    """
    initial_channels = list_channels(initial_model.config)
    channels = list_channels(config)
    weights = load_network(initial_model).state_dict()
    for name, target in network.state_dict().items():
        source = weights[name]
        if name.startswith("classifier."):
            weights[name] = _transfer_rows(source, target, initial_model.config, config)
        elif source.shape != target.shape:
            is_point_layer = name.startswith(("head.", "point_scaling."))
            names = (
                (initial_channels.point, channels.point) if is_point_layer else (initial_channels.voxel, channels.voxel)
            )
            is_scaling = name.startswith(("voxel_scaling.", "point_scaling."))
            weights[name] = _transfer_columns(source, target if is_scaling else torch.zeros_like(target), *names)
    network.load_state_dict(weights)
