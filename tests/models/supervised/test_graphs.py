"""MGNNS's word graph."""

from bench.models.supervised.graphs import index_associated_pairs


def test_index_associated_pairs_keeps_repeated_pairs_with_positive_pmi():
    pair_indices = index_associated_pairs([[1, 2], [1, 2], [1, 3], [4, 5], [4, 5]])
    assert pair_indices.keys() == {(1, 2), (2, 1), (4, 5), (5, 4)}
