"""The segmentation network: a backbone on the voxel sample, and a head that classifies individual points."""

import torch
from torch import Tensor, nn

from pointprior.models.backbones.registry import load_backbone_class
from pointprior.models.batch import Batch
from pointprior.models.config import ModelConfig
from pointprior.models.encoding import list_channels
from pointprior.models.model_file import Model
from pointprior.models.ops import Dense, gather
from pointprior.runtime.errors import InputError
from pointprior.runtime.torch_threads import map_blocks

_HEAD_HIDDEN_WIDTH = 64
_HEAD_OUTPUT_WIDTH = 32
_HEAD_BLOCK_SIZE = 8192
_MIN_STD = 1e-6
_MAX_STANDARD_SCORE = 10


class Standardisation(nn.Module):
    """Per-channel scaling to zero mean and unit variance, with outliers clamped."""

    mean: Tensor
    std: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(width))

    def fit(self, values: Tensor) -> None:
        """Estimate the statistics from (samples, channels) values. Constant channels are passed through unchanged."""
        std = values.std(0, correction=0)
        is_varying = std > _MIN_STD
        self.mean = torch.where(is_varying, values.mean(0), 0)
        self.std = torch.where(is_varying, std, 1)

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.std).clamp_(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)


class Network(nn.Module):
    """The attribute names of this module and its children are the weight names of a model file."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        with torch.device("cpu"):  # arithmetic on the meta device would import torch's compiler
            channels = list_channels(config)
        self.voxel_scaling = Standardisation(len(channels.voxel))
        self.point_scaling = Standardisation(len(channels.point))
        self.backbone = load_backbone_class(config.backbone.name)(len(channels.voxel), config.backbone)
        self.head = nn.Sequential(
            Dense(self.backbone.output_width + len(channels.point), _HEAD_HIDDEN_WIDTH),
            Dense(_HEAD_HIDDEN_WIDTH, _HEAD_OUTPUT_WIDTH),
        )
        self.classifier = nn.Linear(_HEAD_OUTPUT_WIDTH, len(config.codes))

    @property
    def device(self) -> torch.device:
        return self.classifier.weight.device

    def forward(self, batch: Batch) -> Tensor:
        """Return the (query points, classes) float32 logits."""
        voxel_embeddings = self.backbone(self.voxel_scaling(batch.voxel_features), batch.levels)

        def classify_block(block: slice) -> Tensor:
            point_features = self.point_scaling(batch.point_features[block]).to(voxel_embeddings.dtype)
            head_input = torch.cat([gather(voxel_embeddings, batch.voxel_indices[block]), point_features], 1)
            return self.classifier(self.head(head_input))

        return map_blocks(classify_block, len(batch.voxel_indices), _HEAD_BLOCK_SIZE, voxel_embeddings.device).float()


def load_network(model: Model) -> Network:
    """Return the network of `model` on the CPU, in evaluation mode.

    Raises:
        InputError: If the names or shapes of the weights do not match the configuration.
    """
    # The meta device allocates no memory and draws no random numbers.
    with torch.device("meta"):
        network = Network(model.config)
    try:
        state = {name: torch.tensor(values) for name, values in model.weights.items()}
        network.load_state_dict(state, assign=True)
    except RuntimeError:
        raise InputError(
            f"{model.name}: the weights do not fit the model's configuration; copy the file again"
        ) from None
    return network.eval()
