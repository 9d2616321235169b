"""The results of the diagnostics of a conditional test."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..plotting import FitDisplay, MixingDisplay, MovementDisplay
from ._report import Report, format_fields

# z(0.975) + z(0.8): the signal, in standard errors, that a 5% test finds four times in five.
_DETECTABLE = 2.8


@dataclass(frozen=True, repr=False, eq=False)
class FitDiagnostics(Report):
    """How well a law fits held-out rows; made by `diagnose_fit`.

    Attributes
    ----------
    pit, scores : ndarray of shape (n,)
        The probability integral transforms, randomised for a discrete x, and their normal scores.
    calibration_distance, calibration_pvalue : float
        The Kolmogorov-Smirnov distance of `pit` from uniform, and its p-value.
    mean_log_density : float
        Higher is better, between models of the same x.
    structure : dict
        An unadjusted p-value for each pattern looked for in the scores, smallest first.
    against : ndarray of shape (n,)
        The column behind the first pattern.

    Examples
    --------
    >>> from cptlearn import Gaussian, diagnose_fit
    >>> diagnose_fit(range(50), conditional=Gaussian(0, 1)).calibration_pvalue < 1e-6
    True
    """

    pit: np.ndarray
    calibration_distance: float
    calibration_pvalue: float
    mean_log_density: float
    structure: dict[str, float]
    scores: np.ndarray
    against: np.ndarray

    @property
    def worst(self) -> str:
        """The pattern with the smallest p-value."""
        return next(iter(self.structure), "row")

    @property
    def structure_pvalue(self) -> float:
        """The smallest p-value in `structure`, with Bonferroni's correction."""
        return min(1.0, self.structure.get(self.worst, 1.0) * max(len(self.structure), 1))

    def _text(self) -> str:
        calibration = f"distance {self.calibration_distance:.3f}, p = {self.calibration_pvalue:.2g}"
        structure = f"p = {self.structure_pvalue:.2g} (strongest: {self.worst})"
        fields = [("calibration", calibration), ("structure left", structure)][
            : 1 + bool(self.structure)
        ]
        fields.append(("mean log density", f"{self.mean_log_density:.4g}"))
        return format_fields("Fit of the law; a small p-value means a poor fit", fields)

    def plot(self, ax: Any = None) -> FitDisplay:
        """Draw the calibration and the strongest pattern, on a pair of axes or a new figure."""
        return FitDisplay(self.pit, self.scores, self.against, self.worst).plot(ax)


@dataclass(frozen=True, repr=False, eq=False)
class MixingDiagnostics(Report):
    """Traces of chains that start at the data; made by `diagnose_mixing`.

    Attributes
    ----------
    log_density : ndarray of shape (n_sweeps + 1, n_chains)
        The log density of each chain's arrangement.
    correlation, residual_correlation : ndarray of shape (n_sweeps + 1, n_chains)
        Its correlation with the data, before and after the conditional mean is taken out.
    default_sweeps : int
        What ``n_sweeps="auto"`` would run.

    Examples
    --------
    >>> from cptlearn import Gaussian, diagnose_mixing
    >>> diagnose_mixing(range(50), conditional=Gaussian(25, 15), n_sweeps=9).log_density.shape
    (10, 20)
    """

    log_density: np.ndarray
    correlation: np.ndarray
    residual_correlation: np.ndarray
    default_sweeps: int

    @property
    def plateau(self) -> float:
        """The mean residual correlation over the last quarter of the trace."""
        return float(self.residual_correlation[-max(1, len(self.correlation) // 4) :].mean())

    @property
    def sweeps_needed(self) -> int:
        """The first sweep at which the mean residual correlation is within 0.05 of `plateau`."""
        return int(np.argmax(self.residual_correlation.mean(axis=1) <= self.plateau + 0.05))

    def _text(self) -> str:
        fields = [
            ("sweeps needed", f"{self.sweeps_needed} (the default is {self.default_sweeps})"),
            ("residual correlation", f"{self.plateau:.3f} at the end of the trace"),
        ]
        return format_fields("Mixing of the swap sampler", fields)

    def plot(self, ax: Any = None) -> MixingDisplay:
        """Draw the traces, on a pair of axes or a new figure."""
        traces = self.log_density, self.correlation, self.residual_correlation
        return MixingDisplay(*traces, self.default_sweeps).plot(ax)


@dataclass(frozen=True, repr=False, eq=False)
class MovementDiagnostics(Report):
    """How far the copies are from the data; made by `diagnose_movement`.

    Attributes
    ----------
    moved : ndarray of shape (n,)
        For each row, the share of copies in which its value differs from the observed one.
    residual_correlation : float
        The mean correlation of a copy's residuals with the data's: 0 is best, 1 is stuck.
    unexplained : float
        The share of x's variance that Z leaves.

    Examples
    --------
    >>> from cptlearn import Gaussian, diagnose_movement
    >>> diagnose_movement(range(200), conditional=Gaussian(100, 60)).has_power
    True
    """

    moved: np.ndarray
    residual_correlation: float
    unexplained: float

    @property
    def share_moved(self) -> float:
        """The mean of `moved`."""
        return float(self.moved.mean())

    @property
    def detectable_correlation(self) -> float:
        """Roughly, the partial correlation that a 5% test finds with power 0.8; at most 1."""
        effective = len(self.moved) * min(1 - self.residual_correlation, 1.0)
        return float(_DETECTABLE / np.sqrt(max(effective, _DETECTABLE**2)))

    @property
    def has_power(self) -> bool:
        """Whether any partial correlation could be found."""
        return self.detectable_correlation < 0.999

    def _text(self) -> str:
        power = f"0.8 at a partial correlation near {self.detectable_correlation:.2f}"
        fields = [
            ("rows that move", f"{self.share_moved:.0%}"),
            ("residual correlation", f"{self.residual_correlation:.3f} with the data"),
            ("x left by Z", f"{self.unexplained:.1%} of its variance"),
            ("power", power if self.has_power else "next to none"),
        ]
        return format_fields("Movement of the copies", fields)

    def plot(self, ax: Any = None) -> MovementDisplay:
        """Draw how often each row moves."""
        return MovementDisplay(self.moved, self.residual_correlation).plot(ax)
