"""Simulators with a known truth."""

from ._confounded import CONFOUNDERS, make_confounded, make_sparse_regression
from ._shift import make_covariate_shift, make_dormant_independence
from ._var import make_instrumental_var

__all__ = [
    "CONFOUNDERS",
    "make_confounded",
    "make_covariate_shift",
    "make_dormant_independence",
    "make_instrumental_var",
    "make_sparse_regression",
]
