import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pointprior.segmentation.components import find_components


@pytest.mark.parametrize("edge_probability", [0, 0.05, 0.15, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_components_equal_those_of_scipy(seed, edge_probability):
    random = np.random.default_rng(seed)
    neighbour_indices = random.integers(0, 2000, (2000, 4), np.int32)
    edge_mask = random.random(neighbour_indices.shape) < edge_probability
    endpoints = (np.nonzero(edge_mask)[0], neighbour_indices[edge_mask])
    graph = coo_array((np.ones(edge_mask.sum()), endpoints), shape=(2000, 2000))
    expected_count, expected_indices = connected_components(graph, directed=False)

    components = find_components(neighbour_indices, edge_mask)
    assert components.segment_count == expected_count
    assert np.array_equal(components.indices, expected_indices)
