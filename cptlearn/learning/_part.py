"""What the nonlinear parts of the learner have in common."""

from typing import NamedTuple

import numpy as np

# The log Bayes factor that admits anything to a fit, after the cost of choosing it. It is low,
# because a test loses far more to a missing term than to a spare one.
MARGIN = 2.0


class Part:
    """A block of features of the scores, proposed from a fit's residuals.

    Attributes
    ----------
    columns : ndarray of int
        The columns of the scores that it reads.
    cost : float
        The log likelihood that choosing it among its rivals would gain from pure noise.
    """

    label: str
    columns: np.ndarray
    cost = 0.0

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Give the features of some rows, scaled so that one prior variance suits them all."""
        raise NotImplementedError


class Rows(NamedTuple):
    """The rows that parts are proposed from."""

    scores: np.ndarray
    residuals: np.ndarray
    targets: np.ndarray

    def linear_basis(self, columns: np.ndarray) -> np.ndarray:
        """Give orthonormal rows that span the constant and some columns."""
        return orthonormal(np.vstack([np.ones(len(self.scores)), self.scores[:, columns].T]))[0]


def orthonormal(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give orthonormal rows that span `terms`, and the matrix that makes them; spares become 0."""
    gram = terms @ terms.T
    root = inverse_root(gram + np.diag(1e-10 * gram.diagonal() + 1e-10))
    return root @ terms, root


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Give the inverse of a positive definite matrix's Cholesky factor."""
    from scipy.linalg.lapack import dtrtri

    return dtrtri(np.linalg.cholesky(matrix), lower=True)[0]


def whitened(residuals: np.ndarray) -> np.ndarray:
    """Scale each target's residuals to unit variance; rounding error stays negligible."""
    return residuals / np.sqrt(np.einsum("ij,ij->j", residuals, residuals) / len(residuals) + 1e-11)


def log_evidence(deviance: np.ndarray | float, freedom: np.ndarray | float) -> np.ndarray:
    """Give Chernoff's bound on -log p for a chi-squared statistic."""
    ratio = np.maximum(deviance / freedom, 1.0)
    return 0.5 * freedom * (ratio - 1 - np.log(ratio))


def chance_level(nats: np.ndarray | float, n_targets: int) -> np.ndarray:
    """Give the chi-squared value that noise passes about once in exp(nats) tries.

    This is the form of Laurent and Massart's (2000) bound, tightened to be right for one target.
    """
    return n_targets - 1 + 2 * np.sqrt((n_targets - 1) * nats) + 2 * nats


def column_prices(count: int) -> np.ndarray:
    """Give the cost in nats of picking each of some columns, ranked by their linear effect.

    A column that matters linearly is the likeliest to have a curve too, so it is cheaper.
    """
    return np.minimum(2 * np.log1p(np.arange(count)), np.log(max(count, 1)))
