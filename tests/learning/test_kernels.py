"""Each compiled search and analytic gradient against a naive twin."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from cptlearn._tables import read_table
from cptlearn.learning import Design, Smoother, _boxes, _curves, _linear, _network, _surface
from cptlearn.learning._part import Rows, orthonormal


def left(columns, target):
    columns = np.column_stack([np.ones(len(target)), *columns])
    return ((target - columns @ np.linalg.lstsq(columns, target)[0]) ** 2).sum()


@pytest.mark.parametrize("seed", range(3))
def test_the_best_cut_is_the_best_of_all_cuts(seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(80, 3)).round(1)
    target = 2.0 * ((z[:, 0] > 0) & (z[:, 1] < 0.4)) + rng.normal(size=80)
    search = _boxes._Search(Rows(z, target[:, None], target[:, None]), np.arange(3))
    search.fit([])
    box = search.cut((_boxes.Side(0, 0.0, True),))[1]
    cuts = [(z[:, j] > value) == above for j in range(3) for value in z[:, j] for above in (0, 1)]
    best = min(left([*z.T, (z[:, 0] > 0) & cut], target) for cut in cuts)
    assert left([*z.T, _boxes._inside(z, box)], target) == pytest.approx(best)


def test_bin_sums():
    rng = np.random.default_rng(0)
    bins, residual = rng.integers(64, size=(2, 100), dtype=np.uint8), rng.normal(size=100)
    sums = np.zeros((2, 64))
    _curves._bin_sums(bins, residual, sums)
    for row, found in zip(bins, sums, strict=True):
        counts = np.bincount(row, minlength=64).clip(1)
        np.testing.assert_allclose(found, np.bincount(row, residual, 64) / np.sqrt(counts))


def test_landmarks_are_drawn_by_their_squared_distance():
    rng = np.random.default_rng(0)
    points, draws = rng.normal(size=(3, 50)), rng.random(10)
    chosen = [int(50 * draws[0])]
    for draw in draws[1:]:
        nearest = ((points[:, :, None] - points[:, None, chosen]) ** 2).sum(axis=0).min(axis=1)
        chosen.append(np.searchsorted(nearest.cumsum(), draw * nearest.sum()))
    assert _surface._spread_out(points, draws).tolist() == chosen


def test_forward_selection_takes_the_best_column_at_each_step():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(70, 8)) + rng.normal(size=(70, 1))
    target = z @ rng.normal(size=8) + rng.normal(size=70)
    expected = []
    for _ in range(5):
        expected.append(np.argmin([left(z.T[[*expected, j]], target) for j in range(8)]))
    fit = Smoother(Design(read_table(z)), target[:, None], None)
    assert _linear._forward(fit, 5, 0.0)[0].tolist() == expected


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    z, targets = rng.normal(size=(60, 3)), rng.normal(size=(60, 2))
    inputs = np.vstack([np.ones(60), z.T])
    for function, start in [
        (_surface.ScaleLikelihood(z, z[:10], targets), np.array([-0.5, 3, 5, 8])),
        (_network.WeightPosterior(inputs, orthonormal(inputs)[0], targets), rng.normal(size=8)),
    ]:
        numeric = approx_fprime(start, lambda point, f=function: f(point)[0], 1e-6)
        np.testing.assert_allclose(function(start)[1], numeric, atol=1e-3)
