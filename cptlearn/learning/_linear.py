"""Which linear terms a regression starts from."""

import math

import numpy as np
from scipy.special import fdtrc

from ._design import Design
from ._projection import EXACT_FIT, Projection, standardise
from ._stepwise import forward_selection
from ._terms import Components


def choose_linear(fit: Projection, sparse: bool) -> tuple[np.ndarray | None, Components | None]:
    """Choose columns (None for all in view) and leading principal components.

    Leaving out many weak terms biases a test, so all columns stay where the rows allow it.
    A screened design, a wide one, or a `sparse` target keeps only those that matter, unless an
    F test finds that the rest still explain something.
    """
    design, room = fit.design, len(fit) - fit.size
    width = np.count_nonzero(design.usable)
    if not width:
        return np.empty(0, np.intp), None
    if sparse:
        return _forward(design, fit.residuals, room, strict=True)[0], None
    if width <= (max(10, room / 50) if design.screen else room) and width <= room / 2:
        return None, None
    factors = _factors(design)
    residuals = fit.residuals
    known = np.empty((len(fit), 0))
    if factors is not None:
        known = fit.trial(design.matrix @ factors.loadings).basis
        residuals = residuals - known @ (known.T @ residuals)
    chosen, left = _forward(design, residuals, room, strict=False, known=known)
    if _rest_matters(fit, left, len(chosen) + known.shape[1]):
        return None, None
    return chosen, factors


def strongest_linear(design: Design, targets: np.ndarray) -> tuple[Projection, int]:
    """Fit the factors, and the columns that chance would not select; also count the factors."""
    fit, factors = Projection(design, standardise(targets)[0], None), _factors(design)
    if factors is not None:
        fit.add(fit.trial(design.matrix @ factors.loadings))
    known = fit.basis()[0]
    chosen = _forward(design, fit.residuals, len(fit) - fit.size, strict=True, known=known)[0]
    if len(chosen):
        fit.add(fit.trial(design.matrix[:, chosen]))
    return fit, known.shape[1]


def _factors(design: Design) -> Components | None:
    """Find principal components that stand well clear of the Marchenko-Pastur edge."""
    spectrum, (n, p) = design.spectrum, design.matrix.shape
    strong = int(np.sum(spectrum.values > 3 * n * (1 + math.sqrt(p / n)) ** 2))
    count = min(strong, 10, n // 10)
    if not count:
        return None
    return Components(spectrum.vectors[:, -count:] * design.usable[:, None])


def _forward(
    design: Design, residuals: np.ndarray, room: int, strict: bool, known: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Forward stepwise selection on the Gram matrix; also gives the sums of squares left."""
    centred, width = design.centred, int(design.usable.sum())
    n_targets = residuals.shape[1]
    # A spare term costs one row, so a long table can afford to miss fewer real ones.
    cost = 2 * math.log(width + 1) + (4 if strict else -2.5 if room < 600 else -5)
    threshold = n_targets + 2 * math.sqrt((n_targets - 1) * max(cost, 0)) + max(cost, 1)
    known = np.empty((len(design), 0)) if known is None else known
    steps = known.shape[1] + np.arange(min(width, room // 3))
    return forward_selection(
        residuals.T @ centred,
        np.einsum("ij,ij->j", residuals, residuals),
        np.where(design.usable, design.norms, 0.0),
        design.covariances,
        known.T @ centred,
        threshold / np.maximum(room - steps, 1),
        1e-9 * len(design),
    )


def _rest_matters(fit: Projection, left: np.ndarray, used: int) -> bool:
    design, room = fit.design, len(fit) - fit.size
    spectrum = design.spectrum
    if spectrum.rank > 0.85 * room or left.max() < EXACT_FIT * len(fit):
        return False
    lost = spectrum.lost_directions(np.flatnonzero(~design.usable))
    coordinates = (fit.residuals.T @ design.centred) @ spectrum.whitener
    explained = (coordinates**2).sum(axis=1) - ((coordinates @ lost) ** 2).sum(axis=1)
    full = np.maximum(fit.unexplained * len(fit) - explained, EXACT_FIT)
    rank = spectrum.rank - lost.shape[1]
    if rank <= used:
        return False
    ratio = np.maximum(left - full, 0) / (rank - used) / (full / (room - rank))
    level = 0.02 if design.screen else 0.5
    return bool(fdtrc(rank - used, room - rank, ratio).min() < level / len(left))
