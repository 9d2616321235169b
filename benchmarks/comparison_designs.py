"""Simulated designs for model comparison, shared by the slow tests and the benchmarks."""

import numpy as np
from scipy import stats
from scipy.spatial import KDTree
from scipy.special import expit, ndtr
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from cptlearn import DegenerateWeightsError, DensityRatio, Weights, compare_models, sample_distinct

# The source has means that differ between columns 0 and 1; in the target the two are alike.
SOURCE, TARGET = np.array([0, 0.5, 0, 0]), np.array([0.75, 0.75, 0, 0])
SCORINGS = {"regression": "neg_mean_squared_error", "classification": "accuracy"}


class _LeastSquares(BaseEstimator):
    """Least squares on some columns, without the input checks that would dominate a run."""

    def __init__(self, columns=(0,), coefficients=None):
        self.columns = columns
        self.coefficients = coefficients

    def fit(self, X, y):
        self.classes_, self.coef_ = np.array([0, 1]), self.coefficients
        if self.coefficients is None:
            design = np.column_stack([np.ones(len(X)), X[:, self.columns]])
            self.coef_ = np.linalg.solve(design.T @ design, design.T @ y)
        return self

    def decision_function(self, X):
        return self.coef_[0] + X[:, self.columns] @ self.coef_[1:]


class Regressor(RegressorMixin, _LeastSquares):
    def predict(self, X):
        return self.decision_function(X)


class Classifier(ClassifierMixin, _LeastSquares):
    def predict(self, X):
        return (self.decision_function(X) > 0.5).astype(int)


class Neighbours(Regressor):
    """The mean of three neighbours, which a change of training rows moves a lot."""

    def fit(self, X, y):
        self.tree_, self.y_ = KDTree(X[:, self.columns]), y
        return self

    def predict(self, X):
        return self.y_[self.tree_.query(X[:, self.columns], 3)[1]].mean(axis=1)


def own_scorer(model, X, y, sample_weight=None):
    """The squared error as a user would write it, which takes the bootstrap."""
    return -np.average((model.predict(X) - y) ** 2, weights=sample_weight)


def known_ratio(X):
    return np.exp(X @ (TARGET - SOURCE))


def simulate(rng, n, task, centre=SOURCE):
    X = rng.standard_normal((n, 4)) + centre
    signal = X[:, 0] + X[:, 1] - 1
    if task == "regression":
        return X, signal + rng.standard_normal(n)
    return X, (rng.random(n) < expit(signal)).astype(int)


def tied_models(task, tie):
    """Give two models that tie in the target, and not in the source if the tie is "fixed".

    "fixed" rules use one column each, and tie exactly. "refitted" ones learn from the two signal
    columns and one noise column each, so they tie over training sets, and differ only by chance.
    So do the "neighbours".
    """
    kind = Regressor if task == "regression" else Classifier
    if tie == "neighbours":
        kind = Neighbours
    if tie == "fixed":
        coefficients = np.array([0.0, 1.0])
        return {"a": kind((0,), coefficients), "b": kind((1,), coefficients)}
    return {"a": kind((0, 1, 2)), "b": kind((0, 1, 3))}


def target_score(model, task):
    """A fitted model's score in the target: exact, by quadrature, or on fresh rows."""
    if isinstance(model, Neighbours):
        X = simulate(np.random.default_rng(0), 1500, task, TARGET)[0]
        X = np.r_[X, X[:, [0, 1, 3, 2]]]  # Both models meet the same noise columns.
        return -1 - np.mean((model.predict(X) - X[:, 0] - X[:, 1] + 1) ** 2)
    slopes = np.zeros(4)
    slopes[list(model.columns)] = model.coef_[1:]
    signal = np.array([1.0, 1, 0, 0])
    if task == "regression":
        gap = signal - slopes
        return -(1 + gap @ gap + (gap @ TARGET - 1 - model.coef_[0]) ** 2)
    nodes = np.linspace(-6, 6, 1201)
    masses = np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum()
    positive = expit(signal @ TARGET - 1 + np.sqrt(2) * nodes)
    along = slopes @ signal / np.sqrt(2)
    mean = model.coef_[0] + slopes @ TARGET + along * nodes
    says_positive = ndtr((mean - 0.5) / np.sqrt(slopes @ slopes - along**2 + 1e-4))
    return masses @ (positive * says_positive + (1 - positive) * (1 - says_positive))


def side_data(rng, ratio, n):
    """Describe the target by the "known" ratio, or by an "equal" sample or a "tenth" of one."""
    if ratio == "known":
        return {"ratio": known_ratio}
    return {"X_target": simulate(rng, n if ratio == "equal" else n // 10, "regression", TARGET)[0]}


def tie_outcomes(task, tie, ratio, runs, n=1000, **options):
    """For each run: both one-sided rejections, whether the intervals cover the first model's
    score and its lead, and the errors of the two estimates. A refusal gives NaN."""
    outcomes, folds = np.full((len(runs), 6), np.nan), list(KFold(5).split(np.arange(n)))
    models, options = tied_models(task, tie), {"scoring": SCORINGS[task], **options}
    for row, run in zip(outcomes, runs, strict=True):
        rng = np.random.default_rng([6, run])
        X, y = simulate(rng, n, task)
        try:
            result = compare_models(
                models, X, y, cv=folds, random_state=run, **side_data(rng, ratio, n), **options
            )
        except DegenerateWeightsError:
            continue
        a, b = (
            np.mean([target_score(model.fit(X[train], y[train]), task) for train, _ in folds])
            for model in models.values()
        )
        own, lead = result.confidence_interval("a"), result.confidence_interval("a", "b")
        row[:2] = result.pvalue("a", "b") <= 0.05, result.pvalue("b", "a") <= 0.05
        row[2:4] = own.low <= a <= own.high, lead.low <= a - b <= lead.high
        row[4:] = result.scores["a"] - a, result.scores["a"] - result.scores["b"] - (a - b)
    return outcomes


def reversal_outcomes(ratio, runs, n=1300):
    """Each model misses one column, and the column that varies more changes with the shift.

    For each run: whether "b", the target's best, comes first by the weighted score and by the
    plain one, and whether it wins the test on all rows and a paired t-test on sqrt(n) rows. A
    refusal counts as none of these.
    """
    source, target = np.array([1.0, 0.8]), np.array([0.6, 0.9])
    models, folds = {"a": Regressor((0,)), "b": Regressor((1,))}, list(KFold(5).split(np.arange(n)))
    outcomes = []
    for run in runs:
        rng = np.random.default_rng([7, run])
        X = rng.normal(0, source, (n, 2))
        y, weights = (
            X.sum(axis=1) + rng.standard_normal(n),
            np.exp(X**2 @ (source**-2 - target**-2) / 2),
        )
        side = {"ratio": Weights.known(weights)}
        if ratio != "known":
            side = {"X_target": rng.normal(0, target, (n if ratio == "equal" else n // 10, 2))}
        try:
            result = compare_models(
                models, X, y, cv=folds, scoring=SCORINGS["regression"], random_state=run, **side
            )
        except DegenerateWeightsError:
            outcomes.append([False] * 4)
            continue
        a, b = (
            (y - np.concatenate([model.fit(X[i], y[i]).predict(X[j]) for i, j in folds])) ** 2
            for model in models.values()
        )
        rows = sample_distinct(weights, int(np.sqrt(n)), random_state=rng)[0]
        resampled = stats.ttest_rel(a[rows], b[rows], alternative="greater").pvalue
        plain = result.unweighted_scores
        outcomes.append(
            [
                result.best == "b",
                plain["b"] > plain["a"],
                result.pvalue("b", "a") <= 0.05,
                resampled <= 0.05,
            ]
        )
    return np.array(outcomes)


def airfoil_split(table, rng):
    """Halve the rows, and tilt one half as Tibshirani et al. (2019) do, on logged columns."""
    X, y = table[:, :5].copy(), table[:, 5]
    X[:, [0, 4]] = np.log(X[:, [0, 4]])
    source, rest = np.array_split(rng.permutation(len(y)), 2)
    tilt = np.exp(X[rest, 4] - X[rest, 0])
    target = rng.choice(rest, len(y) // 4, p=tilt / tilt.sum())
    return X[source], y[source], X[target], y[target]


def airfoil_errors(path, models, runs, peer=None):
    """For each split and model, each estimate less the fold models' true score in the target.

    The estimates are the doubly robust one, the plainly weighted one, that of the true ratio, plain
    cross-validation's and, if given, `peer(fitted, X, y, X_target)` averaged over folds.
    """
    table, errors = np.loadtxt(path, delimiter=",", skiprows=1), []
    for run in runs:
        X, y, X_target, y_target = airfoil_split(table, np.random.default_rng([8, run]))
        folds = list(KFold(5).split(X))
        ratio = DensityRatio(random_state=run).fit(X, X_target=X_target)
        options = {
            "ratio": ratio,
            "cv": folds,
            "scoring": SCORINGS["regression"],
            "random_state": run,
        }
        try:
            robust, weighted = (
                compare_models(models, X, y, doubly_robust=flag, **options)
                for flag in (True, False)
            )
            known = compare_models(
                models, X, y, **{**options, "ratio": Weights.known(np.exp(X[:, 4] - X[:, 0]))}
            )
        except DegenerateWeightsError:
            continue
        errors.append([])
        for name, model in models.items():
            fits = [(clone(model).fit(X[train], y[train]), test) for train, test in folds]
            truth = -np.mean([(fit.predict(X_target) - y_target) ** 2 for fit, _ in fits])
            estimates = [result.scores[name] for result in (robust, weighted, known)]
            estimates.append(robust.unweighted_scores[name])
            if peer:
                estimates.append(
                    np.mean([peer(fit, X[test], y[test], X_target) for fit, test in fits])
                )
            errors[-1].append(np.array(estimates) - truth)
    return np.array(errors)


def airfoil_models():
    return {
        "linear": LinearRegression(),
        "neighbours": make_pipeline(StandardScaler(), KNeighborsRegressor()),
        "tree": DecisionTreeRegressor(max_depth=6, random_state=0),
    }


class Flag(ClassifierMixin, BaseEstimator):
    """Rank rows by one column, and flag those above 1. Fitting learns nothing."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X=None, y=None):
        self.classes_ = np.array([0, 1])
        return self

    def decision_function(self, X):
        return X[:, self.column] - 1

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


def average_precision(model, X, y, sample_weight=None):
    """scikit-learn's score for untied predictions, without its input checks."""
    order = np.argsort(-model.decision_function(X))
    weights = np.ones(len(y)) if sample_weight is None else sample_weight[order]
    hits = weights * y[order]
    return hits @ (hits.cumsum() / weights.cumsum()) / hits.sum()


def balanced_accuracy(model, X, y, sample_weight=None):
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    return np.mean(np.bincount(y, weights * (model.predict(X) == y)) / np.bincount(y, weights))


def rare_class_outcomes(scorer, frozen, runs, n=1000):
    """Two rules tie on a class with 22 source rows in 1,000. For each run: both one-sided
    rejections, and whether the interval covers the first rule's score."""

    def sample(rng, n, centre):
        X = rng.normal(centre, size=(n, 2))
        return X, (rng.random(n) < expit(X.sum(axis=1) - 4.7)).astype(int)

    truth = scorer(Flag(0), *sample(np.random.default_rng(0), 10**6, 0.5))
    models = {j: FrozenEstimator(Flag(j).fit()) if frozen else Flag(j) for j in (0, 1)}
    outcomes = []
    for run in runs:
        X, y = sample(np.random.default_rng([10, run]), n, 0)
        result = compare_models(
            models,
            X,
            y,
            ratio=Weights.known(np.exp(X.sum(axis=1) / 2)),
            scoring=scorer,
            random_state=run,
        )
        low, high = result.confidence_interval(0)
        outcomes.append(
            [result.pvalue(0, 1) <= 0.05, result.pvalue(1, 0) <= 0.05, low <= truth <= high]
        )
    return np.array(outcomes)
