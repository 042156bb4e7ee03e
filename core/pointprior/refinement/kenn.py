"""Knowledge Enhanced Neural Networks (KENN; Daniele and Serafini): layers that move logits to satisfy clauses.

A clause of weight w adds to the logit of each of its literals w times the softmax of the literals' logits. That softmax
is the literal's odds divided by the sum of the odds in the clause. So one matrix product gives the sums of all clauses,
and a second distributes the logit deltas to the classes.

A binary clause has two *sides*: its literals about x, and those about y. The sum for a pair is the x side of one point
plus the y side of the other. A unary clause has only an x side. A point receives the mean delta of its pairs, not their
sum, so the effect does not grow with point density.

Inside this module, tensors have classes, literals or sides as rows and points as columns: reducing a few long rows is
much faster than reducing many short ones.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pointprior.knowledge.rule_parser import ClassPredicate, Clause, Literal, Relation, ThresholdPredicate
from pointprior.knowledge.schema import MAX_RULE_WEIGHT, Knowledge, Rule
from pointprior.refinement.groundings import Groundings, PairTensors, compute_threshold_odds
from pointprior.refinement.relations import RelatedPairs, find_related_pairs
from pointprior.runtime.torch_threads import map_blocks

_MIN_PROBABILITY = 1e-8  # keeps all odds finite and positive
_BLOCK_POINTS = 8192
_WEIGHT_DECIMALS = 3


class _ClauseSide(NamedTuple):
    """The literals of one clause that refer to one variable."""

    rule_index: int
    literals: tuple[Literal, ...]


class _BinaryGroup(NamedTuple):
    """The clauses that have the same relations, as ranges of sides."""

    relations: tuple[Relation, ...]
    x_sides: slice
    y_sides: slice


class _MeanReciprocal(torch.autograd.Function):
    """Σ weight / (point sum + neighbour sum) over each point's neighbours, with its gradient in closed form."""

    @staticmethod
    def forward(
        context: Any, point_sums: Tensor, neighbour_sums: Tensor, neighbour_indices: Tensor, pair_weights: Tensor
    ) -> Tensor:
        gathered_sums = neighbour_sums.index_select(0, neighbour_indices.view(-1))
        pair_sums = gathered_sums.view(neighbour_indices.shape).add_(point_sums)
        terms = pair_weights / pair_sums
        context.save_for_backward(terms, pair_sums, neighbour_indices)
        context.point_count = len(neighbour_sums)
        return terms.sum(0)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        terms, pair_sums, neighbour_indices = context.saved_tensors
        pair_gradients = (terms * -gradients[0]).div_(pair_sums)
        neighbour_gradients = pair_gradients.new_zeros(context.point_count)
        neighbour_gradients.scatter_add_(0, neighbour_indices.view(-1), pair_gradients.view(-1))
        return pair_gradients.sum(0), neighbour_gradients, None, None


class Kenn(nn.Module):
    """The KENN layers for the rules of `knowledge`, on the logits of the classes `codes`.

    The only parameter is `weights`, of shape (layers, rules). Class literals are indexed as each distinct class
    predicate, followed by the negation of each.
    """

    class_literals: Tensor  # (classes, class literals): 1 where a point of the class satisfies the literal
    side_literals: Tensor  # (class literals, sides): 1 where the side contains the literal
    side_rule_indices: Tensor
    learnable_mask: Tensor
    initial_weights: Tensor

    def __init__(self, knowledge: Knowledge, codes: Sequence[int]) -> None:
        super().__init__()
        self.rules = knowledge.rules
        self.features = knowledge.rule_features

        clauses_by_relations: dict[tuple[Relation, ...], list[tuple[int, Clause]]] = {}
        for rule_index, clause in knowledge.get_usable_clauses(codes):
            clauses_by_relations.setdefault(clause.relations, []).append((rule_index, clause))
        self._sides: list[_ClauseSide] = []
        self._unary_sides = self._append_sides(clauses_by_relations.pop((), []), "x")
        self._binary_groups: list[_BinaryGroup] = []
        for relations, clauses in clauses_by_relations.items():
            x_sides = self._append_sides(clauses, "x")
            y_sides = self._append_sides(clauses, "y")
            self._binary_groups.append(_BinaryGroup(relations, x_sides, y_sides))

        weights = np.empty((knowledge.layers, len(self.rules)), np.float32)
        for rule_index, rule in enumerate(self.rules):
            weights[:, rule_index] = rule.weight
        self.weights = nn.Parameter(torch.tensor(weights))

        predicates = _list_class_predicates(self._sides)
        buffers = {
            "class_literals": _build_class_literals(predicates, codes),
            "side_literals": _build_side_literals(predicates, self._sides),
            "side_rule_indices": torch.tensor([side.rule_index for side in self._sides], dtype=torch.long),
            "learnable_mask": torch.tensor([rule.learn for rule in self.rules], dtype=torch.bool),
            "initial_weights": self.weights.detach().clone(),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)

    def build_groundings(
        self,
        xyz: np.ndarray,
        features: Mapping[str, np.ndarray],
        pair_cache: dict[Any, RelatedPairs] | None = None,
    ) -> Groundings:
        """Evaluate the threshold literals and relations for some points.

        `features` has an array for each name of `self.features`. `pair_cache` stores the pairs of `xyz` between calls.
        """
        threshold_odds = np.zeros((len(self._sides), len(xyz)), np.float32)
        for side_odds, side in zip(threshold_odds, self._sides, strict=True):
            rule = self.rules[side.rule_index]
            for atom, _, is_positive in side.literals:
                if isinstance(atom, ThresholdPredicate):
                    side_odds += compute_threshold_odds(features[atom.feature], rule, atom, is_positive)

        if pair_cache is None:
            pair_cache = {}
        pairs = []
        for group in self._binary_groups:
            if group.relations not in pair_cache:
                pair_cache[group.relations] = find_related_pairs(xyz, group.relations)
            pairs.append(PairTensors(*map(torch.from_numpy, pair_cache[group.relations])))
        return Groundings(torch.from_numpy(threshold_odds), pairs)

    def forward(self, logits: Tensor, groundings: Groundings) -> Tensor:
        """Return the adjusted logits, of shape (points, classes). Input and output are unnormalised."""
        logits = logits.T
        side_weights = self._get_effective_weights()[:, self.side_rule_indices, None]
        if not self._binary_groups:
            # Points are independent, so each block passes through all layers while it is in the CPU cache.
            return self._apply_unary_clauses(logits, groundings, side_weights).T
        for layer_weights in side_weights:
            logits = self._apply_unary_clauses(logits, groundings, layer_weights[None])
            logits = self._apply_binary_clauses(logits, groundings, layer_weights)
        return logits.T

    def clip_weights(self) -> None:
        """Clamp the weights to their valid range. Call it after each optimiser step."""
        self.weights.data.clamp_(0, MAX_RULE_WEIGHT)

    def get_learned_rules(self) -> tuple[Rule, ...]:
        """Return the rules with their current weights, rounded for a knowledge file."""
        rules = []
        for rule, weights in zip(self.rules, self._get_effective_weights().detach().T.tolist(), strict=True):
            layer_weights = tuple(round(weight, _WEIGHT_DECIMALS) for weight in weights)
            is_uniform = len(set(layer_weights)) == 1
            rules.append(rule.model_copy(update={"weight": layer_weights[0] if is_uniform else layer_weights}))
        return tuple(rules)

    def count_violations(self, class_indices: np.ndarray, groundings: Groundings) -> list[int]:
        """Return, for each rule, the number of points that violate it. A violating pair counts for its point x."""
        true_literals = self.class_literals[torch.from_numpy(class_indices).long()]
        satisfied = ((true_literals @ self.side_literals > 0) | (groundings.threshold_odds.T > 1)).numpy()
        violated = np.zeros((len(self.rules), len(class_indices)), bool)
        side_indices = range(len(self._sides))
        for side_index in side_indices[self._unary_sides]:
            violated[self._sides[side_index].rule_index] |= ~satisfied[:, side_index]
        for group, pairs in zip(self._binary_groups, groundings.pairs, strict=True):
            neighbour_indices = pairs.neighbour_indices.numpy()
            related_mask = pairs.x_weights.numpy() > 0
            for x_index, y_index in zip(side_indices[group.x_sides], side_indices[group.y_sides], strict=True):
                has_violating_neighbour = (~satisfied[neighbour_indices, y_index] & related_mask).any(0)
                violated[self._sides[x_index].rule_index] |= ~satisfied[:, x_index] & has_violating_neighbour
        return violated.sum(1).tolist()

    def _append_sides(self, clauses: list[tuple[int, Clause]], variable: str) -> slice:
        """Append the side of `variable` of each clause, and return the range of the new sides."""
        start = len(self._sides)
        for rule_index, clause in clauses:
            literals = tuple(literal for literal in clause.literals if literal.variable == variable)
            self._sides.append(_ClauseSide(rule_index, literals))
        return slice(start, len(self._sides))

    def _get_effective_weights(self) -> Tensor:
        return torch.where(self.learnable_mask, self.weights, self.initial_weights)

    def _compute_literal_odds(self, logits: Tensor) -> Tensor:
        probabilities = self.class_literals.T @ logits.softmax(0) + _MIN_PROBABILITY
        negated_probabilities = probabilities.roll(len(probabilities) // 2, 0)
        return probabilities / negated_probabilities

    def _sum_side_odds(self, literal_odds: Tensor, threshold_odds: Tensor, sides: slice) -> Tensor:
        return torch.addmm(threshold_odds[sides], self.side_literals[:, sides].T, literal_odds)

    def _add_deltas(
        self, logits: Tensor, literal_odds: Tensor, reciprocal_sums: Tensor, side_weights: Tensor, sides: slice
    ) -> Tensor:
        """Add each literal's delta to the classes of its predicate, or subtract it if the literal is negated."""
        predicate_classes = self.class_literals[:, : len(literal_odds) // 2]
        weighted_literals = self.side_literals[:, sides] * side_weights[sides].T
        literal_deltas = literal_odds * (weighted_literals @ reciprocal_sums)
        return torch.addmm(logits, torch.cat([predicate_classes, -predicate_classes], 1), literal_deltas)

    def _apply_unary_clauses(self, logits: Tensor, groundings: Groundings, weights_by_layer: Tensor) -> Tensor:
        sides = self._unary_sides
        if sides.stop == 0:
            return logits.contiguous()

        def process_block(points: slice) -> Tensor:
            block_logits = logits[:, points].contiguous()
            for side_weights in weights_by_layer:
                literal_odds = self._compute_literal_odds(block_logits)
                sums = self._sum_side_odds(literal_odds, groundings.threshold_odds[:, points], sides)
                block_logits = self._add_deltas(block_logits, literal_odds, sums.reciprocal(), side_weights, sides)
            return block_logits

        return map_blocks(process_block, logits.shape[1], _BLOCK_POINTS, logits.device, axis=1)

    def _apply_binary_clauses(self, logits: Tensor, groundings: Groundings, side_weights: Tensor) -> Tensor:
        binary_sides = slice(self._unary_sides.stop, None)
        literal_odds = self._compute_literal_odds(logits)
        group_sums = []
        for group in self._binary_groups:
            x_sums = self._sum_side_odds(literal_odds, groundings.threshold_odds, group.x_sides)
            y_sums = self._sum_side_odds(literal_odds, groundings.threshold_odds, group.y_sides)
            group_sums.append((x_sums, y_sums))

        def process_block(points: slice) -> Tensor:
            reciprocal_sums = []
            for (x_sums, y_sums), pairs in zip(group_sums, groundings.pairs, strict=True):
                neighbour_indices = pairs.neighbour_indices[:, points].long().contiguous()
                reciprocal_sums += _average_reciprocals(x_sums, y_sums, neighbour_indices, pairs.x_weights, points)
                reciprocal_sums += _average_reciprocals(y_sums, x_sums, neighbour_indices, pairs.y_weights, points)
            return self._add_deltas(
                logits[:, points], literal_odds[:, points], torch.stack(reciprocal_sums), side_weights, binary_sides
            )

        return map_blocks(process_block, logits.shape[1], _BLOCK_POINTS, logits.device, axis=1)


def _average_reciprocals(
    point_sums: Tensor, neighbour_sums: Tensor, neighbour_indices: Tensor, pair_weights: Tensor, points: slice
) -> list[Tensor]:
    """Apply `_MeanReciprocal` to each clause, for one block of `points`."""
    return [
        _MeanReciprocal.apply(point_side[points], neighbour_side, neighbour_indices, pair_weights[:, points])
        for point_side, neighbour_side in zip(point_sums, neighbour_sums, strict=True)
    ]


def _list_class_predicates(sides: Sequence[_ClauseSide]) -> list[ClassPredicate]:
    atoms = [literal.atom for side in sides for literal in side.literals]
    return list(dict.fromkeys(atom for atom in atoms if isinstance(atom, ClassPredicate)))


def _build_class_literals(predicates: Sequence[ClassPredicate], codes: Sequence[int]) -> Tensor:
    rows = [[code in predicate.codes for predicate in predicates] for code in codes]
    membership = torch.tensor(rows, dtype=torch.float32)
    return torch.cat([membership, 1 - membership], 1)


def _build_side_literals(predicates: Sequence[ClassPredicate], sides: Sequence[_ClauseSide]) -> Tensor:
    side_literals = torch.zeros(2 * len(predicates), len(sides))
    for side_index, side in enumerate(sides):
        for atom, _, is_positive in side.literals:
            if isinstance(atom, ClassPredicate):
                literal_offset = 0 if is_positive else len(predicates)
                side_literals[literal_offset + predicates.index(atom), side_index] = 1
    return side_literals
