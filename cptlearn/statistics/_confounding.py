"""The regression of y that the studentised statistics rest on."""

from typing import Any, NamedTuple

import numpy as np

from ..learning import Diffuse, Projection
from ._base import Problem

# With fewer columns for each row, the regression's own F test sees diffuse effects.
_WIDE = 0.8
_NOTE = (
    "x and y may share slight effects of many columns. Allowing for that costs power, which more "
    "rows, unlabelled ones too, or fewer columns would restore."
)


class OutcomeFit(NamedTuple):
    """y's regression, with any terms that guard against diffuse confounding, and a note on them."""

    fit: Projection
    guard: np.ndarray | None = None
    note: str = ""


def fit_outcome(problem: Problem, model: Any) -> OutcomeFit:
    """Regress y on Z, and guard against what selecting a few of very many columns leaves out.

    If x and y share slight effects of all columns, x's expected value given y and Z is a multiple
    of y's ridge fit. Residuals that are orthogonal to that fit carry none of the confounding.
    """
    design, law = problem.design, problem.moments
    fit = problem.outcome.residualise(design, problem.groups, model)
    if problem.exact or fit.has_all_linear or design.usable.sum() < _WIDE * len(design):
        return OutcomeFit(fit)
    # Terms chosen on these rows use up the evidence, and yet remove little of the confounding.
    x = law.features(problem.observed) if problem.cross_fitted else law.residuals(problem.observed)
    in_x = Diffuse(design, x[..., 0].T.astype(float)).evidence()
    # The evidence is weak even where the bias is large, so a hint is enough. Among a selector's
    # many features, though, hints are common and few can line up with y.
    if in_x < (2.5 if design.screen else -0.5):
        return OutcomeFit(fit)
    y = Diffuse(design, problem.outcome.targets)
    if y.evidence() < max(-0.5, 1 - in_x):
        return OutcomeFit(fit)
    guard = y.fitted()
    return OutcomeFit(fit.extended(guard), guard, _NOTE)
