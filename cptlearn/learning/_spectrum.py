"""The one factorisation that all regressions on a table share."""

import numpy as np
from scipy import linalg


class Spectrum:
    """One factorisation of all linear columns, which serves every subset that omits a few."""

    def __init__(self, centred: np.ndarray) -> None:
        n, p = centred.shape
        self._centred = centred
        values, vectors = np.linalg.eigh(centred.T @ centred if p <= n else centred @ centred.T)
        kept = values > 1e-11 * values.max(initial=n)
        self.values = values[kept]
        self.vectors = vectors[:, kept]
        if p > n:
            self.vectors = centred.T @ self.vectors / np.sqrt(self.values)
        self.whitener = self.vectors / np.sqrt(self.values)
        self._basis: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def rank(self) -> int:
        return len(self.values)

    def basis(self) -> tuple[np.ndarray, np.ndarray]:
        """Give an orthonormal basis of the columns' span, and each row's leverage in it."""
        if self._basis is None:
            basis = (self.whitener.T @ self._centred.T).T
            self._basis = basis, np.einsum("ij,ij->i", basis, basis)
        return self._basis

    def loadings(self, columns: np.ndarray) -> np.ndarray:
        """Give some columns in the coordinates of `basis`."""
        return (self.vectors[columns] * np.sqrt(self.values)).T

    def lost_directions(self, dropped: np.ndarray) -> np.ndarray:
        """Give, in the coordinates of `basis`, what only the `dropped` columns span."""
        if not len(dropped):
            return np.empty((self.rank, 0))
        # A mix of the dropped columns is lost if it takes no part in any linear dependency.
        gram = self.vectors[dropped] @ self.vectors[dropped].T
        overlap, mixes = np.linalg.eigh(gram) if len(gram) > 1 else (gram[0], np.ones((1, 1)))
        directions = self.whitener[dropped].T @ mixes[:, overlap > 1 - 1e-8]
        if directions.shape[1] > 1:
            return linalg.orth(directions)
        return directions / np.linalg.norm(directions, axis=0)
