"""The default conditional model."""

from typing import Any

import numpy as np

from .._random import RandomState, stream
from .._tables import Table, check_choice
from ..distributions import Distribution
from ..learning import COMPLEXITIES, Design
from ._base import ConditionalModel
from ._column import ColumnFit, kind_of
from ._joint import JointFit


class AutoConditional(ConditionalModel):
    """Learn the law of x given Z, choosing the family and the terms from the data.

    x's type sets the family. The mean starts linear, and gains curves, products, a kernel
    surface, a small network or boxes where the marginal likelihood calls for them. For a
    continuous x, the spread may depend on Z, and the noise may be skewed or heavy-tailed. Z may
    hold text, categories, dates and gaps.

    Parameters
    ----------
    max_complexity : {"trees", "smooth", "linear"}, default="trees"
        "smooth" leaves out the parts that fit jumps, and "linear" all but the linear terms.
    categorical_features : column labels or positions, optional
        Numeric columns of Z that hold categories.
    random_state : int, RandomState or Generator, optional
        The seed for folds and trees.

    Attributes
    ----------
    kind_ : {"continuous", "binary", "multiclass", "count", "ordinal", "joint"}
        The type that was read from x; "joint" is for several columns.
    description_ : str
        The family and the terms that were chosen.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from cptlearn import AutoConditional
    >>> rng = np.random.default_rng(0)
    >>> Z = pd.DataFrame({"age": rng.normal(size=500), "site": rng.choice(["a", "b"], 500)})
    >>> model = AutoConditional(random_state=0).fit(Z, Z.age**2 + rng.normal(size=500))
    >>> model.kind_, "(age)" in model.description_
    ('continuous', True)
    """

    def __init__(
        self,
        *,
        max_complexity: str = "trees",
        categorical_features: Any = None,
        random_state: RandomState = None,
    ) -> None:
        self.max_complexity = max_complexity
        self.categorical_features = categorical_features
        self.random_state = random_state

    def _learn(self, design: Design, x: Table, groups: np.ndarray | None, seed: int) -> None:
        check_choice(self.max_complexity, "max_complexity", COMPLEXITIES)
        self._model: ColumnFit | JointFit
        if x.shape[1] == 1:
            self.kind_ = kind_of(x)
            self._model = ColumnFit(
                design, x, self.kind_, groups, stream(seed), self.max_complexity
            )
        else:
            self.kind_ = "joint"
            self._model = JointFit(design, x, groups, stream(seed), self.max_complexity)
        self._held_out, self._determined = self._model.held_out, self._model.determined
        self._determined_by = ()
        self._missed = self._model.terms.missed if isinstance(self._model, ColumnFit) else 0.0
        if self._determined and isinstance(self._model, ColumnFit):
            columns = self._model.terms.essential_columns()
            self._determined_by = tuple(design.whole.names[j] for j in columns)
        self.description_ = self._model.describe()

    def _finish(self, z: Table, x: Table) -> None:
        self._model.release()

    def _predict(self, z: Table) -> Distribution:
        return self._model.predict(z)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
