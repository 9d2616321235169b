"""The one Monte Carlo p-value rule."""

import numpy as np

ALTERNATIVES = ("two-sided", "greater", "less")

# Wide enough for the rounding of a long sum. Counting a near miss as a tie only raises p.
_TIE_TOLERANCE = 1e-9


def count_extreme(
    observed: float, null: np.ndarray, alternative: str, *, scale: float = 0.0
) -> int:
    """Count the values of `null` that tie with `observed` or lie beyond it, on one side.

    `scale` is the statistic's natural size, for statistics that can be zero up to rounding.
    """
    n_bad = np.count_nonzero(~np.isfinite(null))
    if n_bad or not np.isfinite(observed):
        where = f"{n_bad} of {len(null)} copies" if np.isfinite(observed) else "the observed data"
        raise ValueError(
            f"The statistic is NaN or inf on {where}, so there is no p-value. Use a statistic "
            "that is finite on every copy."
        )
    tolerance = _TIE_TOLERANCE * max(abs(observed), scale)
    beyond = null - observed if alternative == "greater" else observed - null
    return int(np.count_nonzero(beyond >= -tolerance))


def monte_carlo_pvalue(
    observed: float, null: np.ndarray, alternative: str = "greater", *, scale: float = 0.0
) -> float:
    """Compute (1 + ties and exceedances) / (1 + M); two-sided is twice the smaller tail."""
    if alternative == "two-sided":
        tails = (monte_carlo_pvalue(observed, null, side, scale=scale) for side in ALTERNATIVES[1:])
        return min(1.0, 2 * min(tails))
    return (1 + count_extreme(observed, null, alternative, scale=scale)) / (1 + len(null))
