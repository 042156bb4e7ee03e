"""Compares `mrf.minimize` with a reference solver on thinqpbo, and with GCO where the pair costs are a metric (R = 1).

python benchmarks/solver.py [--all]

--all adds the other predicted files, each against the reference's worst energy of four seeds.
"""

import sys

import gco

from data_paths import DELFT_PATH, PREDICTED_DIRECTORY, REFERENCE_DIRECTORY
from pointprior import mrf
from tables import print_header, print_row
from timing import time_call

sys.path.insert(0, str(REFERENCE_DIRECTORY))
import plain_mrf

REPEAT_COUNT = 3
GCO_PENALTY = 1
GCO_ITERATION_COUNT = 5


def compare_with_gco(xyz, probabilities, strength):
    """Return the speedup over GCO, and the ratio of the final energies."""
    problem = plain_mrf.build(xyz, probabilities, strength, GCO_PENALTY)
    unary, edges, weights, pair_costs = problem

    def run_gco():
        return gco.cut_general_graph(
            edges, weights, unary, pair_costs, n_iter=GCO_ITERATION_COUNT, down_weight_factor=1
        )

    seconds, solution = time_call(mrf.minimize, *problem, repeat_count=REPEAT_COUNT)
    gco_seconds, gco_labels = time_call(run_gco, repeat_count=REPEAT_COUNT)
    energy_ratio = plain_mrf.energy(problem, solution.labels) / plain_mrf.energy(problem, gco_labels)
    return gco_seconds / seconds, energy_ratio


def print_comparison(file_name, baseline_name, strength, penalty, speedup, energy_ratio):
    print_row(file_name, baseline_name, strength, penalty, f"{speedup:.0f}", f"{energy_ratio:.4f}")


def main():
    print_header("File", "Baseline", "λ", "R", "Speedup", "Energy ratio")
    xyz, probabilities = plain_mrf.read(str(DELFT_PATH))
    for comparison in plain_mrf.compare(xyz, probabilities):
        print_comparison("delft", "reference", *comparison)
    for strength, _ in plain_mrf.SETTINGS:
        print_comparison("delft", "GCO", strength, GCO_PENALTY, *compare_with_gco(xyz, probabilities, strength))
    if "--all" in sys.argv:
        for path in sorted(set(PREDICTED_DIRECTORY.glob("*/*.laz")) - {DELFT_PATH}):
            for comparison in plain_mrf.compare(*plain_mrf.read(str(path)), seeds=4):
                print_comparison(f"{path.parent.name}/{path.stem}", "reference", *comparison)


if __name__ == "__main__":
    main()
