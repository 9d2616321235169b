"""The one Monte Carlo p-value rule."""

import numpy as np

ALTERNATIVES = ("two-sided", "greater", "less")

# Counting a near miss as a tie only raises p. The first allows for rounding in a value that may
# be huge against its spread, the second for rounding in a long sum of terms of a known size.
_RELATIVE_TOLERANCE = 1e-12
TIE_TOLERANCE = 1e-9


def is_extreme(
    observed: float, null: np.ndarray, alternative: str, *, scale: float = 0.0
) -> np.ndarray:
    """Mark the values of `null` that tie with `observed` or lie beyond it, on one side.

    `scale` is the statistic's natural size, for statistics that can be zero up to rounding.
    """
    n_bad = np.count_nonzero(~np.isfinite(null))
    if n_bad or not np.isfinite(observed):
        where = f"{n_bad} of {len(null)} copies" if np.isfinite(observed) else "the observed data"
        raise ValueError(
            f"The statistic is NaN or inf on {where}, so there is no p-value. Use a statistic "
            "that is finite on every copy."
        )
    tolerance = max(_RELATIVE_TOLERANCE * abs(observed), TIE_TOLERANCE * scale)
    beyond = null - observed if alternative == "greater" else observed - null
    return beyond >= -tolerance


def monte_carlo_pvalue(
    n_extreme: int, n_drawn: int, max_exceedances: int | None = None, open_ended: bool = False
) -> float:
    """Compute (1 + ties and exceedances) / (1 + M), or its sequential forms.

    A run that stopped at its h-th exceedance has h / M (Besag and Clifford, 1991). An
    `open_ended` run, stopped for any other reason, has the largest value that this could still
    take, which is valid whenever it stops (Fischer, Barry and Ramdas, 2024).
    """
    if max_exceedances is not None and (open_ended or n_extreme >= max_exceedances):
        return max_exceedances / (n_drawn + max_exceedances - n_extreme)
    return (1 + n_extreme) / (1 + n_drawn)
