"""The compiled kernel sums against their naive twin."""

import numpy as np
import pytest

from cptlearn.conditional._kernel_sums import kernel_sums


@pytest.mark.parametrize("n_columns", [0, 1, 3])
def test_sums_match_a_matrix_of_weights(n_columns):
    rng = np.random.default_rng(n_columns)
    queries, train = (1e6 + 4 * rng.normal(size=(n, n_columns)) for n in (300, 70))
    bandwidth, periods = np.array([0.5, 2, 1])[:n_columns], np.array([np.inf, 7, 3])[:n_columns]
    x, groups = rng.lognormal(size=70), (rng.integers(9, size=300), rng.integers(9, size=70))

    gaps = np.abs(queries[:, None] - train) % periods
    weights = np.exp(-0.5 * ((np.minimum(gaps, periods - gaps) / bandwidth) ** 2).sum(axis=2))
    weights[groups[0][:, None] == groups[1]] = 0
    np.testing.assert_allclose(
        kernel_sums(queries, train, x, bandwidth, periods, groups),
        [weights @ x**power for power in range(3)],
        rtol=1e-11,
        atol=1e-120,
    )
