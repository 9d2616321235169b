"""Dependence on very many columns, each too slight to select, in a table too short to fit all."""

import numpy as np

from ._design import Design
from ._linear import strongest_linear

# Noise over signal, where the signal is between a third and nineteen twentieths of the variance.
_PENALTIES = 2.0 ** np.arange(-4, 1.1, 0.5)


class Diffuse:
    """What all columns in view explain together, beyond the few obvious ones."""

    def __init__(self, design: Design, targets: np.ndarray) -> None:
        fit, self._n_factors = strongest_linear(design, targets)
        self._design, self._terms = design, fit.basis()[0]
        self._residuals, self._room = fit.significant_residuals(), max(len(fit) - fit.size, 1)
        norms = design.norms - ((self._terms.T @ design.centred) ** 2).sum(axis=0)
        # The mean eigenvalue of ZZ', in the directions that the terms have left.
        self._level = norms[design.usable].sum() / self._room + 1e-300

    def evidence(self) -> float:
        """Give the z score of the global test (Goeman, van de Geer and van Houwelingen, 2006)."""
        design, residuals, room = self._design, self._residuals, self._room
        if not residuals.any():
            return -np.inf
        scores = (residuals.T @ design.centred)[:, design.usable]
        values = design.spectrum.values[: design.spectrum.rank - self._n_factors]
        variance = max(values @ values - values.sum() ** 2 / max(room, len(values)), 1e-300)
        variance *= 2 / (room * (room + 2) * residuals.any(axis=0).sum())
        return float(((scores**2).sum() / (residuals**2).sum() - self._level) / np.sqrt(variance))

    def fitted(self) -> np.ndarray:
        """Give the ridge fit, with the penalty of highest restricted likelihood."""
        design, k = self._design, self._residuals.shape[1]
        axes, values = design.spectrum.basis()[0], design.spectrum.values
        # Woodbury's identity frees the terms, and takes the columns out of view from ZZ'.
        columns = np.hstack([self._residuals, self._terms, design.centred[:, ~design.usable]])
        coordinates, gram = axes.T @ columns, columns.T @ columns
        hidden = np.arange(len(gram) - k) >= self._terms.shape[1]

        def solve(penalty: float) -> tuple[float, np.ndarray, np.ndarray]:
            shrunk = (values / (values + penalty))[:, None] * coordinates
            inner = gram - coordinates.T @ shrunk
            nuisance = inner[k:, k:] - np.diag(penalty * hidden)
            mixes = np.vstack([np.eye(k), -np.linalg.solve(nuisance, inner[k:, :k])])
            loss = self._room * np.log((inner[:k] @ mixes).trace())
            loss += np.log1p(values / penalty).sum() - hidden.sum() * np.log(penalty)
            return loss + np.linalg.slogdet(nuisance)[1], mixes, shrunk

        _, mixes, shrunk = min(map(solve, _PENALTIES * self._level), key=lambda found: found[0])
        return self._residuals - columns @ mixes + axes @ (shrunk @ mixes)
