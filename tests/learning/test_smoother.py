"""The ridge solver against a dense Gaussian process, and against refitting."""

import numpy as np
import pytest

from cptlearn._tables import read_table
from cptlearn.learning import Design, Smoother


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    z, first, second = rng.normal(size=(60, 2)), *rng.normal(size=(2, 60, 7))
    targets = first[:, :2] + second[:, :2] + rng.normal(size=(60, 2))
    return Smoother(Design(read_table(z)), targets, None).with_columns(z), z, first, second


def covariance(z, kernel):
    """A vast prior stands for the unshrunk intercept and slopes."""
    return np.eye(len(z)) + 1e7 * (1 + z @ z.T) + kernel


def test_blocks_give_the_residuals_of_a_gaussian_process(problem):
    fit, z, first, second = problem
    grown = fit.with_trial(fit.trial(first), 0.3).with_prior(second)
    inverse = np.linalg.inv(covariance(z, 0.3 * first @ first.T + second @ second.T))
    np.testing.assert_allclose(grown.residuals, inverse @ fit.targets, atol=1e-5)
    np.testing.assert_allclose(grown.project(fit.targets), grown.residuals, atol=1e-10)
    np.testing.assert_allclose(1 - grown.leverage, inverse.diagonal(), atol=1e-5)


def test_gains_are_differences_in_the_marginal_likelihood(problem):
    fit, z, first, _ = problem

    def likelihood(variance):
        matrix = covariance(z, variance * first @ first.T)
        squares = (fit.targets * np.linalg.solve(matrix, fit.targets)).sum(axis=0)
        return -(57 * np.log(squares) + np.linalg.slogdet(matrix)[1]).sum() / 2

    trial = fit.trial(first)
    expected = [likelihood(variance) - likelihood(0) for variance in trial.variances[:25]]
    np.testing.assert_allclose(trial.gains[:25], expected, atol=1e-4)


def test_left_out_residuals_match_refitting(problem):
    fit, z, first, _ = problem
    matrix, expected = covariance(z, first @ first.T), []
    for row in range(60):
        rest = np.arange(60) != row
        weights = np.linalg.solve(matrix[rest][:, rest], matrix[rest, row])
        expected.append(fit.targets[row] - weights @ fit.targets[rest])
    np.testing.assert_allclose(fit.with_prior(first).left_out(), expected, atol=1e-5)


def test_a_prior_is_narrowed_to_the_rows_that_it_may_use(problem):
    fit, _, first, _ = problem
    assert 1 < fit.spare - fit.with_prior(100 * first, most=3).spare <= 3


def test_a_vast_feature_inside_the_fit_does_not_crowd_out_the_others(problem):
    fit, z, first, _ = problem
    crowded = fit.with_prior(np.c_[first, 1e9 * z[:, 0]])
    np.testing.assert_allclose(crowded.residuals, fit.with_prior(first).residuals, atol=1e-3)
