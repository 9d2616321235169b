"""A prepared test, which draws and scores copies until it is told to stop."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from .._parallel import run_tasks, serial_blas
from .._random import stream
from ..results import IndependenceResult, is_extreme, monte_carlo_pvalue
from ..sampling import block_size, block_sizes
from ..statistics import Scorer
from ._tail import Tail

# A task is a run of blocks: long enough to hide joblib's overhead, short enough for Ctrl-C.
_TASK_VALUES = 2**23
_COPIES = 4  # The key of the streams that copies are drawn from.


@dataclass
class Experiment:
    """`source` draws copies for the units; with none from the start, the p-value is 1."""

    summary: IndependenceResult
    source: Any = None
    scorer: Scorer | None = None
    of_row: np.ndarray | None = None
    seed: int = 0
    max_exceedances: int | None = None
    null: np.ndarray = field(default_factory=lambda: np.empty(0))
    n_extreme: int = 0
    unexplained: float = 1.0  # The least share of its variance that Z leaves in a numeric x.
    tail: Tail | None = None
    _n_blocks: int = 0

    def score(self, copies: np.ndarray) -> np.ndarray:
        """Score encoded copies of the rows, on the scale that the p-value compares."""
        assert self.scorer is not None
        values = np.asarray(self.scorer.score(copies), dtype=float)
        if values.shape != copies.shape[2:]:
            raise ValueError(
                f"The statistic gave shape {values.shape} for {copies.shape[2]} copies."
            )
        two_sided = self.scorer.signed and self.summary.alternative == "two-sided"
        return np.abs(values) if two_sided else values

    @serial_blas()
    def _score_blocks(self, blocks: list[tuple[int, int]]) -> np.ndarray:
        scores = []
        for block, size in blocks:
            copies = self.source.draw(stream(self.seed, _COPIES, block), size)
            scores.append(self.score(copies if self.of_row is None else copies[:, self.of_row]))
        return np.concatenate(scores)

    def _draw(self, sizes: list[int], n_jobs: int | None, verbose: int) -> None:
        blocks = list(enumerate(sizes, self._n_blocks))
        self._n_blocks += len(blocks)
        n_tasks = -(-sum(sizes) * self.summary.n_rows // _TASK_VALUES)
        workers = effective_n_jobs(n_jobs)
        n_tasks = min(len(blocks), max(-(-n_tasks // workers) * workers, 20 * bool(verbose)))
        bounds = [k * len(blocks) // n_tasks for k in range(n_tasks + 1)]
        tasks = [(blocks[start:stop],) for start, stop in pairwise(bounds)]
        scores = run_tasks(
            self._score_blocks,
            tasks,
            n_jobs=n_jobs,
            verbose=verbose,
            label="copies",
            prefer="threads",
        )
        self.null = np.concatenate([self.null, *scores])

    def _extreme(self) -> np.ndarray:
        assert self.scorer is not None
        side = "less" if self.summary.alternative == "less" else "greater"
        return is_extreme(self.summary.statistic, self.null, side, scale=self.scorer.scale)

    def run(self, n_resamples: int, n_jobs: int | None = 1, verbose: int = 0) -> None:
        """Draw until there are `n_resamples` copies, or `max_exceedances` extreme ones."""
        n, limit = self.summary.n_rows, self.max_exceedances
        while len(self.null) < n_resamples and not self.ended:
            wanted = n_resamples - len(self.null)
            if limit is not None:
                # Most nulls end within a few dozen copies; the rest come in growing batches.
                wanted = min(wanted, max(min(32, 2 * block_size(n)), 2 * len(self.null)))
            self._draw(block_sizes(n, wanted), n_jobs, verbose)
            extreme = np.flatnonzero(self._extreme())
            self.n_extreme = len(extreme)
            if limit is not None and self.n_extreme >= limit:
                self.null, self.n_extreme = self.null[: extreme[limit - 1] + 1], limit
                # A selector holds thousands of these.
                self.source = self.scorer = self.tail = None

    @property
    def ended(self) -> bool:
        """Whether no more copies will be drawn."""
        return self.source is None

    def pvalue(self, open_ended: bool = False) -> float:
        """Give the p-value so far; `open_ended` if the number of copies was not fixed before."""
        return monte_carlo_pvalue(self.n_extreme, len(self.null), self.max_exceedances, open_ended)

    def result(self, open_ended: bool = False) -> IndependenceResult:
        """Give the result so far."""
        pvalue, message = self.pvalue(open_ended), self.summary.message
        if pvalue == 1 and np.allclose(self.null, self.summary.statistic, 1e-5, 1e-12):
            message = message or "Nothing is left to test: every copy ties with the data."
        return replace(self.summary, pvalue=pvalue, null_distribution=self.null, message=message)
