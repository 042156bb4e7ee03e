import numpy as np

from pointprior.knowledge.loader import parse_knowledge
from pointprior.refinement.boosts import apply_boosts
from support.refinement import build_prediction


def test_boost_matches_equation_2():
    knowledge = parse_knowledge("boosts = [{ winner = 2, small = 1, feature = 'z', above = 1 }]")
    xyz = [[0, 0, 2], [1, 0, 0], [2, 0, 2], [3, 0, 2]]
    probabilities = [[0.4, 0.5, 0.1], [0.4, 0.5, 0.1], [0.2, 0.7, 0.1], [0.1, 0.5, 0.4]]
    prediction = build_prediction(xyz, probabilities, [1, 2, 6])
    boosted = apply_boosts(np.log(prediction.probabilities), prediction, knowledge)
    assert np.allclose(np.exp(prediction.cloud.unsort(boosted)), [[0.46, 0.5, 0.1], *probabilities[1:]])
