import numpy as np
import pytest
import torch
from scipy.special import logit, softmax

from pointprior.knowledge.loader import parse_knowledge
from pointprior.knowledge.rule_parser import ThresholdPredicate
from pointprior.refinement.groundings import Groundings, PairTensors, get_softness
from pointprior.refinement.kenn import Kenn
from pointprior.refinement.relations import find_related_pairs

CODES = [1, 2, 3, 5, 6]


def create_knowledge(*rules):
    tables = "".join(f'[[rules]]\nrule = "{rule}"\nweight = 0.7\nsoftness = 0.5\n' for rule in rules)
    return parse_knowledge(f'scheme = "asprs"\n{tables}')


def compute_grounding_delta(rule, clause, point_by_variable, variable, probabilities, xyz):
    """Return the logit delta that one grounding of a clause gives to the point of `variable`."""
    literal_logits = []
    for literal in clause.literals:
        point = point_by_variable[literal.variable]
        if isinstance(literal.atom, ThresholdPredicate):
            atom_logit = (xyz[point, 2] - literal.atom.threshold) / get_softness(rule, literal.atom)
        else:
            atom_logit = logit(probabilities[point, np.isin(CODES, literal.atom.codes)].sum())
        literal_logits.append(atom_logit if literal.is_positive else -atom_logit)
    delta = np.zeros(len(CODES))
    for literal, fraction in zip(clause.literals, softmax(literal_logits), strict=True):
        if literal.variable == variable and not isinstance(literal.atom, ThresholdPredicate):
            sign = 1 if literal.is_positive else -1
            delta += sign * rule.weight * fraction * np.isin(CODES, literal.atom.codes)
    return delta


def compute_clause_deltas(rule, clause, probabilities, xyz):
    deltas = np.zeros_like(probabilities)
    if not clause.relations:
        for point in range(len(xyz)):
            deltas[point] = compute_grounding_delta(rule, clause, {"x": point}, "x", probabilities, xyz)
        return deltas
    pairs = find_related_pairs(xyz, clause.relations)
    for variable, other_variable, weights in (("x", "y", pairs.x_weights), ("y", "x", pairs.y_weights)):
        for point in range(len(xyz)):
            neighbours = pairs.neighbour_indices[weights[:, point] > 0, point]
            for neighbour in neighbours:
                point_by_variable = {variable: point, other_variable: neighbour}
                delta = compute_grounding_delta(rule, clause, point_by_variable, variable, probabilities, xyz)
                deltas[point] += delta / len(neighbours)
    return deltas


def run_reference_kenn(knowledge, logits, xyz):
    """Apply KENN one grounding at a time."""
    logits = logits.copy()
    for is_binary in [False, True] * knowledge.layers:
        probabilities = softmax(logits, axis=1)
        for rule, clauses in zip(knowledge.rules, knowledge.clauses, strict=True):
            for clause in clauses:
                if bool(clause.relations) == is_binary:
                    logits += compute_clause_deltas(rule, clause, probabilities, xyz)
    return logits


def test_layers_match_reference_implementation():
    random = np.random.default_rng(0)
    xyz = random.random((40, 3)) * [1.5, 1.5, 3]
    logits = random.normal(0, 1.5, (40, 5))
    knowledge = create_knowledge(
        "vegetation(x) & z(x) > 1.5 -> high_vegetation(x)",
        "z(x) < 1 or z(x) >= 2.5 -> not (building(x) | other(x))",
        "other(x) & near(x, y) -> other(y) | ground(y)",
        "building(y) & above(y, x) & z(y) > 1 -> !other(x)",
        "ground(x) & near(x, y, 0.8) -> !building(y) & !high_vegetation(y)",
    )
    kenn = Kenn(knowledge, CODES)
    actual = kenn(torch.tensor(logits).float(), kenn.build_groundings(xyz, {"z": xyz[:, 2]}))
    assert np.allclose(actual.detach(), run_reference_kenn(knowledge, logits, xyz), atol=1e-3)


def test_binary_clause_gradient_matches_finite_differences():
    random = np.random.default_rng(0)
    kenn = Kenn(create_knowledge("other(x) & near(x, y) -> ground(y)"), CODES).double()
    threshold_odds, [pairs] = kenn.build_groundings(random.random((12, 3)), {})
    double_pairs = PairTensors(pairs.neighbour_indices, pairs.x_weights.double(), pairs.y_weights.double())
    groundings = Groundings(threshold_odds.double(), [double_pairs])
    logits = torch.tensor(random.normal(size=(12, 5)), requires_grad=True)
    assert torch.autograd.gradcheck(lambda values: kenn(values, groundings), logits)


def test_concatenated_groundings_give_the_logits_of_each_part():
    random = np.random.default_rng(0)
    kenn = Kenn(create_knowledge("other(x) & z(x) > 0.5 & near(x, y) -> ground(y)"), CODES)
    coordinates = [random.random((point_count, 3)) for point_count in (30, 4, 20)]
    groundings = [kenn.build_groundings(xyz, {"z": xyz[:, 2]}) for xyz in coordinates]
    logits = [torch.tensor(random.normal(size=(len(xyz), 5))).float() for xyz in coordinates]
    expected = torch.cat(list(map(kenn, logits, groundings)))
    assert torch.allclose(kenn(torch.cat(logits), Groundings.concatenate(groundings)), expected, atol=1e-5)


def test_effect_is_independent_of_density():
    kenn = Kenn(create_knowledge("other(x) & near(x, y, 1) -> ground(y)"), CODES)
    mean_deltas = []
    for point_count in (500, 50_000):
        xyz = np.random.default_rng(0).random((point_count, 3)) * [10, 10, 0]
        mean_deltas.append(kenn(torch.zeros(point_count, 5), kenn.build_groundings(xyz, {}))[:, 1].mean().item())
    assert mean_deltas[0] == pytest.approx(mean_deltas[1], rel=0.02)
    assert mean_deltas[0] > 0.05


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_integer_values_have_sharp_thresholds(dtype):
    kenn = Kenn(parse_knowledge('scheme = "asprs"\nrules = ["return_number(x) >= 2 -> !building(x)"]'), CODES)
    groundings = kenn.build_groundings(np.eye(3) * 9, {"return_number": np.array([1, 2, 3], dtype)})
    assert np.allclose(kenn(torch.zeros(3, 5), groundings)[:, 4].detach(), [0, -1.5, -1.5], atol=1e-4)
    assert kenn.count_violations(np.array([4, 4, 4]), groundings) == [2]


def test_violating_pair_is_counted_for_its_point_x():
    kenn = Kenn(create_knowledge("ground(x) & above(x, y) -> !building(y)"), CODES)
    xyz = np.array([[0, 0, 2], [0, 0, 1], [0, 0, 0], [5, 0, 1], [5, 0, 0]], float)
    assert kenn.count_violations(np.array([1, 4, 4, 4, 1]), kenn.build_groundings(xyz, {})) == [1]
