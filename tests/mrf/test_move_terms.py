import itertools

import numpy as np
import pytest

from pointprior.mrf.move_terms import compute_move_terms

LABEL_COUNT = 4


@pytest.mark.parametrize("seed", range(5))
def test_terms_reproduce_energy_change_of_every_switch(seed):
    pair_costs = np.random.default_rng(seed).integers(-3, 12, (LABEL_COUNT, LABEL_COUNT))
    states = range(2 * LABEL_COUNT)
    for alpha, first_state, second_state in itertools.product(range(LABEL_COUNT), states, states):
        terms = compute_move_terms(pair_costs, alpha)
        first_term = terms[first_state, 2 * second_state]
        second_term = terms[second_state, 2 * first_state + 1]
        assert first_term["forward"] == second_term["backward"] >= 0
        assert first_term["backward"] == second_term["forward"] >= 0
        assert first_term["supermodular"] == second_term["supermodular"] >= 0

        first_label = first_state % LABEL_COUNT
        second_label = second_state % LABEL_COUNT
        choices = [(0,) if state >= LABEL_COUNT or state == alpha else (0, 1) for state in (first_state, second_state)]
        for first_switches, second_switches in itertools.product(*choices):
            new_cost = pair_costs[alpha if first_switches else first_label, alpha if second_switches else second_label]
            term_sum = (
                first_term["unary"] * first_switches
                + second_term["unary"] * second_switches
                + first_term["forward"] * first_switches * (1 - second_switches)
                + first_term["backward"] * second_switches * (1 - first_switches)
                + first_term["supermodular"] * first_switches * second_switches
            )
            assert term_sum == 2 * (new_cost - pair_costs[first_label, second_label])
