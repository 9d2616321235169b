"""Rows that each take one of a few values, and their laws under an exponential tilt.

Arrays have shape (n_problems, n_values, n_rows): many small problems are solved at once.
"""

from typing import NamedTuple

import numpy as np

_NEWTON_STEPS = 60
_LONGEST_STEP = 4.0  # In log odds; a quadratic says little about anything further away.
_JITTER = 1e-9  # Keeps solvable the totals that a tilt has left without variance.


class Tilt(NamedTuple):
    """The cumulant generating function at a tilt, and the tilted moments of two sums."""

    log_mgf: np.ndarray  # (n_problems,)
    means: np.ndarray  # (2, n_problems)
    covariance: np.ndarray  # (2, 2, n_problems)
    log_volume: np.ndarray  # Minus the log probability of whatever is conditioned on.


def _normalised(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the probabilities of each row's values, and the log of what they were divided by."""
    top = logs.max(axis=-2, keepdims=True)
    chances = np.exp(logs - top)
    totals = chances.sum(axis=-2, keepdims=True)
    chances /= totals
    return chances, (top + np.log(totals))[..., 0, :]


def _moments(chances: np.ndarray, counts: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, ...]:
    """Give two sums' means and covariance, and their centred terms times the expected counts."""
    means = np.einsum("par,kpar->kpr", chances, terms)
    centred = terms - means[:, :, None]
    weighted = centred * (chances * counts[:, None])
    covariance = np.einsum("kpar,lpar->klp", weighted, centred)
    return np.einsum("kpr,pr->kp", means, counts), covariance, weighted


class IndependentRows:
    """Rows that are drawn independently; each stands for `counts` alike."""

    def __init__(self, chances: np.ndarray, counts: np.ndarray | None = None) -> None:
        with np.errstate(divide="ignore"):
            self.logs = np.log(chances / chances.sum(axis=1, keepdims=True))
        self.counts = np.ones(chances[:, 0].shape) if counts is None else counts

    def tilt(self, slopes: np.ndarray, terms: np.ndarray, problems: np.ndarray) -> Tilt:
        """Tilt some `problems` by `slopes` times the first of their two arrays of `terms`."""
        counts = self.counts[problems]
        chances, logs = _normalised(self.logs[problems] + slopes[:, None, None] * terms[0])
        means, covariance, _ = _moments(chances, counts, terms)
        return Tilt((logs * counts).sum(axis=1), means, covariance, np.zeros(len(slopes)))

    def steps(self, terms: np.ndarray) -> np.ndarray:
        """Give the changes in one problem's sum of `terms` that all others are made of."""
        likeliest = np.take_along_axis(terms, self.logs[0].argmax(axis=0)[None], axis=0)
        return (terms - likeliest)[np.isfinite(self.logs[0])]


class PermutedRows:
    """One problem's rows, given how many in each stratum take each value.

    A permutation test's law is that of independent rows, given those `totals`, of shape
    (n_strata, n_values). Its cumulant generating function is approximately the independent rows',
    minimised over a tilt of the totals (Skovgaard, 1987). `logs` may omit any term that depends
    on the row alone, or on the value alone.
    """

    def __init__(self, logs: np.ndarray, strata: np.ndarray, totals: np.ndarray) -> None:
        self._strata, self._totals, self._present = strata, totals, totals > 0
        self._logs = np.where(self._present[strata].T, logs, -np.inf)
        # Rows are laid out in pieces of one length, each within a stratum, for batched products.
        sizes = np.bincount(strata)
        length = -(-len(strata) // len(sizes))
        pieces = -(-sizes // length)
        self._starts = pieces.cumsum() - pieces
        order = np.argsort(strata, kind="stable")
        places = (
            np.arange(len(order)) + (self._starts * length - sizes.cumsum() + sizes)[strata[order]]
        )
        self._layout = np.full(pieces.sum() * length, len(order))
        self._layout[places] = order
        self._layout = self._layout.reshape(-1, length)
        self._shifts = np.log(np.where(self._present, totals, 1.0))
        self._origin = self._balance(self._logs)[1]

    def _by_piece(self, values: np.ndarray) -> np.ndarray:
        if len(self._totals) == 1:
            return values[None]
        return np.pad(values, ((0, 0), (0, 1)))[:, self._layout].transpose(1, 0, 2)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(self._by_piece(values).sum(axis=2), self._starts)

    def _information(self, chances: np.ndarray) -> np.ndarray:
        """Give the covariance of each stratum's totals, with 1 where it would be singular."""
        pieces, identity = self._by_piece(chances), np.eye(len(chances))
        products = np.add.reduceat(pieces @ pieces.transpose(0, 2, 1), self._starts)
        # The commonest value's total follows from the others, so it is left free.
        tied = self._present & (identity[self._totals.argmax(axis=1)] == 0)
        covariance = products.sum(axis=2)[:, None] * identity - products
        padding = np.where(tied, _JITTER, 1.0)[:, None] * identity
        self._tied = tied
        return covariance * (tied[:, None] & tied[:, :, None]) + padding

    def _at(self, logs: np.ndarray, shifts: np.ndarray) -> tuple[np.ndarray, float]:
        chances, scales = _normalised(logs + shifts[self._strata].T)
        return chances, scales.sum() - (shifts * self._totals).sum()

    def _balance(self, logs: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        """Tilt the totals to their observed values, by Newton's method from the last solution."""
        chances, value = self._at(logs, self._shifts)
        for _ in range(_NEWTON_STEPS):
            information, expected = self._information(chances), self._sums(chances)
            gaps = (self._totals - expected) * self._tied
            step = np.linalg.solve(information, gaps[..., None])[..., 0]
            if (step * gaps).sum() < 1e-8:
                break
            # Far from the solution, Sinkhorn's rescaling is the surer step.
            if np.abs(step).max() > _LONGEST_STEP:
                self._shifts += np.log((self._totals + 1e-30) / (expected + 1e-30))
                chances, value = self._at(logs, self._shifts)
                step *= _LONGEST_STEP / np.abs(step).max(axis=1, keepdims=True).clip(_LONGEST_STEP)
            for share in 0.25 ** np.arange(4):
                tried = self._at(logs, self._shifts + share * step)
                if tried[1] <= value:
                    self._shifts, (chances, value) = self._shifts + share * step, tried
                    break
        return chances, value, information

    def tilt(self, slopes: np.ndarray, terms: np.ndarray, problems: np.ndarray) -> Tilt:
        """Tilt by `slopes` times the first of two arrays of `terms`."""
        chances, value, information = self._balance(self._logs + slopes[0] * terms[0, 0])
        means, covariance, weighted = _moments(chances[None], np.ones(chances[:1].shape), terms)
        cross = np.stack([self._sums(part[0]) * self._tied for part in weighted], axis=-1)
        covariance -= np.einsum("sak,sal->kl", cross, np.linalg.solve(information, cross))[
            ..., None
        ]
        volume = np.linalg.slogdet(information)[1].sum() + self._tied.sum() * np.log(2 * np.pi)
        return Tilt(np.array([value - self._origin]), means, covariance, np.array([volume / 2]))

    def steps(self, terms: np.ndarray) -> np.ndarray:
        """Give the changes in the sum of `terms` that swaps are made of."""
        rows, first = np.arange(terms.shape[1]), np.unique(self._strata, return_index=True)[1]
        changes = terms - terms[self._totals.argmax(axis=1)[self._strata], rows]
        return (changes - changes[:, first[self._strata]])[np.isfinite(self._logs)]
