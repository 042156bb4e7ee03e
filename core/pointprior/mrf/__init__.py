"""Minimises the energy of a pairwise Markov random field (MRF) by α-expansion. It works on integer arrays only.

The energy (`problem`)

    E(labels) = Σ_i unary[i, label_i] + Σ_(i,j) weight_ij · pair_costs[label_i, label_j]

    `pair_costs` may be any matrix: asymmetric, or violating the triangle inequality.

The outer loop (`solver`; Algorithm 1 of Mei et al.)

    A *move* to the label α lets every point either keep its label or *switch* to α, which is a binary problem. A
    *sweep* makes one move to each label, in random order. Sweeps repeat until almost no label changes.

One move (`expansion`)

    1. `move_terms` splits the cost of each edge into a unary term for each endpoint, two arc capacities, and a
       supermodular term. The last is a cost that arises only if both endpoints switch. It is 0 if `pair_costs` is a
       metric, and a minimum cut cannot represent it.
    2. A point whose switch lowers the sum of its unary terms has that gain as its *excess*, and is a source. A point
       whose switch raises it has a deficit, and is a sink. `forest` pushes flow from sources to sinks by the
       Boykov-Kolmogorov algorithm. The points still reachable from a source at the end are the source side of the
       minimum cut: switching them is the best move if the supermodular terms are ignored.
    3. `max_flow` obtains two bounds from that. With the supermodular terms ignored, the source side contains all points
       that the best move switches. With each of them added in full to both endpoints, it contains only such points.
    4. `qpbo` decides the few points between the bounds by quadratic pseudo-Boolean optimisation (QPBO). Points that
       QPBO leaves unlabelled keep their label, so no move raises the energy.

Why it is fast

    A classifier's labels are mostly right, so few points are sources and a move changes little.

    - One adjacency array (`graph`) serves all moves. No flow network is built: a point's excess and residual capacities
      are computed when the search first reaches it.
    - Search trees grow from the sources only, so most points are never reached.
    - The flow of each label's last move is kept as the initial flow of its next move. The *active set* lists the points
      whose neighbourhood has changed since, and the search starts from those alone.
    - Threads solve disjoint ranges of point indices, then one thread continues across the range boundaries. The
      smallest source side of a minimum cut is unique, so the result does not depend on the thread count.
    - Inner loops use unsigned indices, which spare numba's check for negative ones; append to lists without branching,
      by writing the item and adding a condition to the length; and prefetch the points that come next.

References

    Boykov, Veksler and Zabih (2001), "Fast approximate energy minimization via graph cuts".
    Boykov and Kolmogorov (2004), "An experimental comparison of min-cut/max-flow algorithms for energy minimization in
    vision".
    Kolmogorov and Rother (2007), "Minimizing nonsubmodular functions with graph cuts: a review".
    Alahari, Kohli and Torr (2008), "Reduce, reuse & recycle: efficiently solving multi-label MRFs".
"""

from pointprior.mrf.solver import Solution, energy, expand, minimize

__all__ = ["Solution", "energy", "expand", "minimize"]
