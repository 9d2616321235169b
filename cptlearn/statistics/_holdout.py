"""The holdout randomization test."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator

from .._tables import Table, check_fraction, is_number, read_table
from ..conditional import class_codes
from ..learning import Learner, plain_labels
from ._base import Problem, Scorer, Statistic

_PREDICTED_VALUES = 2**18


class HoldoutLoss(Statistic):
    """How well any predictor of y does on held-out rows (Tansey et al., 2022).

    The predictor is trained once, on x and Z in some of the rows. Only the other rows' x is
    resampled, and the statistic is minus their mean loss. It is not studentised, so its validity
    rests on the law of x alone.

    Parameters
    ----------
    estimator : regressor, classifier or Pipeline
        It gets x and Z as one table: in a tester, in the table's own order; in the functions,
        x first. A ``FrozenEstimator`` must have been trained on other rows, and all rows are
        then held out. If it was trained on named columns, it gets them in its own order.
    test_size : float, default=0.5
        The share of rows, or of groups, that is held out.
    loss : callable, optional
        ``loss(y, prediction)`` gives one number for each row. By default it is the squared
        error, for a classifier on its probabilities (the Brier score) if it has any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> from cptlearn import HoldoutLoss, conditional_randomization_test
    >>> z, x, v = np.random.default_rng(0).normal(size=(3, 600))
    >>> statistic = HoldoutLoss(DecisionTreeRegressor(min_samples_leaf=10))
    >>> conditional_randomization_test(
    ...     x, 3 * x * z + v, z, statistic=statistic, n_resamples=99, random_state=0
    ... ).pvalue
    0.01
    """

    def __init__(
        self, estimator: Any, *, test_size: float = 0.5, loss: Callable | None = None
    ) -> None:
        self.estimator = estimator
        self.test_size = test_size
        self.loss = loss

    def movable_rows(
        self, n_rows: int, groups: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray | None:
        """Draw the held-out rows, keeping groups whole."""
        share = check_fraction(self.test_size, "test_size")
        if isinstance(self.estimator, FrozenEstimator):
            return None
        units = np.arange(n_rows) if groups is None else groups
        count = units.max() + 1
        return (rng.permutation(count) < np.clip(round(share * count), 1, count - 1))[units]

    def prepare(self, problem: Problem) -> Scorer:
        """Train the predictor, and give the function that scores copies."""
        table, y = problem.x.join(problem.design.table), problem.y
        positions = np.arange(table.shape[1])
        if problem.positions is not None:
            positions = np.argsort(problem.positions)
        if isinstance(self.estimator, FrozenEstimator):
            positions = _trained_order(self.estimator, table, positions)
        table = table.select(positions)
        held = np.ones(len(table), bool) if problem.movable is None else problem.movable
        train = held if problem.movable is None else ~held
        classes = None
        if is_classifier(self.estimator):
            found, codes = class_codes(problem.outcome.table)
            classes = plain_labels(found)
            y = classes[codes]
        elif not is_number(np.ravel(y)[0]):
            raise ValueError(
                f"y holds text, so HoldoutLoss needs a classifier, not {self.estimator!r}."
            )
        learner = Learner(self.estimator, table.take(train), y[train], problem.seed)
        columns = np.argsort(positions)[: problem.x.shape[1]].tolist()
        losses = partial(_losses, learner, classes, self.loss)
        score = _Scores(
            losses, table.take(held), y[held], held, columns, problem.law.decode, learner.native
        )
        return Scorer(score, False, 1e-3 * abs(score(problem.reference)[0]))


def _trained_order(model: FrozenEstimator, table: Table, positions: np.ndarray) -> np.ndarray:
    """Order the columns as the model saw them: some libraries keep names, but go by position."""
    # LightGBM records a space in a name as an underscore.
    trained, own = (
        [str(name).replace(" ", "_") for name in names]
        for names in (getattr(model, "feature_names_in_", ()), table.names)
    )
    if len(trained) != len(own) or not set(trained) & set(own):
        return positions
    absent, unknown = [n for n in trained if n not in own], [n for n in own if n not in trained]
    if len(set(own)) < len(own) or unknown not in ([], ["x"]):
        raise ValueError(
            f"The frozen model was trained on the columns {trained}, but x and Z hold {own}. "
            "Name them as they were in its fit."
        )
    return np.array([own.index("x" if name in absent else name) for name in trained])


@dataclass
class _Scores:
    """Minus the mean loss of each copy, with many stacked into each call of the predictor."""

    losses: Callable
    table: Table
    y: np.ndarray
    held: np.ndarray
    columns: list[int]
    decode: Callable
    native: bool
    _stacks: dict[int, Table] = field(default_factory=dict)

    def __call__(self, copies: np.ndarray) -> np.ndarray:
        step = max(1, _PREDICTED_VALUES // self.table.values.size)
        parts = np.array_split(copies[:, self.held], -(-copies.shape[2] // step), axis=2)
        return np.concatenate([self._score(part.transpose(0, 2, 1)) for part in parts])

    def _score(self, copies: np.ndarray) -> np.ndarray:
        count = copies.shape[1]
        if count not in self._stacks:
            self._stacks[count] = self.table.repeat(count, self.native)
        labels = self.decode(copies).reshape(count * len(self.table), -1)
        x = read_table(labels, "x", check_text=False)
        x = x.recode([self.table.categories[j] for j in self.columns])
        stacked = self._stacks[count].with_values(dict(zip(self.columns, x.values.T, strict=True)))
        losses = self.losses(stacked, np.concatenate([self.y] * count))
        return -np.reshape(losses, (count, -1)).mean(axis=1)


def _losses(
    learner: Learner, classes: np.ndarray | None, loss: Callable | None, table: Table, y: np.ndarray
) -> np.ndarray:
    if loss is not None:
        return np.asarray(loss(y, learner.predict_labels(table)), dtype=float)
    if classes is None:
        return (learner.predict(table) - y.reshape(len(y), -1).astype(float)) ** 2
    if hasattr(learner.estimator, "predict_proba"):
        return ((learner.probabilities(table, classes) - (y[:, None] == classes)) ** 2).sum(axis=1)
    return (learner.predict_labels(table) != y).astype(float)
