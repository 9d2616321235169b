"""The p-value that endless copies would give, for statistics that are sums over rows."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaincinv

from .._parallel import serial_blas
from .._random import stream
from ..distributions import Categorical, Distribution, Exchangeable, Joint
from ..learning import indicator_matrix
from ..results import Deferred, IndependenceResult
from ..sampling import block_sizes
from ..statistics import IndependentRows, PermutedRows, RowSums, StudentisedSum, tail_probability

# With this many copies beyond the data, the p-value's own error is under 15%.
_ENOUGH_EXTREME = 50
_LARGEST_PVALUE = 0.05
_DOUBT = 1e-4
_MOST_CELLS = 30  # Pairs of a feature of x and a target of y, each of which needs its own tail.
# A continuous x is rounded to between these many values, and to few if rows times values is large.
_FEWEST_VALUES, _USUAL_VALUES, _MOST_VALUES, _WORK = 16, 32, 128, 2**20
# Under a permutation, this many values for each time that x's spread holds its law's.
_VALUES_PER_SPREAD = 8
# Skovgaard's approximation needs large strata. Many small ones are independent terms instead.
_MANY_STRATA, _SMALL_STRATUM = 8, 20
_DRAWS = 1024
_DRAWS_STREAM = 7


class _Values(NamedTuple):
    """The few values that each unit can take, as encoded copies, and their law."""

    copies: np.ndarray  # (n_columns, n_units, n_values)
    rows: IndependentRows | PermutedRows


class Tail(NamedTuple):
    """What the approximation needs to know about one test."""

    sums: RowSums
    source: Any  # Draws copies; it is `law` itself unless they are permutations.
    law: Distribution
    moments: Distribution  # Of the rows, like `sums`; all else describes the units.
    values: np.ndarray
    strata: np.ndarray | None
    of_row: np.ndarray | None
    seed: int

    def added_to(self, result: IndependenceResult, n_extreme: int) -> IndependenceResult:
        """Give the result a tail: its own p-value if that is precise, or else the saddlepoint's."""
        precise = n_extreme >= _ENOUGH_EXTREME or result.pvalue > _LARGEST_PVALUE
        tail = result.pvalue if precise else partial(self.pvalue, result, n_extreme)
        return replace(result, _tail=Deferred(tail))

    @serial_blas()
    def pvalue(self, result: IndependenceResult, n_extreme: int) -> float | None:
        """Approximate the tail at the result's statistic, which `n_extreme` copies reached."""
        if np.prod(self.sums.shape) > _MOST_CELLS:
            return None
        values = None if self._needs_draws else self._values()
        cells = self._from_draws() if values is None else self._from_values(values)
        alternative = result.alternative if len(cells) == 1 else "two-sided"
        observed = np.array([result.statistic])
        # Far out, two cells are seldom extreme together, so Bonferroni's bound is nearly exact.
        tail = sum(tail_probability(cell, observed, alternative, True).item() for cell in cells)
        # No approximation may contradict the copies: these are Garwood's (1936) limits for a rate.
        low = gammaincinv(n_extreme, _DOUBT) if n_extreme else 0.0
        limits = np.array([low, gammaincinv(n_extreme + 1, 1 - _DOUBT)]) / max(
            result.n_resamples, 1
        )
        return float(np.clip(tail, *np.minimum(limits, 1)))

    @property
    def _needs_draws(self) -> bool:
        """Whether a term depends on several values of x: in a group, a stratum or a row."""
        several = len(self.values) > 1 or isinstance(self.law, Joint)
        return self._grouped or several or self._small_strata

    @property
    def _grouped(self) -> bool:
        return self.sums.groups is not None and self.of_row is None

    @property
    def _small_strata(self) -> bool:
        if self.strata is None or self.source is self.law or self._grouped:
            return False
        return self.strata.max() + 1 >= max(_MANY_STRATA, len(self.strata) / _SMALL_STRATUM)

    def _values(self) -> _Values | None:
        count = int(np.clip(_WORK // self.values.shape[1], _FEWEST_VALUES, _MOST_VALUES))
        permuted = None if self.source is self.law else self._permuted(count)
        return permuted or _drawn_values(self.law, min(count, 2 * _USUAL_VALUES))

    def _permuted(self, most: int) -> _Values | None:
        x, law = self.values[0], self.law
        strata = np.zeros(len(x), np.intp) if self.strata is None else self.strata
        count = min(_USUAL_VALUES, most)
        classes = getattr(law, "classes", None)
        if classes is not None:
            count = len(classes)
        elif not isinstance(law, Exchangeable) and len(np.unique(x)) > count:
            within = x - (np.bincount(strata, x) / np.bincount(strata))[strata]
            spreads = within.std() / np.median(self.moments.std)
            count = max(count, int(_VALUES_PER_SPREAD * spreads))
            if count > most:
                # So narrow a law swaps only neighbours, which is much like drawing from it.
                return None
        means, members, totals = _rounded(x, strata, count)
        logs = np.zeros((totals.shape[1], len(x)))
        if not isinstance(law, Exchangeable):
            logs = np.array([law.log_density(law.decode(m[strata][None])) for m in members.T])
        values = members if classes is not None else means
        return _Values(values[strata][None], PermutedRows(logs, strata, totals))

    def _terms(self, copies: np.ndarray) -> np.ndarray:
        copies = copies if self.of_row is None else copies[:, self.of_row]
        return self.sums.terms(self.sums.features(copies, slice(None)), self._units)

    @property
    def _units(self) -> Any:
        """The matrix that sums the rows which vary together, if any do."""
        codes = self.sums.groups if self.of_row is None else self.of_row
        return None if codes is None else indicator_matrix(codes)

    def _from_values(self, values: _Values) -> list[StudentisedSum]:
        return self._cells(values.rows, self._terms(values.copies))

    def _from_draws(self) -> list[StudentisedSum]:
        """Let copies stand for the law of a group's or a stratum's sum, or of several columns."""
        rng, n = stream(self.seed, _DRAWS_STREAM), self.values.shape[1]
        sizes = block_sizes(n, int(np.clip(_WORK // n, _FEWEST_VALUES, _DRAWS)))
        terms = np.concatenate([self._terms(self.source.draw(rng, s)) for s in sizes], axis=2)
        if self.strata is not None and self._small_strata:
            sums = terms.reshape(-1, n) @ indicator_matrix(self.strata).T
            terms = sums.reshape(*terms.shape[:3], -1)
        else:
            # So few copies would misplace the mean, which is known.
            expected = self.moments.expected_features()[:, :, None] - self.sums.features.centre
            terms[0] -= terms[0].mean(axis=1, keepdims=True)
            terms[0] += self.sums.terms(expected, self._units)[0]
        return self._cells(IndependentRows(np.ones(terms[0, :1].shape)), terms)

    def _cells(self, rows: IndependentRows | PermutedRows, terms: np.ndarray) -> list:
        floors = np.broadcast_to(self.sums.floor, self.sums.shape).reshape(-1, 1)
        return [
            StudentisedSum(rows, s[None], v[None], c)
            for s, v, c in zip(*terms, floors, strict=True)
        ]


def _rounded(x: np.ndarray, strata: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Cut each stratum's values into bins; give their means, middle members and sizes.

    Bins are even in the sum of the gaps to the power 2/3, which loses the least variance (Panter
    and Dite, 1951), and so leaves the extreme values alone. Few values get a bin each.
    """
    order = np.lexsort((x, strata))
    x, strata, sizes = x[order], strata[order], np.bincount(strata)
    first = sizes.cumsum() - sizes
    gaps = np.diff(x, prepend=x[0]) ** 2
    gaps[first] = 0
    few = np.bincount(strata, gaps > 0) < count
    gaps = np.where(few[strata], gaps > 0, np.cbrt(gaps))
    gaps *= np.where(few, 1, (count - 0.5) / (np.bincount(strata, gaps) + 1e-300))[strata]
    places = gaps.cumsum()
    places = np.floor(places - places[first][strata] + 1e-6)
    starts = np.flatnonzero(np.diff(places + (count + 1) * strata, prepend=-1))
    lengths, owner = np.diff(starts, append=len(x)), strata[starts]
    slot = np.arange(len(starts)) - np.searchsorted(starts, first)[owner]
    means, members = np.tile(x[first, None], (2, 1, slot.max() + 1))
    totals = np.zeros(means.shape)
    means[owner, slot] = np.add.reduceat(x, starts) / lengths
    members[owner, slot], totals[owner, slot] = x[starts + lengths // 2], lengths
    return means, members, totals


def _drawn_values(law: Distribution, count: int) -> _Values | None:
    """Give each row's own law on a grid that is fine in the middle and reaches 15 spreads out."""
    if isinstance(law, Categorical):
        codes = np.tile(np.arange(float(len(law.classes))), (1, len(law), 1))
        return _Values(codes, IndependentRows(law.probabilities.T[None]))
    if type(law).cdf is Distribution.cdf or not hasattr(law, "std"):
        return None
    grid = 3 * np.sinh(np.linspace(-2.3, 2.3, count + 1))
    unit = np.maximum(law.std, 1 / np.diff(grid).min()) if law.is_discrete else law.std
    edges = law.mean + unit * grid[:, None]
    if law.is_discrete:
        edges = np.floor(np.maximum(edges, -1)) + 0.5
    chances = np.diff(law.cdf(edges[1:-1]), axis=0, prepend=0, append=1).clip(0)
    values = (edges[1:] + edges[:-1]) / 2
    values -= (chances * values).sum(axis=0)
    values = law.mean + values * law.std / np.sqrt((chances * values**2).sum(axis=0) + 1e-300)
    return _Values(values.T[None], IndependentRows(chances[None]))
