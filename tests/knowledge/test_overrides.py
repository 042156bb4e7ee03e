import pytest

import pointprior
from pointprior.knowledge.loader import load_knowledge
from pointprior.knowledge.overrides import override_smoothing


def test_penalty_changes_the_cost_of_unreliable_pairs():
    knowledge = override_smoothing(load_knowledge("hessigheim"), {"penalty": 7, "strength": None})
    assert knowledge.smoothing.build_pair_costs(knowledge.scheme, [0, 4])[0, 1] == 7
    assert knowledge.smoothing.strength == 400


@pytest.mark.parametrize("knowledge", [None, "asprs"])
def test_penalty_is_refused_without_unreliable_pairs(knowledge, unlabelled_cloud):
    with pytest.raises(pointprior.InputError, match="`penalty` = 5 would have no effect"):
        pointprior.refine(unlabelled_cloud.select(slice(500)), knowledge=knowledge, penalty=5)
