"""The order of a screen's work, and its division into tasks."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..._parallel import run_tasks
from ...learning import SharedBasis, standardise
from ._adjustment import adjusting_basis
from ._columns import Columns, in_blocks, why_empty
from ._exposures import Contrast, Exposures, Laws, fit_laws
from ._outcomes import read_outcomes
from ._pairs import Inflation, Screen, score_pairs

# The exposures held at once have this many values, or 1 GB; more take another pass over Y.
_PASS_VALUES = 2**27
# The basis is learned from at most this many columns of each table, and this many values.
_PILOT_COLUMNS, _PILOT_VALUES = 200, 2**24
_CONTRASTS_PER_TASK = 13


class Workers(NamedTuple):
    n_jobs: int | None
    verbose: int

    def map(self, function: Callable, tasks: Sequence[tuple], label: str = "") -> list:
        """Run tasks, with a progress bar if they have a `label`."""
        verbose = self.verbose if label else 0
        return run_tasks(
            function, tasks, n_jobs=self.n_jobs, verbose=verbose, label=label, prefer="threads"
        )


class Scores(NamedTuple):
    """Five numbers for each pair, as `score_pairs` gives them, and why any column went untested."""

    values: np.ndarray
    x_reasons: np.ndarray  # For each contrast.
    y_reasons: np.ndarray
    n_terms: int


def run_screen(
    exposures: Exposures,
    contrasts: list[Contrast],
    y: Columns,
    linear: SharedBasis,
    groups: np.ndarray | None,
    pairs: tuple[np.ndarray, np.ndarray],
    alternative: str,
    rng: np.random.Generator,
    workers: Workers,
) -> Scores:
    """Score `pairs` of a position among `contrasts` and a column of `y`."""
    (xs, ys), n = pairs, len(exposures.design)
    tasks: list[tuple] = [(part,) for part in _tasks(contrasts)]
    contrasts = list(chain(*workers.map(exposures.with_links, tasks, "exposures")))
    basis = _learn_basis(exposures, contrasts, y, np.unique(ys), linear, rng)
    inflation = Inflation.of(basis, groups)
    scores = Scores(
        np.empty((5, len(xs))),
        np.full(len(contrasts), "", object),
        np.full(len(y.names), "", object),
        basis.size,
    )
    n_passes = min(-(-len(contrasts) * n // _PASS_VALUES), len(contrasts))
    for number, held in enumerate(np.array_split(np.arange(len(contrasts)), n_passes), 1):
        laws = _fit_laws(exposures, basis, contrasts[held[0] : held[-1] + 1], workers)
        scores.x_reasons[held] = laws.reasons
        screen = Screen(y, basis, laws, inflation, inflation.spreads(laws), alternative)
        own = np.flatnonzero((xs >= held[0]) & (xs <= held[-1]))
        own = own[np.argsort(ys[own], kind="stable")]
        blocks = in_blocks(np.unique(ys[own]), n)
        parts = np.split(own, np.searchsorted(ys[own], [block[0] for block in blocks[1:]]))
        tasks = [
            (screen, block, xs[part] - held[0], np.searchsorted(block, ys[part]))
            for block, part in zip(blocks, parts, strict=True)
        ]
        label = "outcomes" if n_passes == 1 else f"outcomes, pass {number} of {n_passes}"
        for block, part, found in zip(
            blocks, parts, workers.map(score_pairs, tasks, label), strict=True
        ):
            scores.values[:, part], scores.y_reasons[block] = found
        del laws, screen, tasks  # Before the next pass makes its own.
    return scores


def _tasks(contrasts: list[Contrast], size: int = _CONTRASTS_PER_TASK) -> list[list[Contrast]]:
    return [contrasts[start : start + size] for start in range(0, len(contrasts), size)]


def _learn_basis(
    exposures: Exposures,
    contrasts: list[Contrast],
    y: Columns,
    outcomes: np.ndarray,
    linear: SharedBasis,
    rng: np.random.Generator,
) -> SharedBasis:
    count = int(np.clip(_PILOT_VALUES // len(exposures.design), 1, _PILOT_COLUMNS))
    sample = [contrasts[k] for k in rng.permutation(len(contrasts))[:count]]
    x = exposures.values(sample)
    targets, _, reasons = read_outcomes(
        y, np.sort(rng.permutation(outcomes)[:count]), linear.design
    )
    # A column that is nearly empty would be all outliers.
    x_kept, y_kept = why_empty(x) == "", reasons == ""
    if not (x_kept.any() and y_kept.any() and linear.size):
        return linear.with_general_terms(rng)
    errors = standardise(x - exposures.linked_means(sample, x))[0][:, x_kept]
    x, targets = standardise(x)[0][:, x_kept], targets[:, y_kept]
    return adjusting_basis(linear, x, errors, targets, rng)


def _fit_laws(
    exposures: Exposures, basis: SharedBasis, contrasts: list[Contrast], workers: Workers
) -> Laws:
    tasks = [(exposures, basis, part) for part in _tasks(contrasts)]
    parts: list[Any] = workers.map(fit_laws, tasks)
    joined = Laws(*(np.empty((len(contrasts), *a.shape[1:]), a.dtype) for a in parts[0]))
    for k in range(len(parts)):
        # Each part is let go once it is copied, so that the laws are never held twice.
        part, parts[k] = parts[k], None
        for whole, piece in zip(joined, part, strict=True):
            whole[k * _CONTRASTS_PER_TASK :][: len(piece)] = piece
    return joined
