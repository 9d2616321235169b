"""A scikit-learn Pipeline that forwards `test`."""

from typing import Any

from sklearn import pipeline
from sklearn.utils.metaestimators import available_if


class Pipeline(pipeline.Pipeline):
    """A scikit-learn pipeline that can end in a tester; see `make_pipeline`.

    Examples
    --------
    >>> from cptlearn import ConditionalPermutationTest, Pipeline
    >>> hasattr(Pipeline([("tester", ConditionalPermutationTest())]), "test")
    True
    """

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
        for _, step in self.steps[:-1]:
            X = X if step in (None, "passthrough") else step.transform(X)
        return self.steps[-1][1].test(X, y, **per_row)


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
