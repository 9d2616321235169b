"""Give every row a law from a model that was not trained on it."""

import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._random import draw_seed
from .._tables import Table, read_table
from ..distributions import Distribution, concatenate
from ..learning import Design, name_gaps, seeded_clone, split_folds
from ._auto import AutoConditional
from ._base import ConditionalModel
from ._rows import RowIndex, dependent_rows

KNOWN, ELSEWHERE, CROSS_FITTED = "known", "fitted elsewhere", "cross-fitted"
_FOLDS = 5


class FittedLaw(NamedTuple):
    """A law for some rows, with what a test must know about where it came from."""

    law: Distribution
    source: str
    model: str = ""
    determined: bool | None = None
    determined_by: tuple = ()
    missed: float = 0.0  # As in `Regression`; zero if unknown.


def _last_step(estimator: Any) -> Any:
    if isinstance(estimator, Pipeline):
        return _last_step(estimator.steps[-1][1])
    if isinstance(estimator, FrozenEstimator) or not hasattr(estimator, "predict_distribution"):
        inner = getattr(estimator, "best_estimator_", getattr(estimator, "estimator", None))
        return estimator if inner is None else _last_step(inner)
    return estimator


def check_conditional(conditional: Any) -> Any:
    """Give the default for None, and refuse what cannot predict a law."""
    if conditional is None:
        return AutoConditional()
    if isinstance(conditional, Distribution):
        raise TypeError(
            "A known law describes particular rows, so only the functions take one, such as "
            "conditional_permutation_test. Here conditional must be an estimator."
        )
    if not hasattr(_last_step(conditional), "predict_distribution"):
        raise TypeError(
            f"conditional must have predict_distribution, but {conditional!r} does not. Wrap a "
            "regressor in GaussianRegressor, and a classifier in CategoricalClassifier."
        )
    return conditional


def _unwrap(estimator: Any, z: Any) -> tuple[Any, Any]:
    """Find the fitted model inside freezes, searches and pipelines, and what it takes as Z."""
    if isinstance(estimator, FrozenEstimator):
        return _unwrap(estimator.estimator, z)
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps[:-1]:
            z = z if step in (None, "passthrough") else step.transform(z)
        return _unwrap(estimator.steps[-1][1], z)
    if hasattr(estimator, "best_estimator_"):
        return _unwrap(estimator.best_estimator_, z)
    return estimator, z


def _predict(estimator: Any, z: Table) -> Distribution:
    def call() -> Distribution:
        model, rows = _unwrap(estimator, z.to_native())
        return model.predict_distribution(rows)

    return name_gaps(z, call)


def _fit(conditional: Any, z: Table, x: Table, seed: int) -> Any:
    target = x.labels(0) if x.shape[1] == 1 else x.to_native()
    if x.shape[1] == 1 and x.categories[0] is not None and x.frame is not None:
        target = x.to_native()[x.names[0]]  # Keeps a categorical of numbers categorical.
    return name_gaps(z, lambda: seeded_clone(conditional, seed).fit(z.to_native(), target))


def _cross_fit(
    conditional: Any, z: Table, x: Table, groups: np.ndarray | None, seed: int
) -> Distribution:
    folds = split_folds(len(x), _FOLDS, groups, seed)
    laws = [
        _predict(_fit(conditional, z.take(~held), x.take(~held), seed), z.take(held))
        for held in folds
    ]
    return concatenate(laws, [np.flatnonzero(held) for held in folds])


def _report(law: Distribution, source: str, estimator: Any) -> FittedLaw:
    model = _last_step(estimator)
    description = getattr(model, "description_", "")
    name = description or type(model).__name__
    if isinstance(model, ConditionalModel):
        return FittedLaw(law, source, name, model._determined, model._determined_by, model._missed)
    return FittedLaw(law, source, name)


def _is_built_in(conditional: Any) -> bool:
    """Whether we can use the model's closed forms: a subclass may have replaced its methods."""
    return isinstance(conditional, ConditionalModel) and all(
        getattr(type(conditional), name) is getattr(ConditionalModel, name)
        for name in ("fit", "predict_distribution")
    )


def law_from_own_rows(
    conditional: Any, design: Design, x: Table, groups: np.ndarray | None, seed: int
) -> FittedLaw:
    """Give the law of the rows at hand, with nothing kept for predicting others."""
    if isinstance(conditional, FrozenEstimator):
        return CrossFit(conditional, design.table, x).fitted_law(design.table, x)
    if not _is_built_in(conditional):
        law = _cross_fit(conditional, design.table, x, groups, seed)
        return _report(law, CROSS_FITTED, conditional)
    declared = getattr(conditional, "categorical_features", None)
    if declared is not None:
        design = Design(read_table(design.table, "z", declared), design.strata, design.sparse)
    model = copy.copy(conditional)  # Learning only rebinds attributes, so the original is safe.
    own_seed = getattr(model, "random_state", None)
    model._learn(design, x, groups, seed if own_seed is None else draw_seed(own_seed))
    return _report(model._held_out_law(), CROSS_FITTED, model)


class CrossFit:
    """A fitted conditional model that recognises its training rows, and holds them out."""

    def __init__(
        self, conditional: Any, z: Table, x: Table, groups: np.ndarray | None = None, seed: int = 0
    ) -> None:
        self.estimator = self._unfitted = check_conditional(conditional)
        self._training: tuple | None = None
        if _is_built_in(self._unfitted):
            self.estimator = seeded_clone(self._unfitted, seed).fit(z, x, groups)
        elif not isinstance(self._unfitted, FrozenEstimator):
            self.estimator = _fit(self._unfitted, z, x, seed)
            self._seen = RowIndex(z, x)
            self._training = z, x, dependent_rows(z, x, groups), seed
            self._held_out: Distribution | None = None

    def law(self, z: Table, x: Table) -> Distribution:
        """Give each row's law."""
        return self.fitted_law(z, x).law

    def fitted_law(self, z: Table, x: Table) -> FittedLaw:
        """Give each row's law, and say whether any row was a training row."""
        model, rows = self.estimator, z
        frozen = isinstance(model, FrozenEstimator)
        if frozen:
            model, rows = name_gaps(z, lambda: _unwrap(self.estimator, z.to_native()))
        found = np.full(len(x), -1)
        if self._training is not None:
            found = self._seen.recognise(z, x)
        elif _is_built_in(model) and (model.flexible or not frozen):
            found = model._seen.recognise(model._read(rows), x)
        seen, new = np.flatnonzero(found >= 0), np.flatnonzero(found < 0)
        laws = [self._held_out_law(model, found[seen])] if len(seen) else []
        if len(new):
            own = _is_built_in(self.estimator)
            fresh = z.take(new) if len(seen) else z
            laws.append(
                model.predict_distribution(fresh) if own else _predict(self.estimator, fresh)
            )
        law = concatenate(laws, [seen, new]) if len(laws) > 1 else laws[0]
        return _report(law, CROSS_FITTED if len(seen) else ELSEWHERE, model)

    def _held_out_law(self, model: Any, rows: np.ndarray) -> Distribution:
        if self._training is None:
            return model._held_out_law(rows)
        # The folds are fitted only if a training row is ever tested.
        if self._held_out is None:
            self._held_out = _cross_fit(self._unfitted, *self._training)
        return self._held_out.take(rows)
