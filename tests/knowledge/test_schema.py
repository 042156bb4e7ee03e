import numpy as np
import pytest

from pointprior.knowledge.loader import load_knowledge, parse_knowledge
from pointprior.runtime.errors import InputError


def test_hessigheim_matrix_has_the_costs_that_the_paper_states():
    knowledge = load_knowledge("hessigheim")
    costs = knowledge.smoothing.build_pair_costs(knowledge.scheme, list(range(11)))
    assert (np.triu(costs) == 20).sum() == 20
    assert [costs[pair] for pair in ((10, 4), (2, 1), (0, 5), (4, 5), (0, 4), (3, 3))] == [1, 1, 1, 1, 20, 0]


def test_above_keeps_the_mean_cost_of_both_directions():
    knowledge = parse_knowledge("[smoothing]\ncosts.2.6 = 2\nabove.2.6 = 3")
    assert knowledge.smoothing.build_pair_costs(knowledge.scheme, [2, 6]).tolist() == [[0, 3], [1, 0]]


def test_with_pair_cost_overrides_groups_and_directions():
    knowledge = parse_knowledge('scheme = "asprs"\n[smoothing]\ncosts.vegetation.ground = 2\nabove.3.2 = 3')
    changed = knowledge.with_pair_cost(2, 3, 0.25)
    costs = changed.smoothing.build_pair_costs(changed.scheme, [2, 3, 4])
    assert costs.tolist() == [[0, 0.25, 2], [0.25, 0, 1], [2, 1, 0]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("classes = [3, 4, 5], limits = [1]", "has 1 value.* for 3 classes; give 2"),
        ("classes = [3, 4, 5], limits = [1, 1]", "strictly ascending"),
        ("classes = [3, 3], limits = [1]", "'low_vegetation' twice"),
        ("classes = [2, 3], limits = [1]", "a ground class"),
        ("classes = [3, 'tre'], limits = [1]", "unknown class 'tre'"),
    ],
)
def test_invalid_height_bands_are_refused(table, message):
    with pytest.raises(InputError, match=message):
        parse_knowledge(f'scheme = "asprs"\nheight_bands = [{{ {table} }}]')
