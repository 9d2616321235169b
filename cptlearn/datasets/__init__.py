"""Simulators with a known truth."""

from ._confounded import CONFOUNDERS, make_confounded, make_sparse_regression

__all__ = ["CONFOUNDERS", "make_confounded", "make_sparse_regression"]
