import numpy as np

from pointprior.mrf import graph
from pointprior.mrf.problem import create_problem
from support.mrf_problems import create_random_problem


def test_graph_does_not_depend_on_thread_count(monkeypatch):
    problem = create_problem(*create_random_problem(np.random.default_rng(0), 200, 3, "potts"))
    expected_graph = graph.build_graph(problem)
    monkeypatch.setattr(graph, "THREAD_COUNT", 3)
    monkeypatch.setattr(graph, "_EDGES_PER_CHUNK", 10)
    assert all(map(np.array_equal, expected_graph, graph.build_graph(problem)))
