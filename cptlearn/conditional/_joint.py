"""The automatic law of several columns."""

import numpy as np

from .._tables import Table
from ..distributions import Joint
from ..learning import Design, Regression, tamed
from ._column import ColumnFit, is_discrete, kind_of
from ._families import MOST_CLASSES


class JointFit:
    """One class for all the categorical columns, then normal numbers given the class and Z."""

    def __init__(
        self,
        design: Design,
        x: Table,
        groups: np.ndarray | None,
        rng: np.random.Generator,
        complexity: str,
    ) -> None:
        kinds = [kind_of(x.select([j])) for j in range(x.shape[1])]
        self._categorical = [j for j, kind in enumerate(kinds) if kind in ("binary", "multiclass")]
        numbers = np.delete(x.values, self._categorical, axis=1)
        _, first, codes = np.unique(
            x.values[:, self._categorical], axis=0, return_index=True, return_inverse=True
        )
        if len(first) > MOST_CLASSES:
            raise ValueError(
                f"The categorical columns of x occur in {len(first)} combinations, and the limit "
                f"is {MOST_CLASSES}. Test fewer of them together."
            )
        labels = [x.labels(j)[first].tolist() for j in self._categorical]
        self._combinations = list(zip(*labels, strict=True)) or None
        self._supports = [
            values if is_discrete(values, len(x)) else None for values in map(np.unique, numbers.T)
        ]
        self._classes, probabilities = None, np.ones((len(x), 1))
        if len(first) > 1:
            joined = Table(codes.reshape(-1, 1) * 1.0, ("x",), (np.arange(len(first)),))
            self._classes = ColumnFit(design, joined, "multiclass", groups, rng, complexity)
            probabilities = self._classes.held_out.probabilities  # type: ignore[attr-defined]
        self._numbers, means = None, numbers
        if numbers.shape[1]:
            numbers = np.column_stack([tamed(column, design) for column in numbers.T])
            self._numbers = Regression(design, numbers, groups, rng, complexity=complexity)
            means = self._numbers.held_out(rng)
        self.determined = (self._classes is None or self._classes.determined) and (
            self._numbers is None or self._numbers.fit.is_exact
        )
        surprise = np.eye(len(first))[codes.ravel()] - probabilities
        # A small ridge settles the shifts of rare combinations, and their common offset.
        gram = surprise.T @ surprise + np.eye(len(first))
        self._shifts = np.linalg.solve(gram, surprise.T @ (numbers - means))
        noise = numbers - means - surprise @ self._shifts
        floor = np.diag(1e-6 * (noise**2).mean(axis=0) + 1e-12 * numbers.var(axis=0))
        self._covariance = noise.T @ noise / len(x) + floor
        self.held_out = self._law(means, probabilities)

    def _law(self, means: np.ndarray, probabilities: np.ndarray) -> Joint:
        return Joint(
            means - probabilities @ self._shifts,
            self._covariance,
            probabilities=probabilities,
            combinations=self._combinations,
            shifts=self._shifts,
            categorical=self._categorical,
            supports=self._supports,
        )

    def describe(self) -> str:
        parts = [] if self._classes is None else [self._classes.describe()]
        parts += [] if self._numbers is None else [f"normal; {self._numbers.describe()}"]
        return "; ".join(parts)

    def release(self) -> None:
        for part in (self._classes, self._numbers):
            if part is not None:
                part.release()

    def predict(self, z: Table) -> Joint:
        means = np.empty((len(z), 0)) if self._numbers is None else self._numbers.predict(z)
        if self._classes is None:
            return self._law(means, np.ones((len(z), 1)))
        return self._law(means, self._classes.predict(z).probabilities)  # type: ignore[attr-defined]
