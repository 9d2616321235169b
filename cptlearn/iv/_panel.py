"""The equation that `IVRegression` solves: weighted, and with its fixed effects absorbed."""

import numpy as np

from ._fixed_effects import FixedEffects, count_effects, mark_singletons
from ._gmm import GMM
from ._inputs import Inputs, renumber
from ._projection import Equation, centre, orthonormalize, require_outcome_absent
from ._terms import Terms


class Panel:
    """Every variable, centred, times the roots of the weights, and less its fixed effects.

    Attributes
    ----------
    absorbed : dict
        The number of levels of each column of `given` that is absorbed, the largest first.
    factors : dict
        Those columns' codes, in the rows used.
    used : ndarray of bool
        Which of the complete rows are not fitted exactly by a level of their own.
    weights : ndarray or None
        Those rows' weights.
    """

    def __init__(self, inputs: Inputs) -> None:
        self._tables = inputs.tables
        given = inputs.tables["given"]
        sizes = np.array([0 if levels is None else len(levels) for levels in given.categories], int)
        # Two levels are one dummy, so absorbing them would save nothing.
        self.absorbed = {j: sizes[j] for j in np.argsort(-sizes).tolist() if sizes[j] > 2}
        factors = [given.values[:, j].astype(np.intp) for j in self.absorbed]
        self.used = ~mark_singletons(factors, len(given))
        if not self.used.any():
            names = [inputs.names("given")[j] for j in self.absorbed]
            raise ValueError(
                f"No sample is left: the categories {names} of given fit every row exactly, as an "
                "ID would. Drop the column with the most levels."
            )
        self._blocks, self._means, self._sources, self._effects = {}, {}, {}, {}
        for argument in inputs.tables:
            block, self._sources[argument] = inputs.expand(
                argument, skip=self.absorbed if argument == "given" else ()
            )
            block.values, self._means[argument] = centre(block.values, inputs.weights)
            self._blocks[argument] = block
        for argument in ("instruments", "given", "nuisance"):
            require_outcome_absent(self._blocks["y"].values[0], self._blocks[argument], argument)
        if factors:
            fixed_effects = FixedEffects(factors, inputs.weights)
            for argument, block in self._blocks.items():
                self._effects[argument] = fixed_effects.remove(block.values)
        self.weights, self._columns = inputs.weights, given.values.T
        if not self.used.all():
            self._leave_out_singletons()
            factors = [renumber(factor[self.used]) for factor in factors]
        self.factors = dict(zip(self.absorbed, factors, strict=True))
        self._counts: dict[tuple[int, ...], int] = {}

    def _leave_out_singletons(self) -> None:
        self._columns = self._columns[:, self.used]
        self.weights = None if self.weights is None else self.weights[self.used]
        for block in self._blocks.values():
            block.values = block.values.compress(self.used, axis=1)

    def ties(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mark the columns of `given` that are nested in groups, and those constant in groups."""
        nested = [
            _determines(self.factors[j], groups) if j in self.factors else _confined(x, groups)
            for j, x in enumerate(self._columns)
        ]
        between = [_determines(groups, column) for column in self._columns]
        return np.array(nested, bool), np.array(between, bool)

    def rank(self, columns: np.ndarray) -> int:
        """Give the degrees of freedom that a mask of the columns of `given` takes."""
        plain = self._blocks["given"].values[columns[self._sources["given"]]]
        absorbed = tuple(j for j in self.absorbed if columns[j])
        return len(orthonormalize(plain)[0]) + self._count_effects(absorbed)

    def _count_effects(self, columns: tuple[int, ...]) -> int:
        if columns not in self._counts:
            self._counts[columns] = count_effects([self.factors[j] for j in columns])
        return self._counts[columns]

    def equation(self, n_tied: int) -> Equation:
        """Give the equation, of whose controls `n_tied` are tied to clusters."""
        X, nuisance, instruments, given = (
            self._blocks[argument] for argument in ("X", "nuisance", "instruments", "given")
        )
        n_absorbed = 1 + self._count_effects(tuple(self.absorbed))
        y = self._blocks["y"].values[0]
        return Equation(y, X, nuisance, instruments, given, n_absorbed, n_tied)

    def level(self, fit: GMM) -> float:
        """Give the prediction at X = 0, with every other column at its mean."""
        return float(self._means["y"][0] - self._means["X"] @ fit.coef - fit.level_shift)

    def terms(self, fit: GMM) -> dict[str, Terms]:
        """Give what each column of `given` and `nuisance` adds to a prediction."""
        coefs = {"X": fit.coef, "given": fit.control_coef, "nuisance": fit.nuisance_coef}
        terms = {}
        for argument in ("given", "nuisance"):
            table, coef, source = self._tables[argument], coefs[argument], self._sources[argument]
            parts = [
                coef[source == j] if levels is None else np.append(0, coef[source == j])
                for j, levels in enumerate(table.categories)
            ]
            mean = float(self._means[argument] @ coef)
            terms[argument] = Terms(argument, table.names, table.categories, parts, mean)
        if self.absorbed:
            effects = self._effects["y"][0] - sum(coefs[a] @ self._effects[a] for a in coefs)
            for j, n_levels in self.absorbed.items():
                terms["given"].parts[j], effects = effects[:n_levels], effects[n_levels:]
        return terms


def _determines(codes: np.ndarray, column: np.ndarray) -> bool:
    """Tell whether a column is constant among the rows that share a code."""
    value = np.empty(codes.max() + 1, column.dtype)
    value[codes] = column
    return np.array_equal(value[codes], column)


def _confined(column: np.ndarray, groups: np.ndarray) -> bool:
    """Tell whether a column is constant outside one group, as a unit's dummy or trend is."""
    # Of two rows from different groups, at least one then holds that constant.
    for row in (0, np.argmax(groups != groups[0])):
        differs = column != column[row]
        if not (differs & (groups != groups[differs.argmax()])).any():
            return True
    return False
