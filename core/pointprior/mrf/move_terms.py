"""Decomposes the cost of an edge in one expansion move into the terms of a flow network.

Let x_i be 1 if point i switches to α, and 0 otherwise. An edge between i and j changes the energy by its weight times

    unary_i·x_i + unary_j·x_j + forward·x_i·(1 - x_j) + backward·x_j·(1 - x_i) + supermodular·x_i·x_j

`forward` and `backward` are the capacities of the arcs from i to j and from j to i. They and `supermodular` are never
negative, and `supermodular` is positive only if the edge is not submodular, in which case both capacities are 0.

The decomposition is not unique. This one divides the change for "both switch" between the two unary terms as evenly as
the capacities allow, which minimises the number of sources. All terms are doubled, so that halves are integers.

The terms depend only on the *states* of the two points. A state is a point's label, plus the label count if the point
is locked. So a move has one small table, indexed by `[state, get_term_column(arc)]`, from the view of the arc's origin.
"""

from typing import NamedTuple

import numpy as np

from pointprior.mrf.graph import Graph, Index, get_endpoint
from pointprior.runtime.jit import inline_kernel

_TERM = np.dtype([("unary", "i8"), ("forward", "i8"), ("backward", "i8"), ("supermodular", "i8")], align=True)


class Move(NamedTuple):
    alpha: int
    terms: np.ndarray  # The result of `compute_move_terms`.
    states: np.ndarray  # The current state of each point, as uint8.


@inline_kernel
def get_term_column(graph: Graph, states: np.ndarray, arc: Index) -> np.uint32:
    """Return the column of `arc` in a table of terms: 2 × the neighbour's state + the arc's endpoint."""
    return np.uint32(2 * states[graph.arcs[arc].neighbour] + get_endpoint(graph, arc))


@inline_kernel
def compute_unary_change(graph: Graph, move: Move, point: int) -> int:
    """Return the doubled change of the unary cost if the unlocked `point` switches."""
    return 2 * (np.int64(graph.unary[point, move.alpha]) - graph.unary[point, move.states[point]])


def compute_move_terms(pair_costs: np.ndarray, alpha: int) -> np.ndarray:
    """Return the table of terms of the move to `alpha`, per unit of edge weight."""
    label_count = len(pair_costs)
    state_count = 2 * label_count
    states = np.arange(state_count)
    labels = states % label_count
    can_switch = (states < label_count) & (states != alpha)
    both_can_switch = can_switch[:, None] & can_switch

    terms = np.zeros((state_count, state_count, 2), _TERM)
    for endpoint, costs in enumerate((2 * pair_costs, 2 * pair_costs.T)):
        # Rows are the states of the arc's origin, and columns those of its neighbour.
        current_cost = costs[np.ix_(labels, labels)]
        origin_change = costs[alpha, labels] - current_cost
        neighbour_change = costs[labels, alpha][:, None] - current_cost
        joint_change = costs[alpha, alpha] - current_cost
        interaction = joint_change - origin_change - neighbour_change
        is_submodular = both_can_switch & (interaction <= 0)
        is_supermodular = both_can_switch & (interaction > 0)

        # The limits keep both capacities non-negative.
        balanced_unary = np.clip(joint_change // 2, joint_change - neighbour_change, origin_change)
        unary = np.where(is_submodular, balanced_unary, origin_change)
        endpoint_terms = terms[:, :, endpoint]
        endpoint_terms["unary"] = unary
        endpoint_terms["forward"] = np.where(is_submodular, origin_change - unary, 0)
        endpoint_terms["backward"] = np.where(is_submodular, neighbour_change - joint_change + unary, 0)
        endpoint_terms["supermodular"] = np.where(is_supermodular, interaction, 0)
    return terms.reshape(state_count, -1)
