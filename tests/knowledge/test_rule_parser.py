from itertools import product

import numpy as np
import pytest

import pointprior
from pointprior.data.class_scheme import ClassScheme
from pointprior.knowledge.rule_parser import ClassPredicate, parse_rule


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("ground(x) -> biulding(x)", "line 3, column 22: unknown class 'biulding'; did you mean 'building'"),
        ("ground(x) & naer(x, y) -> ground(y)", "line 3, column 21: .*did you mean 'near'"),
        ("ground(x) -> ", "line 3, column 21: the rule ends too early"),
        ("ground(x) $ water(x)", "column 19: unexpected '\\$'"),
        ("ground(z)", "unknown variable"),
        ("hieght(x) > 1 -> water(x)", "line 3, column 9: .*did you mean 'height'"),
        ("height(x) -> water(x)", "compare it"),
        ("ground(x) -> water(y)", "nothing relates x and y"),
        ("ground(x) -> near(x, y)", "before '->'"),
        ("ground(x) & near(x, y, 99) -> ground(y)", "the distance 99 is out of range"),
        ("z(x) > 1e99 -> water(x)", "the number 1e99 is too large"),
        ("z(x) > 1", "no class predicate"),
        pytest.param("!" * 900 + "ground(x)", "nested more than", id="deep nesting"),
        pytest.param(" | ".join(["(ground(x) & water(x))"] * 8), "more than 64 clauses", id="many clauses"),
        pytest.param(" | ".join(["ground(x)"] * 200), "over the limit of 1,000", id="long rule"),
    ],
)
def test_invalid_rule_is_reported_with_its_position(rule, message, tmp_path):
    cloud = pointprior.Cloud(np.eye(3), {"prob_2": np.ones(3), "prob_9": np.ones(3)})
    path = tmp_path / "knowledge.toml"
    path.write_text(f'scheme = "asprs"\n[[rules]]\nrule = "{rule}"\n')
    with pytest.raises(pointprior.InputError, match=message):
        pointprior.refine(cloud, knowledge=path)


@pytest.mark.parametrize(
    ("rule", "evaluate_formula"),
    [
        ("class_1(x) -> class_2(x) & class_3(x)", lambda a, b, c: not a or (b and c)),
        ("class_1(x) | class_2(x) => ~class_3(x)", lambda a, b, c: not (a or b) or not c),
        ("not (class_1(x) -> class_2(x)) or class_3(x)", lambda a, b, c: (a and not b) or c),
        ("¬(class_1(x) ∧ (class_2(x) ∨ ¬class_3(x)))", lambda a, b, c: not (a and (b or not c))),
    ],
)
def test_normal_form_has_the_truth_table_of_the_rule(rule, evaluate_formula):
    clauses = parse_rule(rule, ClassScheme())
    for values in product((False, True), repeat=3):
        assignment = {ClassPredicate((code,)): value for code, value in enumerate(values, 1)}
        clause_values = [
            any(assignment[literal.atom] == literal.is_positive for literal in clause.literals) for clause in clauses
        ]
        assert all(clause_values) == evaluate_formula(*values)
