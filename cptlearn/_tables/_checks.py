"""Checks on options and on per-row inputs, each with an error that names the cause."""

from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

MAX_OUTPUT_BYTES = 4 * 2**30


def check_choice(value: Any, name: str, choices: Collection) -> None:
    """Require one of a fixed set of options."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}.")


def check_count(value: Any, name: str, minimum: int = 1) -> int:
    """Require a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)


def check_fraction(value: Any, name: str) -> float:
    """Require a number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a number between 0 and 1, not {value!r}.")
    return float(value)


def check_memory(n_bytes: float, what: str, advice: str) -> None:
    """Refuse, before any work, an array that is past the stated limit."""
    if n_bytes > MAX_OUTPUT_BYTES:
        raise ValueError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB of memory, and the limit is "
            f"{MAX_OUTPUT_BYTES / 2**30:g} GiB. {advice}"
        )


def check_aligned(**inputs: Any) -> None:
    """Require inputs to have one length and, among pandas objects, one index; None is skipped."""
    given = {name: data for name, data in inputs.items() if data is not None}
    lengths = {name: _n_rows(data, name) for name, data in given.items()}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"Found inputs with inconsistent numbers of samples: {counts}.")
    indexes = [(name, data.index) for name, data in given.items() if _is_pandas(data)]
    for name, index in indexes[1:]:
        if not index.equals(indexes[0][1]):
            raise ValueError(
                f"The pandas indexes of {indexes[0][0]} and {name} disagree, so their rows may not "
                "correspond. Align them, or pass arrays to match rows by position."
            )


def indexed_input(**inputs: Any) -> Any:
    """Give the first input that has a pandas index, after checking that all such agree."""
    indexed = {name: data for name, data in inputs.items() if _is_pandas(data)}
    check_aligned(**indexed)
    return next(iter(indexed.values()), None)


def _is_pandas(data: Any) -> bool:
    if isinstance(data, np.ndarray | float):  # The usual case, for which narwhals is slow.
        return False
    return nw.dependencies.is_pandas_dataframe(data) or nw.dependencies.is_pandas_series(data)


def _n_rows(data: Any, name: str) -> int:
    shape = data.shape if hasattr(data, "shape") else np.asarray(data).shape
    if not shape:
        raise ValueError(f"{name} must hold one value per row, not {data!r}.")
    return shape[0]


def complete_rows(arrays: Mapping[str, np.ndarray], nan_policy: str | None = None) -> np.ndarray:
    """Mark the rows that are finite in every array; unless told to omit the others, raise.

    `nan_policy=None` is for callers that have no such option to suggest.
    """
    if nan_policy is not None:
        check_choice(nan_policy, "nan_policy", ("raise", "omit"))
    keep = np.ones(len(next(iter(arrays.values()))), bool)
    for name, values in arrays.items():
        finite = np.isfinite(values)
        if finite.all():
            continue
        finite = finite.reshape(len(values), -1).all(axis=1)
        if nan_policy != "omit":
            option = ', or pass nan_policy="omit"' if nan_policy else ""
            raise ValueError(
                f"{name} has NaN or inf in {np.count_nonzero(~finite)} of {len(values)} rows. "
                f"Drop or fill those rows{option}."
            )
        keep &= finite
    return keep
