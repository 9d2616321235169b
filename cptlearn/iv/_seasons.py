"""What depends on time alone, and is taken out of series: levels, jumps, trends and cycles."""

from dataclasses import dataclass, replace
from math import lcm

import numpy as np

from ._clock import Clock
from ._projection import NEGLIGIBLE, norms, orthonormalize

# A mean for each phase needs this many repeats of the cycle.
_MIN_REPEATS = 4
# A wave that drifts by less than this share of its period over the series is the cycle's harmonic.
_MAX_DRIFT = 0.2
_NEAR_JUMP = 4  # the steps on either side of a jump that are cut out


@dataclass(frozen=True)
class Seasons:
    """Terms that each series gets its own coefficients for.

    Attributes
    ----------
    degree : int or None
        Of the polynomial trend. None gives all series one level, and nothing else.
    cycle : int
        A length at each phase of which a mean is fitted: a cycle of any shape.
    waves : tuple
        The periods of sine waves, for the cycles that `cycle` does not hold.
    slips : tuple
        Whole periods that were only estimated, and so may slip slowly against the true ones.
    jumps : tuple
        The series, and the time in it, at which a new level begins.
    """

    degree: int | None = 0
    cycle: int = 1
    waves: tuple[float, ...] = ()
    slips: tuple[float, ...] = ()
    jumps: tuple[tuple[int, int], ...] = ()

    @property
    def periods(self) -> tuple[float, ...]:
        """The lengths of all cycles, in steps."""
        return tuple(sorted({self.cycle, *self.waves} - {1}))

    def with_period(self, period: float, length: float, n_harmonics: int = 1) -> "Seasons":
        """Add a cycle: of any shape if series of this length repeat it often, else as waves."""
        if (
            period == int(period)
            and (cycle := lcm(self.cycle, int(period))) <= length / _MIN_REPEATS
        ):
            drifts = [abs(cycle / w - round(cycle / w)) * length / cycle for w in self.waves]
            waves = tuple(
                w for w, drift in zip(self.waves, drifts, strict=True) if drift > _MAX_DRIFT
            )
            return replace(self, cycle=cycle, waves=waves)
        waves = tuple(period / h for h in range(1, n_harmonics + 1) if period / h >= 2)
        return replace(self, waves=self.waves + waves)

    def settled(self, clock: Clock) -> np.ndarray:
        """Mark the rows clear of every jump, near which its date and its echoes are uncertain."""
        clear = np.ones(len(clock.ticks), bool)
        for series, time in self.jumps:
            clear &= (clock.series != series) | (np.abs(clock.ticks - time) > _NEAR_JUMP)
        return clear

    def remove(self, values: np.ndarray, clock: Clock, known: np.ndarray | None = None) -> int:
        """Subtract the terms in place, fitted on the `known` rows; give how many there were."""
        before, n_terms = norms(values), 0
        for rows in [slice(None)] if self.degree is None else clock.slices:
            used = None if known is None else known[rows]
            terms = self._terms(clock.ticks[rows], clock.series[rows][0])
            n_terms += self._remove(values[:, rows], clock.ticks[rows], terms, used)
        values[norms(values) <= NEGLIGIBLE * before] = 0
        return n_terms

    def _remove(
        self, values: np.ndarray, ticks: np.ndarray, terms: np.ndarray, known: np.ndarray | None
    ) -> int:
        used = slice(None) if known is None else known
        phases = ticks % self.cycle
        counts = np.bincount(phases[used], minlength=self.cycle)
        for block in (values, terms):
            if self.cycle == 1 and counts[0]:
                block -= block[:, used].mean(axis=1, keepdims=True)
                continue
            for variable in block:
                sums = np.bincount(phases[used], variable[used], self.cycle)
                variable -= (sums / np.maximum(counts, 1))[phases]
        if not len(terms):
            return int(np.count_nonzero(counts))
        terms[norms(terms) < NEGLIGIBLE] = 0
        basis, transform = orthonormalize(terms[:, used], NEGLIGIBLE)
        values -= (values[:, used] @ basis.T @ transform) @ terms
        return int(np.count_nonzero(counts)) + len(basis)

    def _terms(self, ticks: np.ndarray, series: int) -> np.ndarray:
        terms = [ticks[None] >= time for label, time in self.jumps if label == series]
        if self.degree:
            terms.append(polynomials(ticks, self.degree))
        if self.waves or self.slips:
            angles = np.outer(2 * np.pi / np.array(self.waves + self.slips), ticks)
            waves = np.vstack([np.sin(angles), np.cos(angles)])
            # A wave times the time absorbs a small error in its period.
            terms += [waves, waves * polynomials(ticks, 1)]
        return np.vstack([np.empty((0, len(ticks))), *terms])


def polynomials(ticks: np.ndarray, degree: int) -> np.ndarray:
    """Give Legendre polynomials of the time, without the constant."""
    scaled = 2 * (ticks - ticks.min()) / max(np.ptp(ticks), 1) - 1
    return np.polynomial.legendre.legvander(scaled, degree).T[1:]
