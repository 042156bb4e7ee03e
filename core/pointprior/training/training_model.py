"""A network together with the KENN layers that are trained on top of it."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from pointprior.knowledge.loader import serialize_knowledge
from pointprior.knowledge.schema import Knowledge
from pointprior.models.config import ModelConfig
from pointprior.models.model_file import Model
from pointprior.models.network import Network
from pointprior.models.predictor import Predictor
from pointprior.refinement.kenn import Kenn
from pointprior.training.sampler import CropSampler, TrainingBatch

_SCALING_CROP_COUNT = 64
_SCALING_STREAM = 2**20  # differs from every process's rank


class TrainingModel(nn.Module):
    def __init__(self, config: ModelConfig, rules: Knowledge | None) -> None:
        super().__init__()
        self.config = config
        self.rules = rules
        self.network = Network(config)
        self.kenn = Kenn(rules, config.codes) if rules else None

    def forward(self, training_batch: TrainingBatch) -> Tensor:
        device = self.network.device
        logits = self.network(training_batch.batch.to(device, non_blocking=True))
        if self.kenn is None or training_batch.groundings is None:
            return logits
        with torch.autocast(device.type, enabled=False):  # odds span too wide a range for bfloat16
            return self.kenn(logits, training_batch.groundings.to(device))

    def fit_input_scaling(self, sampler: CropSampler, crops_per_batch: int) -> None:
        batch_count = max(_SCALING_CROP_COUNT // crops_per_batch, 1)
        batches = [sampler.draw_batch(step, _SCALING_STREAM).batch for step in range(batch_count)]
        self.network.voxel_scaling.fit(torch.cat([batch.voxel_features for batch in batches]))
        self.network.point_scaling.fit(torch.cat([batch.point_features for batch in batches]))

    def subtract_log_odds(self, log_odds_by_class: Mapping[str, float]) -> None:
        for name, log_odds in log_odds_by_class.items():
            code = self.config.scheme.get_code(name)
            if code in self.config.codes:
                self.network.classifier.bias.data[self.config.codes.index(code)] -= log_odds

    def get_learned_rules(self) -> Knowledge | None:
        if self.rules is None or self.kenn is None:
            return None
        return Knowledge(scheme=self.rules.scheme, layers=self.rules.layers, rules=self.kenn.get_learned_rules())

    def create_predictor(self) -> Predictor:
        return Predictor(self.network.eval(), self.config, self.get_learned_rules())

    def export_model(self, name: str, card: str, knowledge: Knowledge | None) -> Model:
        rules = self.get_learned_rules()
        texts = {
            "rules": serialize_knowledge(rules) if rules else "",
            "knowledge": serialize_knowledge(knowledge) if knowledge else "",
            "card": card,
        }
        weights = {key: values.cpu().numpy() for key, values in self.network.state_dict().items()}
        return Model(name, self.config.model_copy(update=texts), weights)
