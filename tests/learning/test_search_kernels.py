"""The regression's compiled steps against their naive twins."""

import numpy as np
import pytest

from cptlearn.learning._binning import rank_bins
from cptlearn.learning._stepwise import forward_selection


@pytest.mark.parametrize("n_bins", [4, 64, 256])
@pytest.mark.parametrize("decimals", [0, 9])
def test_bins_are_those_of_a_sorted_search(n_bins, decimals):
    column = np.random.default_rng(0).lognormal(size=700).round(decimals)
    edges = np.sort(column)[np.arange(1, n_bins) * 700 // n_bins]
    np.testing.assert_array_equal(rank_bins(column, n_bins), np.digitize(column, edges))


@pytest.mark.parametrize("n_known", [0, 2])
def test_forward_selection_refits_least_squares_at_each_step(n_known):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(80, 20)) + rng.normal(size=(80, 1))
    basis = np.linalg.qr(rng.normal(size=(80, 2)))[0][:, :n_known]
    y = Z[:, :5] @ rng.normal(size=(5, 2)) + rng.normal(size=(80, 2))
    y -= basis @ (basis.T @ y)

    def squares(columns):
        terms = np.c_[basis, Z[:, columns]]
        return ((y - terms @ np.linalg.lstsq(terms, y)[0]) ** 2).sum(axis=0)

    expected = []
    while True:
        gains = [(1 - squares([*expected, j]) / squares(expected)).sum() for j in range(20)]
        if max(gains) < 0.1:
            break
        expected.append(int(np.argmax(gains)))
    gram, needed = Z.T @ Z, np.full(20, 0.1)
    chosen, left = forward_selection(
        y.T @ Z, squares([]), gram.diagonal(), gram.__getitem__, basis.T @ Z, needed, 1e-7
    )
    assert chosen.tolist() == expected and len(expected) > 3
    np.testing.assert_allclose(left, squares(expected))
