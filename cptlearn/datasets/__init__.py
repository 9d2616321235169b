"""Simulators with a known truth."""

from ._confounded import CONFOUNDERS, make_confounded, make_sparse_regression
from ._var import make_instrumental_var

__all__ = ["CONFOUNDERS", "make_confounded", "make_instrumental_var", "make_sparse_regression"]
