"""A scikit-learn Pipeline that forwards `test`, and transforms further tables as it does X."""

from typing import Any, Self

from sklearn import get_config, pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

# Arguments of `fit` that hold more rows with the columns of X.
_TABLES = ("X_target", "X_unlabelled")


def _inherits(method: str) -> Any:
    return available_if(lambda self: hasattr(super(Pipeline, self), method))


class Pipeline(pipeline.Pipeline):
    """A scikit-learn pipeline that can end in a tester; see `make_pipeline`.

    ``X_target`` and ``X_unlabelled`` pass through the steps before the one that takes them, as X
    does, with metadata routing on or off.

    Examples
    --------
    >>> from cptlearn import ConditionalPermutationTest, Pipeline
    >>> hasattr(Pipeline([("tester", ConditionalPermutationTest())]), "test")
    True
    """

    steps: list
    transform_input: list[str] | None

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit the steps in turn, as `sklearn.pipeline.Pipeline.fit` does."""
        self._fit_with_tables("fit", X, y, params)
        return self

    @_inherits("fit_transform")
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit the steps in turn, and give X as the last one transforms it."""
        return self._fit_with_tables("fit_transform", X, y, params)

    @_inherits("fit_predict")
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit the steps in turn, and give the last one's predictions for X."""
        return self._fit_with_tables("fit_predict", X, y, params)

    def _fit_with_tables(self, method: str, X: Any, y: Any, params: dict) -> Any:
        inherited, declared = getattr(super(), method), self.transform_input
        if get_config()["enable_metadata_routing"]:
            absent = [name for name, value in params.items() if value is None]
            self.transform_input = [*(declared or ()), *(n for n in _TABLES if n not in absent)]
            try:
                return inherited(X, y, **params)
            finally:
                self.transform_input = declared
        # Without routing there is no transform_input, so cut before the first step that needs it.
        params, names = self._addressed(params), [name for name, _ in self.steps]
        tables = [k for k, v in params.items() if k.split("__")[-1] in _TABLES and v is not None]
        takers = {key.split("__")[0] for key in tables}
        cut = next((i for i, name in enumerate(names) if i and name in takers), None)
        if cut is None or declared is not None:
            return inherited(X, y, **params)
        head, tail = self[:cut], self[cut:]
        early = {k: v for k, v in params.items() if k.split("__")[0] in names[:cut]}
        X = head.fit_transform(X, y, **early)
        late = {
            k: _transform(head.steps, v) if k in tables else v
            for k, v in params.items()
            if k not in early
        }
        result = getattr(tail, method)(X, y, **late)
        self.steps = [*head.steps, *tail.steps]
        return result

    def _addressed(self, params: dict) -> dict:
        """Prefix a table's bare name with each step that takes it."""
        addressed: dict = {}
        for key, value in params.items():
            steps = self.steps if key in _TABLES else ()
            takers = [name for name, step in steps if has_fit_parameter(step, key)]
            addressed |= {f"{name}__{key}": value for name in takers} or {key: value}
        return addressed

    @available_if(lambda self: hasattr(self.steps[-1][1], "test"))
    def test(self, X: Any, y: Any = None, **per_row: Any) -> Any:
        """Transform X, and run the last step's test on it.

        Parameters
        ----------
        X : array-like or data frame of shape (n, n_columns)
            The table.
        y : array-like of shape (n,), optional
            The outcome.
        **per_row : array-like of shape (n,)
            Passed to the last step's `test`, such as ``groups``.

        Returns
        -------
        object
            The last step's result.
        """
        return self.steps[-1][1].test(_transform(self.steps[:-1], X), y, **per_row)


def _transform(steps: list, X: Any) -> Any:
    for _, step in steps:
        X = X if step in (None, "passthrough") else step.transform(X)
    return X


def make_pipeline(
    *steps: Any, memory: Any = None, transform_input: Any = None, verbose: bool = False
) -> Pipeline:
    """Chain transformers and a tester, naming the steps as scikit-learn does.

    Parameters
    ----------
    *steps : estimators
        Transformers, then any estimator.
    memory, transform_input, verbose
        As in `sklearn.pipeline.make_pipeline`.

    Returns
    -------
    Pipeline

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.preprocessing import StandardScaler
    >>> from cptlearn import ConditionalPermutationTest, make_pipeline
    >>> X, y = load_diabetes(return_X_y=True)
    >>> tester = ConditionalPermutationTest(feature=2, n_resamples=999, random_state=0)
    >>> make_pipeline(StandardScaler(), tester).fit(X).test(X, y).pvalue
    0.001
    """
    named = pipeline.make_pipeline(*steps).steps
    return Pipeline(named, memory=memory, transform_input=transform_input, verbose=verbose)
